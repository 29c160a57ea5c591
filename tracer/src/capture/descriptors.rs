//! Shares out the file descriptors that this process may have open.

use std::os::fd::AsRawFd;

use nix::sys::resource::{Resource, getrlimit};

/// Descriptors that mapped files never take, so that /proc and debug files can still be read.
const RESERVE: u64 = 24;

/// Each event takes over 1 KiB of kernel memory, so even a high limit allows only this many.
const MOST_EVENTS: u64 = 1 << 16;

/// The limit that `ulimit -n` shows.
pub(super) fn limit() -> u64 {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft)
}

/// Whether `count` more perf events still leave a quarter of the limit for mapped files.
pub(super) fn have_room_for_events(count: usize) -> bool {
    let open = std::fs::read_dir("/proc/self/fd").map_or(usize::MAX, Iterator::count);
    open.saturating_add(count) as u64 <= (limit() / 4 * 3).min(MOST_EVENTS)
}

/// Whether a file that was just opened took from the reserve. The kernel always gives out the
/// lowest free number, so all numbers below a new descriptor are in use.
pub(super) fn is_from_reserve(file: &std::fs::File) -> bool {
    file.as_raw_fd() as u64 >= limit().saturating_sub(RESERVE)
}

/// The error for when the limit is reached.
pub(super) fn exhausted() -> anyhow::Error {
    anyhow::anyhow!(
        "too many open files (RLIMIT_NOFILE is {}): raise ulimit -n",
        limit()
    )
}
