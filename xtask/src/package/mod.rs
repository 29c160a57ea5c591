//! Builds the `.deb` and the tarball. `tracer/Cargo.toml` lists what they hold.

pub mod check;
mod pod;
pub mod stock_host;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::guest::Arch;
use crate::toolchain::Toolchain;
use crate::{debian, folders};

const CARGO_DEB: &str = "cargo-deb@3.8.0";
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Options {
    /// Build for these architectures
    #[arg(long, default_values = ["x86_64", "arm64"])]
    arch: Vec<Arch>,
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    let folder = sh.create_dir(folders::target().join("package"))?;
    for &arch in &options.arch {
        let tracer = link_statically(sh, arch, Profile::Release)?;
        let deb = write_deb(sh, arch, &tracer, VERSION, Profile::Release, &folder)?;
        let tarball = write_tarball(sh, &deb)?;
        println!("{}\n{}", deb.display(), tarball.display());
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Profile {
    Release,
    /// For the tests, which cannot wait for a release build or for good compression.
    Quick,
}

fn is_native(arch: Arch) -> bool {
    arch.cpu_name() == env::consts::ARCH
}

/// Builds a static tracer, and returns its path.
///
/// It has glibc and not musl, whose allocator and string functions are slower. Only the last step
/// differs from an ordinary build, so the two share all their compiled libraries.
pub fn link_statically(sh: &Shell, arch: Arch, profile: Profile) -> Result<PathBuf> {
    let cargo = match is_native(arch) {
        true => cmd!(sh, "cargo rustc"),
        false => Toolchain::find(sh)?.cargo_for(sh, "rustc", arch)?,
    };
    // It gets a path of its own, so that it does not replace the ordinary binary.
    let tracer = sh
        .create_dir(folders::target().join("static").join(arch.cpu_name()))?
        .join("tracer");
    cargo
        .args((profile == Profile::Release).then_some("--release"))
        .args(["--locked", "--package=tracer", "--bin=tracer", "--"])
        .args(["-Ctarget-feature=+crt-static", "-Cstrip=symbols"])
        .arg(format!("--emit=link={}", tracer.display()))
        .run()?;
    Ok(tracer)
}

/// Packs `tracer` into a `.deb` in `folder`, and returns its path.
fn write_deb(
    sh: &Shell,
    arch: Arch,
    tracer: &Path,
    version: &str,
    profile: Profile,
    folder: &Path,
) -> Result<PathBuf> {
    debian::install(sh, &["qemu-user", "xz-utils"])?;
    let (stage, target) = (sh.create_temp_dir()?, arch.target());
    let files = sh.create_dir(stage.path().join(&target).join("release"))?;
    sh.copy_file(tracer, &files)?;
    let packaged = || match is_native(arch) {
        true => sh.cmd(tracer),
        false => sh.cmd(format!("qemu-{}", arch.cpu_name())).arg(tracer),
    };
    packaged().arg("man").arg(files.join("man")).quiet().run()?;
    cmd!(sh, "gzip -9 --no-name --recursive {files}/man").run()?;
    for shell in ["bash", "fish", "zsh"] {
        let script = packaged().args(["completions", shell]).output()?.stdout;
        sh.write_file(files.join(shell), script)?;
    }

    let cargo_deb = cargo_deb(sh)?;
    let deb = folder.join(format!("tracer_{version}_{}.deb", arch.debian_name()));
    let compression: &[&str] = match profile {
        Profile::Release => &["--compress-type=xz"],
        Profile::Quick => &["--compress-type=gz", "--fast"],
    };
    cmd!(
        sh,
        "{cargo_deb} --package=tracer --no-build --no-strip --compress-system {compression...}"
    )
    .args(["--target", &target, "--deb-version", version, "--output"])
    .arg(&deb)
    .env("CARGO_TARGET_DIR", stage.path())
    .ignore_stdout()
    .run()?;
    Ok(deb)
}

/// Writes the files of a `.deb` to a tarball beside it.
fn write_tarball(sh: &Shell, deb: &Path) -> Result<PathBuf> {
    let tar = deb.with_extension("tar");
    sh.write_file(
        &tar,
        cmd!(sh, "dpkg-deb --fsys-tarfile {deb}").output()?.stdout,
    )?;
    cmd!(sh, "gzip --force --no-name {tar}").run()?;
    Ok(deb.with_extension("tar.gz"))
}

fn cargo_deb(sh: &Shell) -> Result<PathBuf> {
    let tools = folders::cached(CARGO_DEB, |folder| {
        let quick = [
            "--debug",
            "--no-default-features",
            "--config=profile.dev.debug=false",
        ];
        Ok(cmd!(
            sh,
            "cargo install --quiet --locked {CARGO_DEB} {quick...} --root {folder}"
        )
        .run()?)
    })?;
    Ok(tools.join("bin/cargo-deb"))
}
