//! When the samples of a profile were taken, and over how long.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use crate::model::Timestamp;
use crate::perfdata::ClockReference;

/// The time that some recordings cover. As when pprof merges profiles, it starts with the earliest
/// of them and lasts as long as all of them together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    /// The time since 1970 of the first sample, if a recording has the wall clock.
    pub start: Option<Duration>,
    pub(super) duration: Duration,
}

impl Span {
    /// Adds one recording, given the times of its first and last sample.
    pub(crate) fn add(&mut self, first: Timestamp, last: Timestamp, clock: Option<ClockReference>) {
        let length = Duration::from_nanos(last.0.saturating_sub(first.0));
        self.add_stretch(clock.and_then(|clock| clock.time_of_day(first)), length);
    }

    /// Adds a stretch of time that is known by the wall clock alone.
    pub(crate) fn add_times_of_day(&mut self, times: &Range<SystemTime>) {
        let length = times.end.duration_since(times.start).unwrap_or_default();
        self.add_stretch(Some(times.start), length);
    }

    fn add_stretch(&mut self, start: Option<SystemTime>, length: Duration) {
        self.duration = self.duration.saturating_add(length);
        let start = start.and_then(|it| it.duration_since(SystemTime::UNIX_EPOCH).ok());
        self.start = self.start.into_iter().chain(start).min();
    }
}
