//! The programs of an arm64 guest: a cross-built tracer, and a small part of Debian.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

use super::Arch;
use crate::debian::Archive;
use crate::folders;
use crate::toolchain::Toolchain;

/// What the guest has in `/usr`. BusyBox stands in for the other basic commands.
const PACKAGES: &[&str] = &[
    "busybox-static",
    "dash",
    "gzip",
    "libgcc-s1",
    "sqlite3",
    "xz-utils",
];

/// Optimizing everything would take too long. A capture spends most of its start in these.
const OPTIMIZED: [&str; 2] = ["aya", "aya-obj"];

/// A root folder with [`PACKAGES`].
pub fn user_space(sh: &Shell) -> Result<PathBuf> {
    folders::cached("debian-arm64", |root| {
        let archive = Archive::arm64(sh)?;
        archive.unpack(sh, &archive.with_all_dependencies(sh, PACKAGES)?, root)?;
        // The guest's /bin and /lib are this machine's links into /usr.
        let _inside = sh.push_dir(root);
        Ok(cmd!(sh, "cp --archive --link bin lib usr").quiet().run()?)
    })
}

/// `cargo VERB`, for arm64. It has its own target folder, so that it can run beside other builds.
pub fn cargo<'a>(sh: &'a Shell, verb: &str) -> Result<Cmd<'a>> {
    let optimized = OPTIMIZED.map(|name| format!("package.{name}.opt-level=1"));
    let others = [
        "package.'*'.opt-level=0",
        "debug=false",
        "debug-assertions=false",
    ];
    let settings = optimized.into_iter().chain(others.map(String::from));
    Ok(Toolchain::find(sh)?
        .cargo_for(sh, verb, Arch::Arm64)?
        .args(["--quiet", "--locked"])
        .args(settings.map(|setting| format!("--config=profile.dev.{setting}")))
        .env("CARGO_TARGET_DIR", folders::target().join("arm64"))
        .quiet())
}

/// Builds tracer, and returns the folder that it is in.
pub fn build_tracer(sh: &Shell) -> Result<PathBuf> {
    let _workspace = sh.push_dir(folders::workspace());
    cargo(sh, "build")?.run()?;
    Ok(folders::target()
        .join("arm64")
        .join(Arch::Arm64.target())
        .join("debug"))
}
