//! Where the checkout, its build products and the downloaded tools are.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask is inside the workspace")
}

/// Cargo's target folder.
pub fn target() -> PathBuf {
    workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// Tools and kernels that all checkouts share. It is outside the workspace because Rust's
/// library source, if inside, changes the bytes of the eBPF object.
pub fn cache() -> Result<PathBuf> {
    let base = match env::var_os("XDG_CACHE_HOME").filter(|base| !base.is_empty()) {
        Some(base) => base.into(),
        None => env::home_dir()
            .context("no home folder: set XDG_CACHE_HOME")?
            .join(".cache"),
    };
    let cache = base.join("tracer-xtask");
    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    Ok(cache)
}

/// Locks `part` of the cache against other xtask processes, until the returned file is dropped.
pub fn lock(part: &str) -> Result<File> {
    let file = File::create(cache()?.join(format!("{part}.lock")))?;
    file.lock()?;
    Ok(file)
}

/// The folder `name` in the cache. `fill` fills it, unless an earlier run has completed it.
pub fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let _lock = lock(name)?;
    let folder = cache()?.join(name);
    let complete = folder.join(".complete");
    if !complete.exists() {
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir(&folder)?;
        fill(&folder)?;
        File::create(complete)?;
    }
    Ok(folder)
}

/// A file for `cargo --config` with the workspace's profiles. With those, a build of a package
/// outside the workspace can use the dependencies that are compiled already.
pub fn profiles() -> Result<PathBuf> {
    let manifest = fs::read_to_string(workspace().join("Cargo.toml"))?;
    let start = manifest
        .find("[profile.")
        .context("the workspace has no profiles")?;
    let file = target().join("profiles.toml");
    fs::write(&file, &manifest[start..])?;
    Ok(file)
}
