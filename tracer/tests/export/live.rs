//! The whole way on a real program: record by look-ahead, export, optimize, and run the result.

use std::fs;
use std::path::Path;

use crate::support::{self, installed, privileged, succeed};
use crate::{command, run, sorted_lines};

/// How the profiled binary is linked, and its name.
const KINDS: [(&str, &str); 3] = [
    ("-fPIE -pie", "app"),
    ("-fno-PIE -no-pie", "app"),
    ("-fPIC -shared -DLIBRARY", "libskewed.so"),
];

/// Builds and records each kind of binary. `optimize` gets the folder, the binary's name and the
/// command that built it, and must replace the binary with one that gives the same result.
fn for_each_kind(compiler: &str, optimize: impl Fn(&Path, &str, &str)) {
    for (flags, binary) in KINDS {
        let folder = tempfile::tempdir().unwrap();
        let here = folder.path();
        fs::copy(support::source("skewed.c"), here.join("skewed.c")).unwrap();
        let build = format!("{compiler} -O2 {flags} skewed.c -o {binary}");
        run(here, &build);
        if binary != "app" {
            run(here, "gcc -DCALLER skewed.c ./libskewed.so -o app");
        }
        let record = "tracer run --lbr --source lookahead --depth 128 -F 500 -o app.data -- ./app";
        let result = run(here, record);
        assert!(!result.is_empty());
        optimize(here, binary, &build);
        assert_eq!(run(here, "./app"), result, "{build}");
    }
}

fn export(here: &Path, binary: &str, format: &str) {
    let export = "tracer export app.data -o exported";
    run(
        here,
        &format!("{export} --format {format} --binary {binary}"),
    );
}

/// Asserts that the counts after `often:` and `seldom:` in a text profile are about seven to one.
#[track_caller]
fn assert_skewed(profile: &str) {
    let calls = |callee: &str| {
        let count = |word: &str| word.strip_prefix(callee)?.parse::<f64>().ok();
        profile.split_whitespace().filter_map(count).sum::<f64>()
    };
    let ratio = calls("often:") / calls("seldom:");
    assert!((5.0..9.0).contains(&ratio), "{ratio}: {profile}");
}

#[test]
fn bolt_gets_the_recordings_counts_and_its_output_runs() {
    if !privileged() || !installed(&["gcc", "perf", "perf2bolt-19", "llvm-bolt-19"]) {
        return;
    }
    for_each_kind("gcc -Wl,--emit-relocs", |here, binary, build| {
        export(here, binary, "bolt");
        run(here, &format!("perf2bolt {binary} -pa -p exported -o ours"));
        run(here, &format!("perf2bolt {binary} -p app.data -o theirs"));
        let ours = sorted_lines(here.join("ours"));
        assert!(ours.iter().any(|it| it.contains(" seldom")), "{ours:?}");
        assert_eq!(ours, sorted_lines(here.join("theirs")), "{build}");

        let bolt = format!("llvm-bolt-19 {binary} -pa -p exported -o fast -reorder-blocks=ext-tsp");
        let log = run(here, &bolt);
        assert!(log.contains("function contents: 0 (0.0%)"), "{log}");
        fs::rename(here.join("fast"), here.join(binary)).unwrap();
    });
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn bolt_finds_no_mismatch_in_any_kind_of_plt_stub() {
    if !privileged() || !installed(&["gcc", "ld.lld", "llvm-bolt-19"]) {
        return;
    }
    // The stubs are in .plt and .plt.got; in .plt.sec too; and in lld's own layout.
    for flags in ["", "-fcf-protection -Wl,-z,ibtplt", "-fuse-ld=lld"] {
        let folder = tempfile::tempdir().unwrap();
        let here = folder.path();
        let compiler = format!("gcc -O2 -fno-builtin -Wl,--emit-relocs {flags}");
        support::compile(&compiler, "through_plt.c", here.join("app"));
        run(
            here,
            "tracer run --source lookahead --lbr -o app.data -- ./app",
        );
        let calls = run(here, "tracer report app.data --by block");
        assert!(calls.contains("labs@plt"), "{flags}: {calls}");
        export(here, "app", "bolt");
        let log = run(here, "llvm-bolt-19 app -pa -p exported -o fast");
        assert!(
            log.contains("function contents: 0 (0.0%)"),
            "{flags}: {log}"
        );
    }
}

#[test]
fn clang_applies_the_profile() {
    if !privileged() || !installed(&["gcc", "clang-19", "llvm-profgen-19"]) {
        return;
    }
    let compiler = "clang-19 -gline-tables-only -fdebug-info-for-profiling";
    for_each_kind(compiler, |here, binary, build| {
        export(here, binary, "llvm");
        let profgen = "llvm-profgen-19 --unsymbolized-profile exported --format=text";
        run(here, &format!("{profgen} --binary {binary} --output prof"));
        assert_skewed(&fs::read_to_string(here.join("prof")).unwrap());

        let rebuild = format!("{build} -fprofile-sample-use=prof -Rpass-analysis=sample-profile");
        let remarks = succeed(&mut command(here, &rebuild)).stderr;
        assert!(remarks.contains("samples from profile"), "{remarks}");
    });
}

/// GCC 12 changed the format of the profile, and crashes on what Debian's `create_gcov` writes.
#[test]
fn gcc_applies_the_profile() {
    if !privileged() || !installed(&["gcc", "gcc-11", "create_gcov", "dump_gcov"]) {
        return;
    }
    for_each_kind("gcc-11 -gdwarf-4", |here, binary, build| {
        export(here, binary, "gcov");
        let create = "create_gcov --profiler=text --profile=exported -gcov_version=1";
        run(here, &format!("{create} --binary={binary} --gcov=afdo"));
        assert_skewed(&run(here, "dump_gcov -gcov_version=1 afdo"));

        let marks_hot_code = |flags: &str| {
            let compile = build.replace(&format!("-o {binary}"), "-S -o -");
            run(here, &format!("{compile} {flags}")).contains(".text.hot")
        };
        assert!(marks_hot_code("-fauto-profile=afdo") && !marks_hot_code(""));
        run(here, &format!("{build} -fauto-profile=afdo"));
    });
}
