//! How many samples reached the sink, and what became of the others.

use std::fmt;

use serde::Serialize;

use crate::capture;
use crate::model::{Event, Loss, LossCause, Quantity};

/// The closing summary of a session. `seen` is `filtered + samples + lost`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// Samples that were taken.
    pub seen: u64,
    /// Those that the user's filters left nothing of.
    pub filtered: u64,
    /// Those that were delivered.
    pub samples: u64,
    /// The branches in those.
    pub branches: u64,
    /// Those that a full buffer dropped.
    pub lost: u64,
    /// How often the kernel paused the event.
    pub throttled: u64,
}

impl Counts {
    /// Counts an event, which the filters kept or did not.
    pub(crate) fn add(&mut self, event: &Event, kept: bool) {
        match *event {
            Event::Sample(ref sample) if kept => {
                self.samples += 1;
                self.branches += sample.branches.len() as u64;
            }
            Event::Sample(_) => self.filtered += 1,
            Event::Loss(Loss { count, cause, .. }) => {
                let total = match cause {
                    LossCause::Samples | LossCause::Records => &mut self.lost,
                    LossCause::Throttled => &mut self.throttled,
                    LossCause::Sideband => return,
                };
                *total = total.saturating_add(count);
            }
            _ => {}
        }
        self.seen = (self.samples + self.filtered).saturating_add(self.lost);
    }

    /// Adds the samples of a store, which come as sums.
    #[cfg(feature = "store")]
    pub(super) fn add_profile(&mut self, profile: &crate::profile::Profile) {
        let totals = &profile.totals;
        self.samples = self.samples.saturating_add(totals.samples());
        self.filtered = self.filtered.saturating_add(profile.filtered);
        self.branches = self.branches.saturating_add(totals.branches.count);
        self.lost = self.lost.saturating_add(totals.lost());
        self.throttled = self.throttled.saturating_add(totals.throttled);
        self.seen = (self.samples.saturating_add(self.filtered)).saturating_add(self.lost);
    }

    /// Adds what only the kernel counted. The `surplus` samples came after the session's limit, and
    /// so do not count as seen.
    pub(super) fn with_kernel(self, capture: &capture::Counts, surplus: u64) -> Self {
        Self {
            seen: capture.kernel.seen - surplus,
            filtered: capture.kernel.filtered + self.filtered,
            lost: capture.kernel.lost,
            throttled: capture.throttled,
            ..self
        }
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            samples,
            branches,
            filtered,
            lost,
            ..
        } = self;
        let (samples, branches) = (Quantity(*samples, "sample"), Quantity(*branches, "branch"));
        write!(f, "{samples}, {branches}, ")?;
        write!(f, "{filtered} filtered, {lost} lost")?;
        match self.throttled {
            0 => Ok(()),
            pauses => write!(
                f,
                ", {} by the kernel's throttling",
                Quantity(pauses, "pause")
            ),
        }
    }
}
