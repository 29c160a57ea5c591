//! Corrects for sampling by time, which finds slow code more often than it runs.
//!
//! A sample stands for its period. If its branches take a known time, then the program ran the like
//! of them as often as that time fits into the period.

use std::sync::Arc;

use tracer_common::lookahead::CYCLES_PER_NS;

use crate::model::{EventInfo, Executions, Sample, StackKind, Unit};

/// The events that count branches. Samples of those need no correction.
const BRANCH_EVENTS: [&str; 4] = [
    "branches",
    "branch-instructions",
    "br_inst_retired",
    "ex_ret_brn",
];

#[derive(Clone, Copy)]
enum Period {
    Nanoseconds,
    Cycles,
    Branches,
    Other,
}

/// It remembers what the period of the latest event counts.
#[derive(Default)]
pub(super) struct Repetitions(Option<(Arc<EventInfo>, Period)>);

impl Repetitions {
    /// `sample` must still have all of its branches.
    pub(super) fn of(&mut self, sample: &Sample) -> Executions {
        self.0.take_if(|it| !Arc::ptr_eq(&it.0, &sample.event));
        let new = || (sample.event.clone(), Period::of(&sample.event));
        let extent = self.0.get_or_insert_with(new).1.extent(sample);
        match sample.period.zip(extent.filter(|&it| it > 0.0)) {
            Some((period, extent)) => Executions::new(period as f64 / extent),
            None => Executions::UNKNOWN,
        }
    }
}

impl Period {
    fn of(event: &EventInfo) -> Self {
        let counts_branches = |name: &str| {
            let name = name.to_ascii_lowercase();
            let is_it = |it| {
                name.strip_prefix(it)
                    .is_some_and(|rest| !rest.contains("misp"))
            };
            BRANCH_EVENTS.into_iter().any(is_it)
        };
        match Unit::of(event) {
            Unit::Nanoseconds => Self::Nanoseconds,
            Unit::Cycles => Self::Cycles,
            Unit::Other(name) if counts_branches(name) => Self::Branches,
            Unit::Other(_) => Self::Other,
        }
    }

    /// How much of the period the sample's branches take.
    fn extent(self, sample: &Sample) -> Option<f64> {
        let duration = sample.trace.as_ref().and_then(|it| it.duration);
        let nanoseconds = duration.map(|it| f64::from(it.picoseconds) / 1000.0);
        match (self, nanoseconds) {
            (Self::Nanoseconds, _) => nanoseconds,
            (Self::Cycles, Some(time)) => Some(time * CYCLES_PER_NS as f64),
            (Self::Branches, _) if sample.event.stack == StackKind::Consecutive => {
                Some(sample.branches.len() as f64)
            }
            (Self::Cycles, None) if sample.event.stack == StackKind::Consecutive => {
                let cycles = sample.branches.iter().filter_map(|it| it.flags.cycles());
                Some(cycles.map(u64::from).sum::<u64>() as f64)
            }
            _ => None,
        }
    }
}
