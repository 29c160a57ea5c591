//! `tracer optimize --with`: each compiler takes the profile, with the flags that tracer prints.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{self, Finished, available, installed, privileged, succeed};
use crate::{command, run};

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

fn shell(here: &Path, line: &str) -> Finished {
    succeed(Command::new("sh").args(["-c", line]).current_dir(here))
}

/// A folder, with a space in its name, that holds a copy of a test program.
fn folder_with(source: &str, name: &str) -> tempfile::TempDir {
    let folder = tempfile::TempDir::with_prefix("my é ").unwrap();
    fs::copy(support::source(source), folder.path().join(name)).unwrap();
    folder
}

#[test]
fn clang_takes_a_flat_profile_and_one_with_contexts() {
    if !privileged() || !installed(&["clang-19", "llvm-profgen-19"]) {
        return;
    }
    for probes in ["", " -fpseudo-probe-for-profiling -fno-omit-frame-pointer"] {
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

#[test]
fn gcc_12_finds_the_hot_code_and_the_counts_of_its_functions() {
    if !privileged() || !installed(&["gcc-12"]) {
        return;
    }
    let folder = folder_with("skewed.c", "app.c");
    let here = folder.path();
    run(here, "gcc-12 -O2 -g app.c -o app");
    let [_, optimized] = optimize(here, "gcc");
    let build = optimized.replacen("gcc", "gcc-12", 1);
    shell(here, &format!("{build} -fdump-ipa-afdo=dump -S app.c"));
    assert!(
        fs::read_to_string(here.join("app.s"))
            .unwrap()
            .contains(".text.hot")
    );
    let dump = fs::read_to_string(here.join("dump")).unwrap();
    // A function's body starts with a line such as `<bb 2> [count: 700]:`.
    let entries = |function: &str| {
        let (_, body) = dump.rsplit_once(function).expect(function);
        let (_, count) = body.split_once("[count: ").unwrap();
        count.split(']').next().unwrap().parse::<f64>().unwrap()
    };
    let ratio = entries("void often (") / entries("void seldom (");
    assert!((5.0..9.0).contains(&ratio), "{ratio}: {dump}");
}

#[test]
fn rustc_marks_the_hot_code_by_the_profile() {
    if !privileged() || !installed(&["cargo", "llvm-profgen-19"]) {
        return;
    }
    let folder = folder_with("skewed.rs", "main.rs");
    let here = folder.path();
    let manifest = "[workspace]\n[package]\nname = 'app'\nedition = '2024'\n\
        [[bin]]\nname = 'app'\npath = 'main.rs'\n";
    fs::write(here.join("Cargo.toml"), manifest).unwrap();
    let build = "RUSTC_BOOTSTRAP=1 CARGO_PROFILE_RELEASE_DEBUG=1 \
        RUSTFLAGS=-Zdebug-info-for-profiling cargo build --release";
    shell(
        here,
        &format!("{build} --target-dir t && cp t/release/app ."),
    );
    let [recorded, optimized] = optimize(here, "rustc");
    assert_eq!(recorded, build);
    let emit = optimized.replace("cargo build", "cargo rustc");
    let emit = format!("{emit} --target-dir t -- --emit=llvm-ir; cat t/release/deps/*.ll");
    let code = shell(here, &format!("unset RUSTFLAGS; {emit}")).stdout;
    let entry_count = |line: &str| {
        let (_, count) = line.split_once("\"function_entry_count\", i64 ")?;
        count.split([',', '}']).next()?.parse::<i64>().ok()
    };
    let hottest = code.lines().filter_map(entry_count).max();
    assert!(hottest > Some(100), "{hottest:?}");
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
