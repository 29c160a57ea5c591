//! What a user should be told, though the session goes on.

use std::fmt;
use std::sync::Arc;

use crate::capture::Limitation;
use crate::model::{EventInfo, Quantity, Source};

/// One thing to tell the user. It displays as one line that can quote untrusted text, so show it
/// through [`Printable`](crate::model::Printable).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Notice {
    /// The plan chose where branches come from.
    SourceChosen {
        /// The choice.
        source: Source,
        /// Why.
        reason: String,
    },
    /// A defect of this CPU or kernel limits what is captured.
    Caveat(&'static str),
    /// The target may not be the one that was meant.
    Target(String),
    /// A capture has run for some seconds without a sample of this event.
    NoSamplesYet(Arc<EventInfo>),
    /// A capture is less complete or more costly than it should be.
    Capture(Limitation),
    /// So many records of mappings and tasks were lost.
    LostRecords(u64),
    /// A part of a recording was damaged or passed over.
    Recording(String),
    /// A part of a store is missing, or was damaged and passed over.
    Store(String),
    /// A binary or its debug information could not be used, so names are missing.
    Symbols(String),
    /// A binary or a function that the filter names was never seen.
    UnmatchedName(String),
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SourceChosen { source, reason } => match source {
                Source::Hardware => write!(f, "branches come from hardware: {reason}"),
                Source::Lookahead => write!(f, "branches come from look-ahead, because {reason}"),
            },
            Self::Caveat(text) => f.write_str(text),
            Self::NoSamplesYet(event) => write!(f, "no samples yet: {}", event.why_no_samples()),
            Self::Capture(limitation) => limitation.fmt(f),
            Self::LostRecords(count) => write!(
                f,
                "{} lost, so the samples in doubt have no names",
                Quantity(*count, "record")
                    .with_verb("of a task or mapping was", "of tasks and mappings were")
            ),
            Self::Target(text)
            | Self::Recording(text)
            | Self::Store(text)
            | Self::Symbols(text)
            | Self::UnmatchedName(text) => f.write_str(text),
        }
    }
}

impl EventInfo {
    /// What may be the cause, and the cure, when a capture gets no sample of this event.
    pub(crate) fn why_no_samples(&self) -> String {
        let idle = "the target may have slept, or run for less than one sampling period";
        if self.name.contains("clock") {
            return idle.into();
        }
        let cure = match self.source {
            Some(_) => "--source lookahead",
            None => "-e cpu-clock",
        };
        let name = &self.name;
        format!("{idle}; or `{name}` opens but never fires, as in some VMs: try {cure}")
    }
}
