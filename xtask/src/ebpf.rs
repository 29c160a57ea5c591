//! Builds `tracer-ebpf` into the objects that are committed, so that users need only stable Rust.
//!
//! The verifiers of Linux 6.1 and 6.12 must both accept the objects. On 6.1 the deepest calls already
//! use all of eBPF's 512 bytes of stack, and a loop must test its condition at its end. 6.12 follows
//! both outcomes wherever a mask of all ones or zeros meets a constant, so that must not happen in a loop.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell};

use crate::folders;
use crate::toolchain::Toolchain;

const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];
const TARGET: &str = "bpfel-unknown-none";

#[derive(clap::Args, Default)]
pub struct Options {
    /// Build for this architecture only
    #[arg(long, value_parser = ARCHITECTURES)]
    pub arch: Option<String>,
    /// Change nothing, and fail if a committed object is stale
    #[arg(long)]
    pub check: bool,
    /// Run clippy on the eBPF code instead, with warnings denied
    #[arg(long, conflicts_with = "check")]
    pub clippy: bool,
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    let toolchain = Toolchain::find(sh)?;
    let chosen = |arch: &&str| options.arch.as_deref().is_none_or(|only| only == *arch);
    for arch in ARCHITECTURES.into_iter().filter(chosen) {
        if options.clippy {
            cargo(sh, &toolchain, "clippy", arch)?
                .args(["-D", "warnings"])
                .run()?;
            continue;
        }
        let object = build(sh, &toolchain, arch)?;
        let committed = format!("tracer/ebpf/{arch}.bpf.o");
        if sh
            .read_binary_file(&committed)
            .is_ok_and(|bytes| bytes == object)
        {
            eprintln!("{committed} is up to date");
        } else {
            ensure!(
                !options.check,
                "{committed} is stale: run `cargo xtask ebpf` and commit it"
            );
            sh.write_file(&committed, &object)?;
            eprintln!("wrote {committed} ({} bytes)", object.len());
        }
    }
    Ok(())
}

fn build(sh: &Shell, toolchain: &Toolchain, arch: &str) -> Result<Vec<u8>> {
    cargo(sh, toolchain, "rustc", arch)?.run()?;
    let linked = target_folder().join(TARGET).join("ebpf/tracer-ebpf");
    let stripped = linked.with_extension(arch);
    // The linker needed the DWARF to make BTF. Nothing else reads it.
    toolchain
        .objcopy(sh)
        .arg("--strip-debug")
        .args([&linked, &stripped])
        .quiet()
        .run()?;
    Ok(sh.read_binary_file(stripped)?)
}

/// eBPF builds have their own target folder, so that they and ordinary builds do not invalidate
/// each other.
fn target_folder() -> PathBuf {
    folders::target().join("bpf")
}

/// The command `cargo VERB` for the eBPF crate. Arguments that are added to it go to the compiler.
fn cargo<'a>(sh: &'a Shell, toolchain: &Toolchain, verb: &str, arch: &str) -> Result<Cmd<'a>> {
    Ok(toolchain
        .cargo_with_library_source(sh)?
        .args([
            verb,
            "--quiet",
            "--package=tracer-ebpf",
            "--profile=ebpf",
            "--target",
            TARGET,
        ])
        .arg("-Zbuild-std=core")
        // Without source paths, the object has the same bytes in every checkout.
        .args(["-Ztrim-paths", "--config=profile.ebpf.trim-paths=true"])
        // An incremental build gives other bytes.
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_TARGET_DIR", target_folder())
        .env(
            "CARGO_TARGET_BPFEL_UNKNOWN_NONE_LINKER",
            toolchain.bpf_linker(sh)?,
        )
        .env("CARGO_ENCODED_RUSTFLAGS", "-Clink-arg=--btf")
        // The architecture is not in RUSTFLAGS, because cargo would then rebuild `core` for each.
        .env("AYA_BPF_TARGET_ARCH", arch)
        .args(["--", &format!("--cfg=bpf_target_arch=\"{arch}\"")])
        .quiet())
}
