//! Builds the eBPF objects and the packages, and runs the tests and benchmarks.

mod background;
mod bench;
mod conda;
mod debian;
mod ebpf;
mod folders;
mod guest;
mod install;
mod main_job;
mod minio;
mod package;
mod public_api;
mod pypi;
mod skip;
mod test;
mod toolchain;

use std::io::{stderr, stdout};
use std::{env, process};

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

/// Development tasks for tracer.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the release binary, and show gzip's branches with it
    Demo,
    /// Build a .deb and a tarball with a static tracer, in target/package
    Package(package::Options),
    /// Build the eBPF objects that are committed under tracer/ebpf
    Ebpf(ebpf::Options),
    /// Install what the tests need, then run every check and test
    Test(test::Options),
    /// Build the release binary and measure it beside its peers
    Bench(bench::Options),
    /// Run a command in a QEMU guest of x86-64 with a branch-recording test PMU, or of arm64
    Guest(guest::Options),
}

fn main() -> Result<()> {
    let task = Task::parse();
    forget_own_package();
    let sh = Shell::new()?;
    sh.change_dir(folders::workspace());
    // Nothing that a task starts may fill the user's build-ID cache, or download debug files.
    sh.set_var("PERF_BUILDID_DIR", "/dev/null");
    sh.set_var("DEBUGINFOD_URLS", "");
    match task {
        Task::Demo => main_job::demonstrate(&sh),
        Task::Package(options) => package::run(&sh, &options),
        Task::Ebpf(options) => ebpf::run(&sh, &options),
        Task::Test(options) => test::run(&sh, &options),
        Task::Bench(options) => bench::run(&sh, &options),
        Task::Guest(options) => {
            process::exit(guest::run(&sh, &options, stdout(), stderr())?.into())
        }
    }
}

/// `cargo run` describes xtask's package in variables that ring's build script watches. If a nested
/// cargo saw them, it would rebuild ring and tracer after every plain `cargo build`.
fn forget_own_package() {
    for (name, _) in env::vars_os() {
        let starts_with = |prefix: &str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
        if starts_with("CARGO_PKG_") || starts_with("CARGO_MANIFEST_") {
            // SAFETY: no other thread has started yet.
            unsafe { env::remove_var(name) };
        }
    }
}
