//! Lets tokio wait for a buffer to have records.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Watches a copy of the descriptor, so that its owner stays free to move.
pub(super) fn watch(buffer: impl AsFd) -> io::Result<AsyncFd<OwnedFd>> {
    let copy = buffer.as_fd().try_clone_to_owned()?;
    // SAFETY: an `OwnedFd` keeps one descriptor open for as long as it lives.
    Ok(unsafe { AsyncFd::register_with_interest(copy, Interest::READABLE) }?)
}
