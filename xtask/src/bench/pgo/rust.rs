//! The Rust program, which renders Markdown with `pulldown-cmark`, with each kind of profile.

use anyhow::{Context, Result};
use xshell::cmd;

use super::{Build, Workload, go, optimize};
use crate::bench::Bench;
use crate::debian;

const MANIFEST: &str = "[workspace]\n[package]\nname = 'markdown'\nedition = '2024'\n\
    [dependencies]\n\
    pulldown-cmark = { version = '=0.13.6', default-features = false, features = ['html'] }\n\
    [profile.release]\ndebug = 1\n";

pub fn markdown(bench: &Bench) -> Result<(Workload, Vec<Build>)> {
    let (sh, folder) = (bench.sh, bench.folder.display());
    // Raw counts can be read only by the version of LLVM that rustc has.
    let about = cmd!(sh, "rustc -vV").read()?;
    let llvm = about.split_once("LLVM version: ");
    let llvm = llvm.and_then(|(_, version)| version.split('.').next());
    let llvm = llvm.context("rustc does not name its LLVM")?;
    debian::install(sh, &[&format!("llvm-{llvm}")])?;
    sh.write_file("Cargo.toml", MANIFEST)?;
    sh.write_file("src/main.rs", include_str!("markdown.rs"))?;
    let compile = |flag: &str, program: &str| {
        let flags = format!("-Zdebug-info-for-profiling -Clink-arg=-Wl,--emit-relocs {flag}");
        cmd!(sh, "cargo build --quiet --release --target-dir target")
            .envs([("RUSTC_BOOTSTRAP", "1"), ("RUSTFLAGS", &flags)])
            .run()?;
        sh.copy_file("target/release/markdown", program)?;
        anyhow::Ok(sh.remove_path("target")?)
    };
    // Go's sources come with some long documents.
    let documents = go::sources(sh)?;
    let workload = Workload {
        training_input: format!("{documents}/cmd/compile/abi-internal.md"),
        judging_input: format!("{documents}/runtime/HACKING.md"),
        sampled_rounds: "300",
        timed_rounds: "75",
    };
    compile("", "plain")?;

    compile("-Cprofile-generate", "counting")?;
    let arguments = workload.counted();
    let count = cmd!(sh, "./counting {arguments...}").env("LLVM_PROFILE_FILE", "exact.profraw");
    count.ignore_stdout().run()?;
    let merge = sh.cmd(format!("llvm-profdata-{llvm}"));
    merge
        .args(["merge", "exact.profraw", "-o", "exact.profdata"])
        .run()?;
    compile(
        &format!("-Cprofile-use={folder}/exact.profdata"),
        "rustc-exact",
    )?;

    optimize(
        bench,
        &["--with", "rustc"],
        "plain",
        &workload,
        "tracer.prof",
    )?;
    compile(
        &format!("-Zprofile-sample-use={folder}/tracer.prof"),
        "rustc-tracer",
    )?;
    let exact = Build::reference("rustc-exact", "rustc, instrumentation");
    let sampled = exact.rival("rustc-tracer", "rustc, tracer");
    Ok((workload, vec![exact, sampled]))
}
