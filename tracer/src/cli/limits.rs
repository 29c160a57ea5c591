//! The resource limits of the tracer process itself.

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Raises `ulimit -n` as far as it goes. Each perf event and each sampled binary takes a descriptor.
pub fn raise_open_files() -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most).context("cannot raise ulimit -n")
}
