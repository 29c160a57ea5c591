//! `tracer optimize --with`: each compiler takes the profile, with the flags that tracer prints.

use std::fs;
use std::path::Path;

use crate::support::{self, available, installed, privileged, succeed};
use crate::{command, run, shell};

/// Debian 12's own Go has no `-pgo`. `cargo xtask test` installs this one from the backports.
const NEW_GO: &str = "/usr/lib/go-1.23/bin/go";

/// Records `./app`, and returns the two build commands that tracer prints.
fn optimize(here: &Path, compiler: &str) -> [String; 2] {
    let said = run(
        here,
        &format!("tracer optimize --with {compiler} -o prof -- ./app"),
    );
    let commands = said.lines().filter_map(|line| line.strip_prefix("    "));
    Vec::from_iter(commands.map(String::from))
        .try_into()
        .unwrap()
}

/// A folder, with a space in its name, that holds a copy of a test program.
pub fn folder_with(source: &str, name: &str) -> tempfile::TempDir {
    let folder = tempfile::TempDir::with_prefix("my é ").unwrap();
    fs::copy(support::source(source), folder.path().join(name)).unwrap();
    folder
}

#[test]
fn clang_takes_a_profile_by_lines_and_one_by_pseudo_probes() {
    if !privileged() || !installed(&["clang-19", "llvm-profgen-19"]) {
        return;
    }
    for probes in ["", " -fpseudo-probe-for-profiling"] {
        let folder = folder_with("skewed.c", "app.c");
        let here = folder.path();
        let flags = format!("-O2 -gline-tables-only -fdebug-info-for-profiling{probes}");
        run(here, &format!("clang-19 {flags} app.c -o app"));
        let [recorded, optimized] = optimize(here, "clang");
        assert_eq!(recorded, format!("clang {flags}"));
        let profile = fs::read_to_string(here.join("prof")).unwrap();
        assert_eq!(profile.contains("!CFGChecksum"), !probes.is_empty());
        let build = optimized.replacen("clang", "clang-19", 1);
        let remarks = shell(
            here,
            &format!("{build} -Rpass-analysis=sample-profile app.c -o fast"),
        );
        assert!(
            remarks.stderr.contains("samples from profile"),
            "{remarks:?}"
        );
        assert_eq!(run(here, "./fast"), run(here, "./app"));
    }
}

/// Asserts that GCC, by the profile that `build` names, has `often` called seven times as much as
/// `seldom` is.
#[track_caller]
pub fn assert_gcc_sees_skew(here: &Path, build: &str) {
    shell(here, &format!("{build} -fdump-ipa-afdo=dump -S -o app.s"));
    assert!(
        fs::read_to_string(here.join("app.s"))
            .unwrap()
            .contains(".text.hot")
    );
    let dump = fs::read_to_string(here.join("dump")).unwrap();
    // Each block starts with a line such as `<bb 2> [count: 700]:`.
    let calls = |call: &str| {
        let (before, _) = dump.rsplit_once(call).expect(call);
        let (_, count) = before.rsplit_once("count: ").unwrap();
        count
            .split([']', ' '])
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    let ratio = calls("  often (") / calls("  seldom (");
    assert!((5.0..9.0).contains(&ratio), "{ratio}: {dump}");
}

#[test]
fn gcc_12_finds_the_hot_code_and_the_counts_of_its_blocks() {
    if !privileged() || !installed(&["gcc-12"]) {
        return;
    }
    let folder = folder_with("skewed.c", "app.c");
    let here = folder.path();
    run(here, "gcc-12 -O2 -g app.c -o app");
    let [_, optimized] = optimize(here, "gcc");
    assert_gcc_sees_skew(
        here,
        &format!("{} app.c", optimized.replacen("gcc", "gcc-12", 1)),
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn gcc_16_reads_its_format_and_tells_apart_the_blocks_of_one_line() {
    let gcc = std::env::var("TRACER_TEST_GCC_16").unwrap_or_default();
    if !privileged() || !available(!gcc.is_empty(), "GCC 16 in $TRACER_TEST_GCC_16") {
        return;
    }
    let folder = folder_with("skewed.c", "app.c");
    let here = folder.path();
    let source = fs::read_to_string(here.join("app.c")).unwrap();
    let on_one_line = source
        .replace("\n            ", " ")
        .replace("\n        else", " else");
    assert!(on_one_line.contains("== 0) seldom(i); else often(i);"));
    fs::write(here.join("app.c"), on_one_line).unwrap();
    shell(here, &format!("'{gcc}' -O2 -g app.c -o app"));
    let [_, optimized] = optimize(here, "gcc");
    let build = optimized.replacen("gcc", &format!("'{gcc}'"), 1);
    assert_gcc_sees_skew(here, &format!("{build} app.c"));
}

#[test]
fn go_inlines_and_devirtualizes_the_hot_calls() {
    if !privileged() || !available(Path::new(NEW_GO).exists(), NEW_GO) {
        return;
    }
    let folder = folder_with("shapes.go", "app.go");
    let here = folder.path();
    let decisions = |build: &str| {
        let build = build.replacen("go", NEW_GO, 1);
        shell(here, &format!("{build} -gcflags=-m -o app app.go")).stderr
    };
    let (plain, result) = (decisions("go build"), run(here, "./app"));
    let [_, optimized] = optimize(here, "go");
    // A build with -pgo would compile the standard library anew, so only the program is compiled.
    let flag = optimized.replace("go build -pgo=", "-pgoprofile=");
    let list =
        "list -export -deps -f '{{if .Export}}packagefile {{.ImportPath}}={{.Export}}{{end}}'";
    let compile = format!("tool compile -p main -importcfg imports -m {flag} app.go");
    let script = format!("{NEW_GO} {list} fmt > imports && {NEW_GO} {compile}");
    let guided = shell(here, &script).stdout;
    for decision in [
        "devirtualizing interface call it.area to (*square).area",
        "inlining call to (*square).area",
        "inlining call to mix",
    ] {
        assert!(guided.contains(decision), "{decision}: {guided}");
        assert!(!plain.contains(decision), "{decision}: {plain}");
    }
    shell(
        here,
        &format!("{NEW_GO} tool link -importcfg imports -o fast app.o"),
    );
    assert_eq!(run(here, "./fast"), result);
}

#[test]
fn pprof_has_the_start_lines_the_time_and_the_duration() {
    if !privileged() || !installed(&["go", "date"]) {
        return;
    }
    let folder = folder_with("shapes.go", "app.go");
    let here = folder.path();
    shell(here, "go build -o app app.go");
    let today = || shell(here, "date -u +'Time: %F'").stdout.trim().to_owned();
    let before = today();
    run(here, "tracer run -g -o app.data -- ./app");
    let days = [before, today()];
    succeed(&mut command(
        here,
        "tracer export app.data --format pprof --lines -o prof",
    ));
    let raw = shell(here, "TZ=UTC go tool pprof -raw -symbolize=none prof").stdout;
    let mix = raw.lines().find(|line| line.contains(" main.mix "));
    assert!(mix.unwrap().contains(" s=20"), "{raw}");
    assert!(days.iter().any(|day| raw.contains(day)), "{raw}");
    assert!(raw.contains("Duration: "), "{raw}");
}
