//! Release after release: the recordings of one build optimize another, or tracer says why not.

use std::fs;
use std::path::Path;

use crate::compilers::folder_with;
use crate::optimize::{is_reordered, suitable_app};
use crate::support::{self, fail, installed, privileged, succeed};
use crate::{command, run, shell};

const RECORD: &str = "tracer run --lbr --source lookahead --depth 128 -F 1009";
const CLANG: &str = "clang-19 -O2 -gline-tables-only -fdebug-info-for-profiling";

/// Writes `next.c`, in which the hot loop of `skewed.c` has moved down by four lines.
fn write_next_release(here: &Path) {
    let source = fs::read_to_string(support::source("skewed.c")).unwrap();
    let start = "    for (unsigned long i";
    let edited = source.replace(
        start,
        &format!("    if (rounds == 7)\n        return 0;\n\n\n{start}"),
    );
    fs::write(here.join("next.c"), edited).unwrap();
}

/// The percentage of the profile that tracer says has matched.
#[track_caller]
fn matched(said: &str) -> f64 {
    let (before, _) = said.rsplit_once("% of the profile matches").expect(said);
    before.rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn the_stripped_result_of_bolt_optimizes_its_original_and_the_next_release() {
    let Some(folder) = suitable_app() else { return };
    let here = folder.path();
    run(here, "tracer optimize --tool llvm-bolt-19 -o fast -- ./app");
    run(here, "strip fast -o shipped");
    let output = run(
        here,
        "tracer agent --store store --private-binaries -F 1009 -- ./shipped",
    );
    let said = fail(&mut command(
        here,
        "tracer optimize -o again --binary app store",
    ));
    assert!(said.contains("--recorded"), "{said}");
    let again = "tracer optimize --tool llvm-bolt-19 -o again --binary app --recorded fast store";
    assert!(matched(&succeed(&mut command(here, again)).stderr) > 99.0);
    assert!(is_reordered(here, "again"));
    assert_eq!(run(here, "./again"), output);

    write_next_release(here);
    run(here, "gcc -O2 -Wl,--emit-relocs next.c -o next");
    run(here, &format!("{RECORD} -o shipped.data -- ./shipped"));
    // The previous result is the unstripped file of what ran.
    let said = succeed(&mut command(
        here,
        "tracer optimize --tool llvm-bolt-19 -o fast --binary next shipped.data",
    ))
    .stderr;
    assert!(matched(&said) > 50.0, "{said}");
    assert!(is_reordered(here, "fast"));
    assert_eq!(run(here, "./fast"), output);

    support::compile(
        "gcc -O2 -Wl,--emit-relocs",
        "dispatch.c",
        here.join("stranger"),
    );
    let stranger = "tracer optimize --tool llvm-bolt-19 -o none --binary stranger --recorded fast.old shipped.data";
    let said = fail(&mut command(here, stranger));
    assert!(
        matched(&said) < 50.0 && !here.join("none").exists(),
        "{said}"
    );
}

#[test]
fn a_compiler_gets_the_counts_on_the_lines_of_the_next_release() {
    if !privileged() || !installed(&["clang-19", "llvm-profgen-19", "gcc-12"]) {
        return;
    }
    for (with, compiler) in [("clang", CLANG), ("gcc", "gcc-12 -O2 -g")] {
        let folder = folder_with("skewed.c", "app.c");
        let here = folder.path();
        write_next_release(here);
        run(here, &format!("{compiler} app.c -o app"));
        run(here, &format!("{compiler} next.c -o next"));
        run(here, &format!("{RECORD} -o app.data -- ./app"));
        let optimize = format!("tracer optimize --with {with} -o prof app.data --binary");
        let said = succeed(&mut command(here, &format!("{optimize} next"))).stderr;
        assert!(matched(&said) > 90.0, "{said}");
        if with == "clang" {
            let profile = fs::read_to_string(here.join("prof")).unwrap();
            let call = |name| {
                profile
                    .lines()
                    .find(|it| it.starts_with(' ') && it.contains(name))
            };
            let lines =
                ["seldom:", "often:"].map(|it| call(it).unwrap().split([':', '.']).next().unwrap());
            assert_eq!(lines, [" 7", " 9"], "{profile}");
        } else {
            crate::compilers::assert_gcc_sees_skew(
                here,
                "gcc-12 -O2 -g -fauto-profile=prof next.c",
            );
        }
        support::compile(compiler, "dispatch.c", here.join("stranger"));
        let said = fail(&mut command(
            here,
            &format!("{optimize} stranger --recorded app"),
        ));
        assert!(matched(&said) < 50.0, "{said}");
    }
}

#[test]
fn a_static_function_with_probes_keeps_its_counts_in_a_file_of_another_name() {
    if !privileged() || !installed(&["clang-19", "llvm-profgen-19"]) {
        return;
    }
    let folder = folder_with("skewed.c", "app.c");
    let here = folder.path();
    write_next_release(here);
    for name in ["app", "next"] {
        run(
            here,
            &format!("{CLANG} -fpseudo-probe-for-profiling {name}.c -o {name}"),
        );
    }
    run(
        here,
        "tracer optimize --with clang -o prof --binary next -- ./app",
    );
    let name = |file| shell(here, &format!("nm {file} | awk '/often/ {{print $3}}'")).stdout;
    assert_ne!(name("next"), name("app"));
    let profile = fs::read_to_string(here.join("prof")).unwrap();
    assert!(
        profile.contains(&format!("{}:", name("next").trim())),
        "{profile}"
    );
}

#[test]
fn a_build_that_cannot_gain_is_refused_with_the_flag_that_it_lacks() {
    if !privileged() || !installed(&["clang-19", "llvm-profgen-19", "rustc", "gcc-11"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path();
    support::compile("gcc -O2 -g -c -DCALLER", "skewed.c", here.join("main.o"));
    let mixed = |flags| format!("{flags} -DLIBRARY {}", here.join("main.o").display());
    for (build, source, with, advice) in [
        (
            "clang-19 -O2 -gline-tables-only",
            "skewed.c",
            "clang",
            "-fdebug-info-for-profiling",
        ),
        ("clang-19 -O2 -g", "skewed.c", "gcc", "use --with clang"),
        (
            &mixed("clang-19 -O2 -g"),
            "skewed.c",
            "gcc",
            "use --with clang",
        ),
        (
            &mixed("gcc -O2"),
            "skewed.c",
            "gcc",
            "no source lines: build it with `gcc -O2 -g`",
        ),
        ("gcc-11 -O2 -g", "skewed.c", "gcc", "--format gcov"),
        (
            "rustc -O -Cdebuginfo=line-tables-only",
            "skewed.rs",
            "rustc",
            "DEBUG=1",
        ),
    ] {
        support::compile(build, source, here.join("app"));
        let said = fail(&mut command(
            here,
            &format!("tracer optimize --with {with} -o prof -- ./app"),
        ));
        assert!(
            said.contains(advice) && !here.join("prof").exists(),
            "{build}: {said}"
        );
    }
}
