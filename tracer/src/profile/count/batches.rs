//! Deals samples out into batches, whose differences show how much chance there is in a figure.

use crate::model::Event;
use crate::process::Symbolizer;
use crate::profile::{Aggregator, Profile};

/// A prime, so that threads that are sampled in turn do not each fill batches of their own.
const BATCHES: usize = 17;

/// Counts branches in several profiles, each of which gets every so-manyth sample whole.
#[derive(Debug)]
pub(crate) struct Batches {
    aggregators: [Aggregator; BATCHES],
    next: usize,
}

impl Default for Batches {
    fn default() -> Self {
        Self {
            aggregators: std::array::from_fn(|_| Aggregator::for_branches()),
            next: 0,
        }
    }
}

impl Batches {
    /// Counts the event that `symbolizer` has just observed, if it is a sample with branches.
    pub(crate) fn add(&mut self, event: &Event, symbolizer: &Symbolizer) {
        if matches!(event, Event::Sample(sample) if !sample.branches.is_empty()) {
            self.aggregators[self.next].add(event, symbolizer);
            self.next = (self.next + 1) % BATCHES;
        }
    }

    /// The profile of each batch.
    pub(crate) fn into_profiles(self, symbolizer: &Symbolizer) -> Vec<Profile> {
        self.aggregators
            .map(|it| it.into_profile(symbolizer))
            .into()
    }
}
