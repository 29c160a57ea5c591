//! The resource limits of the tracer process itself.

use std::io;

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Raises `ulimit -n` as far as it goes. Each perf event and each sampled binary takes a descriptor.
pub(super) fn raise_open_files() -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most).context("cannot raise ulimit -n")
}

/// Adds the cure to an error that came from running out of descriptors, wherever that happened.
pub(super) fn name_the_limit(error: anyhow::Error) -> anyhow::Error {
    let is_shortage = error.chain().any(|cause| {
        let code = cause.downcast_ref().and_then(io::Error::raw_os_error);
        code == Some(libc::EMFILE) || cause.downcast_ref() == Some(&Errno::EMFILE)
    });
    match is_shortage {
        true => anyhow!("{error:#}: raise ulimit -n"),
        false => error,
    }
}
