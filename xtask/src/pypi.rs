//! Programs from PyPI, each set in a virtual environment of its own.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{debian, folders};

/// Installs `packages` in the cache, and returns their virtual environment.
pub fn install(sh: &Shell, packages: &[&str]) -> Result<PathBuf> {
    let mut list = DefaultHasher::new();
    packages.hash(&mut list);
    folders::cached(&format!("python-{:x}", list.finish()), |folder| {
        debian::install(sh, &["python3-venv"])?;
        cmd!(sh, "/usr/bin/python3 -m venv {folder}").run()?;
        Ok(cmd!(sh, "{folder}/bin/pip install --quiet {packages...}").run()?)
    })
}
