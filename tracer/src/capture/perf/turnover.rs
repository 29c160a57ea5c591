//! Decides when sampling events on the target's own threads are accurate enough.
//!
//! Each thread's event starts with a whole period to run, and what has run of its last period is
//! never sampled. So every exit loses up to one sample, and a task that lives for less than a
//! period is never sampled at all. A CPU-wide event has no such bias, because its period runs on
//! from one task to the next.

use std::time::Duration;

use super::inheritance::LONGEST_CLONE;
use crate::capture::clock;
use crate::model::{Event, Timestamp};

/// One exit is tolerated for every so many samples, which keeps the bias below 2%.
const SAMPLES_FOR_EACH_EXIT: u64 = 50;
/// So many exits beyond that are tolerated too, such as those of a short start-up script.
const SPARE_EXITS: u64 = 8;
/// Each thread also loses up to one sample when the capture ends, which adds up beyond this many.
pub(crate) const MOST_THREADS: usize = 256;

/// The wait before the first return to per-thread events. It doubles each time, up to the second.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(64);

/// Follows how fast the target's tasks come and go.
pub(crate) struct Turnover {
    /// How many more samples it takes to make the exits so far tolerable.
    samples_owed: u64,
    threads: usize,
    /// A task that starts or ends before this time may have made the list of threads incomplete.
    settles_at: Timestamp,
    may_have_missed_a_thread: bool,
    retry_at: Timestamp,
    wait: Duration,
}

impl Default for Turnover {
    fn default() -> Self {
        Self {
            samples_owed: 0,
            threads: 0,
            settles_at: Timestamp(0),
            may_have_missed_a_thread: false,
            retry_at: Timestamp(0),
            wait: FIRST_WAIT,
        }
    }
}

impl Turnover {
    /// Takes note of an event of the target.
    pub(crate) fn observe(&mut self, event: &Event) {
        match event {
            Event::Fork { .. } => self.threads += 1,
            Event::Exit { .. } => {
                self.threads = self.threads.saturating_sub(1);
                let most = 2 * SPARE_EXITS * SAMPLES_FOR_EACH_EXIT;
                self.samples_owed = (self.samples_owed + SAMPLES_FOR_EACH_EXIT).min(most);
            }
            _ => return,
        }
        self.may_have_missed_a_thread |= event.time() < self.settles_at;
    }

    pub(crate) fn count_samples(&mut self, count: u64) {
        self.samples_owed = self.samples_owed.saturating_sub(count);
    }

    /// Notes that events were just opened on each of so many running threads.
    pub(crate) fn attached(&mut self, threads: usize) {
        self.threads = threads;
        self.settles_at = clock::after(LONGEST_CLONE);
        self.may_have_missed_a_thread = false;
    }

    /// Whether per-thread events have to give way to CPU-wide ones.
    pub(crate) fn is_too_high(&self) -> bool {
        self.may_have_missed_a_thread
            || self.threads > MOST_THREADS
            || self.samples_owed > SPARE_EXITS * SAMPLES_FOR_EACH_EXIT
    }

    /// Notes that per-thread events were given up, or could not be opened.
    pub(crate) fn back_off(&mut self) {
        self.retry_at = clock::after(self.wait);
        self.wait = (2 * self.wait).min(LONGEST_WAIT);
    }

    /// Whether per-thread events are worth another try.
    pub(crate) fn has_calmed_down(&self) -> bool {
        self.samples_owed <= SAMPLES_FOR_EACH_EXIT && clock::now() >= self.retry_at
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Task;

    fn exit(time: Timestamp) -> Event {
        let task = Task::default();
        Event::Exit { time, task }
    }

    #[test]
    fn exits_are_weighed_against_samples() {
        for (samples_of_each, is_too_high) in [(0, true), (40, true), (50, false)] {
            let mut turnover = Turnover::default();
            for _ in 0..1000 {
                turnover.count_samples(samples_of_each);
                turnover.observe(&exit(clock::now()));
            }
            assert_eq!(turnover.is_too_high(), is_too_high, "{samples_of_each}");
            turnover.count_samples(1000);
            assert!(turnover.has_calmed_down());
        }
    }

    #[test]
    fn a_change_while_attaching_casts_doubt_and_a_later_one_does_not() {
        let mut turnover = Turnover::default();
        let during = clock::now();
        turnover.attached(3);
        turnover.observe(&exit(clock::after(2 * LONGEST_CLONE)));
        assert!(!turnover.is_too_high());
        turnover.observe(&exit(during));
        assert!(turnover.is_too_high());
    }
}
