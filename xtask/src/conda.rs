//! Programs from conda-forge, for the tests that need what Debian lacks.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::folders;

/// Installs `packages` in the cache under `name`, and returns the folder of their programs. Without
/// micromamba it says so and returns `None`, and the tests that need them are skipped.
pub fn install(sh: &Shell, name: &str, packages: &[&str]) -> Result<Option<PathBuf>> {
    if cmd!(sh, "micromamba --version").quiet().output().is_err() {
        eprintln!("micromamba is not installed, so the tests with {name} cannot run");
        return Ok(None);
    }
    let create = |folder: &Path| {
        let prefix = folder.join("env");
        let options = [
            "--yes",
            "--quiet",
            "--override-channels",
            "--channel=conda-forge",
        ];
        Ok(cmd!(
            sh,
            "micromamba create {options...} --prefix {prefix} {packages...}"
        )
        .run()?)
    };
    Ok(Some(folders::cached(name, create)?.join("env/bin")))
}

/// Installs a version of GCC, for C only, and returns its program.
pub fn gcc(sh: &Shell, version: u32) -> Result<Option<PathBuf>> {
    let package = format!("gcc_impl_linux-64={version}");
    let programs = install(sh, &format!("gcc-{version}"), &[&package])?;
    Ok(programs.map(|it| it.join("x86_64-conda-linux-gnu-gcc")))
}
