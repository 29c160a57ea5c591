//! What a session leaves when it has ended.

use super::Counts;
use crate::capture::Outcome;
use crate::process::Symbolizer;
use crate::profile::{Profile, TrustCounts};
use crate::{Error, Notice};

/// How a session went.
#[non_exhaustive]
pub struct Finished {
    /// What became of the samples. For a capture, this includes what happened in the kernel.
    pub counts: Counts,
    /// The counts that [`Trust`](crate::analysis::Trust) is made from.
    pub(crate) trust_counts: TrustCounts,
    /// The samples of other tasks, CPUs, events and times. They are not in `counts`, just as a capture
    /// does not count the tasks outside its target.
    pub passed_over: u64,
    /// How the capture ended, if the session was live.
    pub capture: Option<Outcome>,
    /// What the user has not been told yet.
    pub notices: Vec<Notice>,
    /// The binaries that were seen.
    pub symbolizer: Symbolizer,
    pub(super) wanted_events: Vec<String>,
    /// The names of the events whose samples were passed over.
    pub(super) other_events: Vec<String>,
    pub(super) has_wanted_event: bool,
}

impl Finished {
    /// Says why the sink got no sample, if it got none.
    pub fn require_samples(&self) -> Result<(), Error> {
        if self.counts.samples != 0 {
            return Ok(());
        }
        Err(match self.counts.filtered + self.passed_over {
            0 => Error::NoSamples,
            _ if !self.has_wanted_event && !self.other_events.is_empty() => Error::NoSuchEvent {
                wanted: self.wanted_events.clone(),
                found: self.other_events.clone(),
            },
            all if self.counts.filtered == 0 => Error::AllFiltered { samples: all },
            _ => Error::AllFiltered {
                samples: self.counts.filtered,
            },
        })
    }
}

/// A profile with the symbolizer that made it, which has read some of its files already.
pub(crate) struct Loaded {
    pub profile: Profile,
    pub finished: Finished,
    pub has_stores: bool,
    /// A store's hosts sampled at different rates or depths, so its branch counts are estimates.
    pub is_weighted: bool,
}
