//! What a stream can say.

use super::{Mapping, Sample, Task, Timestamp};

/// One thing that happened. What already existed when the capture began has time zero.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly all events are samples")]
pub enum Event {
    /// A task was sampled.
    Sample(Sample),
    /// Code was mapped, over whatever was there.
    Mapping(Mapping),
    /// A thread got a name.
    Name(TaskName),
    /// A thread or process was made. A new process starts with its parent's mappings.
    Fork {
        /// When.
        time: Timestamp,
        /// The thread that made it.
        parent: Task,
        /// The new thread.
        child: Task,
    },
    /// A thread ended. A process lasts as long as any of its threads.
    Exit {
        /// When.
        time: Timestamp,
        /// The thread.
        task: Task,
    },
    /// Records are missing.
    Loss(Loss),
}

impl Event {
    /// When this happened, or zero if the stream does not say.
    pub fn time(&self) -> Timestamp {
        match self {
            Self::Sample(sample) => sample.time.unwrap_or_default(),
            Self::Mapping(Mapping { time, .. })
            | Self::Name(TaskName { time, .. })
            | Self::Fork { time, .. }
            | Self::Exit { time, .. }
            | Self::Loss(Loss { time, .. }) => *time,
        }
    }
}

/// A thread's `comm`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskName {
    /// When it was set.
    pub time: Timestamp,
    /// The thread.
    pub task: Task,
    /// The name. Untrusted: print it through [`Printable`](super::Printable).
    pub name: String,
    /// It was set by `exec`, which also ends the other threads and unmaps everything.
    pub by_exec: bool,
}

/// A gap in the stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    /// When it was noticed.
    pub time: Timestamp,
    /// How many times it happened.
    pub count: u64,
    /// What happened.
    pub cause: LossCause,
}

/// Why a stream has a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossCause {
    /// Samples were dropped (`PERF_RECORD_LOST_SAMPLES`).
    Samples,
    /// A perf buffer was full and dropped records of any kind (`PERF_RECORD_LOST`).
    Records,
    /// Records of mappings and tasks were dropped, but no samples. tracer's own captures tell the
    /// two apart, and perf's do not.
    Sideband,
    /// The kernel paused an event that fired too often (`PERF_RECORD_THROTTLE`).
    Throttled,
}
