//! Builds the eBPF object and runs the tests and benchmarks.

mod ebpf;
mod folders;
mod toolchain;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

/// Development tasks for tracer.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the eBPF objects that are committed under tracer/ebpf
    Ebpf(ebpf::Options),
}

fn main() -> Result<()> {
    let task = Task::parse();
    let sh = Shell::new()?;
    sh.change_dir(folders::workspace());
    match task {
        Task::Ebpf(options) => ebpf::run(&sh, &options),
    }
}
