//! The Rust programs, which render Markdown and search by regular expressions, with each kind of
//! profile.

use anyhow::{Context, Result};
use xshell::cmd;

use super::{Build, Workload, exact_counts, go, optimize, record};
use crate::bench::Bench;
use crate::debian;

const OPTIMIZE: &str = "--with cargo --tool llvm-profgen-19 --cargo-flag=--quiet";

pub fn markdown(bench: &Bench) -> Result<(Workload, Vec<Build>)> {
    let library =
        "pulldown-cmark = { version = '=0.13.6', default-features = false, features = ['html'] }";
    let workload = go::documents(bench.sh, "300", "50")?;
    guided_builds(bench, library, include_str!("markdown.rs"), workload)
}

pub fn regex(bench: &Bench) -> Result<(Workload, Vec<Build>)> {
    let workload = go::documents(bench.sh, "600", "100")?;
    guided_builds(
        bench,
        "regex-lite = '=0.1.9'",
        include_str!("regex.rs"),
        workload,
    )
}

fn guided_builds(
    bench: &Bench,
    library: &str,
    main: &str,
    workload: Workload,
) -> Result<(Workload, Vec<Build>)> {
    let (sh, folder) = (bench.sh, bench.folder.display());
    // Raw counts can be read only by the version of LLVM that rustc has.
    let about = cmd!(sh, "rustc -vV").read()?;
    let llvm = about.split_once("LLVM version: ");
    let llvm = llvm.and_then(|(_, version)| version.split('.').next());
    let llvm = llvm.context("rustc does not name its LLVM")?;
    debian::install(sh, &["llvm-19", &format!("llvm-{llvm}")])?;
    let release = |version: &str| {
        let manifest = format!(
            "[workspace]\n[package]\nname = 'app'\nversion = '{version}'\nedition = '2024'\n\
             [dependencies]\n{library}\n[profile.release]\ndebug = 1\n"
        );
        sh.write_file("Cargo.toml", manifest)
    };
    release("1.0.0")?;
    sh.write_file("src/main.rs", main)?;
    let _target = sh.push_env("CARGO_TARGET_DIR", "target");
    let compile = |flag: &str, program: &str| {
        let flags = format!("-Clink-arg=-Wl,--emit-relocs {flag}");
        cmd!(sh, "cargo build --quiet --release")
            .env("RUSTFLAGS", flags)
            .run()?;
        anyhow::Ok(sh.copy_file("target/release/app", program)?)
    };
    compile("", "plain")?;

    compile("-Cprofile-generate", "counting")?;
    let arguments = workload.counted();
    let count = cmd!(sh, "./counting {arguments...}").env("LLVM_PROFILE_FILE", "exact.profraw");
    count.ignore_stdout().run()?;
    cmd!(
        sh,
        "llvm-profdata-{llvm} merge exact.profraw -o exact.profdata"
    )
    .run()?;
    compile(
        &format!("-Cprofile-use={folder}/exact.profdata"),
        "rustc-exact",
    )?;

    optimize(
        bench,
        &format!("{OPTIMIZE} -o rustc-tracer"),
        &workload.command("app"),
    )?;
    sh.copy_file("target/tracer/plain/release/app", "sampled")?;
    let exact = exact_counts(sh, "sampled", &workload)?;
    let flags = format!("{OPTIMIZE} {exact} -o rustc-counts");
    optimize(bench, &flags, &workload.command("app"))?;
    // A new version number changes the linkage names.
    release("2.0.0")?;
    let recording = record(bench, "rustc-tracer", &workload)?;
    optimize(bench, &format!("{OPTIMIZE} -o rustc-again"), &[&recording])?;
    let exact = Build::reference("rustc-exact", "rustc, instrumentation");
    let builds = vec![
        exact,
        exact.rival(
            "rustc-counts",
            "rustc, callgrind's counts by tracer's recipe",
        ),
        exact.rival("rustc-tracer", "rustc, tracer"),
        exact.rival(
            "rustc-again",
            "rustc, tracer on that build, for the next version",
        ),
    ];
    Ok((workload, builds))
}
