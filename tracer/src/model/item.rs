//! An event together with the data that [`Event`] has no field for.

use super::{Event, StopReason};

/// One element of the stream.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Item {
    /// What happened.
    pub event: Event,
    /// For a look-ahead sample, what else its trace found.
    pub trace: Option<Trace>,
    /// The filters kept this sample for its branches, but it landed outside the code that they name.
    /// It must not be counted as time in that code.
    pub landed_outside_filters: bool,
}

impl From<Event> for Item {
    fn from(event: Event) -> Self {
        Self {
            event,
            trace: None,
            landed_outside_filters: false,
        }
    }
}

/// What look-ahead knows about one sample besides its branches.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trace {
    /// Why the trace ended.
    pub stop: StopReason,
}

impl Trace {
    /// A trace that ended for this reason.
    pub fn new(stop: StopReason) -> Self {
        Self { stop }
    }
}
