//! Who and when: the IDs of tasks, and the times of the stream.

use std::fmt;

/// A process ID, as tracer's own PID namespace (or the recorder's) numbers it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pid(pub i32);

/// A thread ID, numbered like [`Pid`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tid(pub i32);

impl Pid {
    /// The owner of the kernel's own mappings.
    pub const KERNEL: Self = Self(-1);
}

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Tid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One thread of one process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Task {
    /// The process.
    pub pid: Pid,
    /// The thread.
    pub tid: Tid,
}

impl Task {
    /// The first thread of a process.
    pub const fn leader(pid: Pid) -> Self {
        Self {
            pid,
            tid: Tid(pid.0),
        }
    }
}

/// Nanoseconds on the stream's clock: `CLOCK_MONOTONIC` in a live capture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub u64);
