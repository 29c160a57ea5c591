//! Every check and test of the project, as steps that can also run alone.

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::{debian, ebpf};

/// What the tests run, or build their programs with.
const PACKAGES: &[&str] = &[
    "autofdo",
    "binutils",
    "bolt-19",
    "bpftool",
    "chromium",
    "clang-19",
    "g++",
    "gcc",
    "gcc-aarch64-linux-gnu",
    "golang-go",
    "gzip",
    "jq",
    "libbolt-19-dev",
    "libc6-dbg",
    "libc6-dev",
    "libc6-dev-arm64-cross",
    "linux-perf",
    "lld",
    "lld-19",
    "llvm-19",
    "mold",
    "python3",
    "sqlite3",
    "sudo",
    "tmux",
    "util-linux",
    "xz-utils",
];

/// The fuzz targets are a workspace of their own.
const FUZZ: &str = "tracer/fuzz/Cargo.toml";

#[derive(clap::Args)]
pub struct Options {
    /// Run only these steps
    steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Step {
    /// rustfmt
    Format,
    /// cargo check, and clippy with warnings denied
    Lint,
    /// clippy on the eBPF code, and whether the committed objects are fresh
    Ebpf,
    /// The unit and integration tests, on this machine's kernel
    Host,
}

/// Runs all the steps even after a failure, so that one run shows everything that is wrong.
pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    debian::install(sh, PACKAGES)?;
    let steps = match options.steps.as_slice() {
        [] => Step::value_variants(),
        chosen => chosen,
    };
    let mut outcomes = Vec::new();
    for step in steps {
        let name = format!("{step:?}").to_lowercase();
        eprintln!("\n== {name}");
        let start = Instant::now();
        let outcome = step.run(sh).inspect_err(|error| eprintln!("{error:#}"));
        outcomes.push((name, start.elapsed().as_secs(), outcome.is_ok()));
    }
    eprintln!();
    for (name, seconds, passed) in &outcomes {
        let verdict = if *passed { "ok" } else { "FAILED" };
        eprintln!("{name:8} {seconds:4} s  {verdict}");
    }
    ensure!(outcomes.iter().all(|(.., passed)| *passed), "a step failed");
    Ok(())
}

impl Step {
    fn run(self, sh: &Shell) -> Result<()> {
        match self {
            Self::Format => format(sh),
            Self::Lint => lint(sh),
            Self::Ebpf => check_ebpf(sh),
            Self::Host => Ok(cmd!(sh, "cargo test --locked --no-fail-fast").run()?),
        }
    }
}

fn format(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    if sh.path_exists(FUZZ) {
        cmd!(sh, "cargo fmt --check --manifest-path {FUZZ}").run()?;
    }
    Ok(())
}

fn lint(sh: &Shell) -> Result<()> {
    let native = [
        "--quiet",
        "--locked",
        "--workspace",
        "--exclude=tracer-ebpf",
    ];
    cmd!(sh, "cargo clippy {native...} --all-targets -- -D warnings").run()?;
    cmd!(sh, "cargo check {native...}").run()?;
    if sh.path_exists(FUZZ) {
        cmd!(
            sh,
            "cargo clippy --quiet --manifest-path {FUZZ} -- -D warnings"
        )
        .env("CARGO_TARGET_DIR", crate::folders::target())
        .run()?;
    }
    Ok(())
}

fn check_ebpf(sh: &Shell) -> Result<()> {
    for (check, clippy) in [(true, false), (false, true)] {
        let arch = None;
        ebpf::run(
            sh,
            &ebpf::Options {
                arch,
                check,
                clippy,
            },
        )?;
    }
    Ok(())
}
