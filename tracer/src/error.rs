//! The ways in which the library fails.

use crate::model::Quantity;

/// The underlying error, whose message names the cause and often the cure.
type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why the library could not do its job. Messages can quote untrusted text, so show them through
/// [`Printable`](crate::model::Printable).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The process is not root, and lacks `CAP_BPF` or `CAP_PERFMON`.
    #[error(transparent)]
    Privileges(Cause),
    /// A process, thread, CPU or cgroup to trace does not exist.
    #[error(transparent)]
    Target(Cause),
    /// This machine cannot sample in the way that was asked for.
    #[error(transparent)]
    Unsupported(Cause),
    /// The command could not be started.
    #[error(transparent)]
    Command(Cause),
    /// The capture could not be set up, or broke off.
    #[error(transparent)]
    Capture(Cause),
    /// A recording cannot be opened or written, or is damaged.
    #[error(transparent)]
    Recording(Cause),
    /// A file cannot be read, or is no executable or library.
    #[error(transparent)]
    Binary(Cause),
    /// A store cannot be read or written, or holds nothing of what was asked for.
    #[error(transparent)]
    Store(Cause),
    /// The text of an event, a filter or another setting cannot be understood.
    #[error(transparent)]
    Setting(Cause),
    /// A report was asked for that the profile has no data for.
    #[error(transparent)]
    NoData(Cause),
    /// The thread that was to run the session could not be started, or panicked.
    #[error("the session's thread failed")]
    Thread(#[source] Cause),
    /// `-` was named twice among the recordings.
    #[error("standard input can be read only once")]
    StdinTwice,
    /// A percentage of the time was asked of a recording that can be read only once.
    #[error("the length of {recording} is not known in advance: give --time in seconds, or a file")]
    PartOfPipe {
        /// The recording's name.
        recording: String,
    },
    /// Samples were selected by the time of day, in a recording that does not tell it.
    #[error(
        "{recording} does not say what time of day it was recorded at (perf's does with -k): \
         select with --time"
    )]
    NoClock {
        /// The recording's name.
        recording: String,
    },
    /// Samples were selected by labels, which only a store has.
    #[error("{recording} is a recording, which has no labels for --where to select by")]
    NoLabels {
        /// The recording's name.
        recording: String,
    },
    /// Branches were to be filtered in a recording that has none.
    #[error("{recording} has no branches to filter: it was recorded without --lbr (perf's -b)")]
    NoBranches {
        /// The recording's name.
        recording: String,
    },
    /// A filter asks about something that only branch hardware records.
    #[error(
        "the branches of {recording} come from look-ahead, which knows no mispredictions, \
         cycles or transactions; that filter needs a recording from branch hardware \
         (`report --by unpredictable` estimates mispredictions)"
    )]
    NeedsHardware {
        /// The recording's name.
        recording: String,
    },
    /// Call-stack mode was asked of a recording that was made without it.
    #[error("-j stack is a way to record, and {recording} was not recorded in call-stack mode")]
    NotCallStackMode {
        /// The recording's name.
        recording: String,
    },
    /// There are samples, but none of the events that were asked for.
    #[error(
        "no sample is of the event {}; there are samples of {}",
        wanted.join(" or "),
        found.join(", ")
    )]
    NoSuchEvent {
        /// The events that were asked for.
        wanted: Vec<String>,
        /// The events that have samples.
        found: Vec<String>,
    },
    /// There are samples, but the filters left none.
    #[error("the profile is empty: the filters left none of {}", Quantity(*samples, "sample"))]
    AllFiltered {
        /// How many there were.
        samples: u64,
    },
    /// The source had no samples at all.
    #[error("the profile is empty: no samples were recorded")]
    NoSamples,
}

impl Error {
    /// Makes `variant` of an error from one of the lower stages, for `map_err`.
    pub(crate) fn wrapping(variant: fn(Cause) -> Self) -> impl Fn(anyhow::Error) -> Self {
        move |error| variant(error.into())
    }
}
