//! How many of a profile's blocks ran through any one instruction.

use super::Block;
use super::tally::ratio;
use crate::process::Place;

/// An index of blocks by address. A query takes one binary search, however much the blocks overlap.
#[derive(Debug)]
pub(crate) struct Coverage {
    /// Where blocks start or end, in order.
    places: Vec<Place>,
    /// For each of those places, how many runs of blocks include it, and how many end at it.
    runs: Vec<(u64, u64)>,
}

impl Coverage {
    /// The coverage that these blocks give.
    pub(crate) fn new(blocks: &[Block]) -> Self {
        let starts = blocks.iter().map(|it| (it.first(), it.tally.count, 0));
        let ends = blocks.iter().map(|it| (it.last(), 0, it.tally.count));
        let mut changes = Vec::from_iter(starts.chain(ends));
        // This sort gains from the blocks being nearly in order.
        changes.sort_by_key(|it| it.0);
        let (mut places, mut runs, mut running) = (Vec::new(), Vec::new(), 0);
        for here in changes.chunk_by(|a, b| a.0 == b.0) {
            let through = running + here.iter().map(|it| it.1).sum::<u64>();
            let ending = here.iter().map(|it| it.2).sum();
            places.push(here[0].0);
            runs.push((through, ending));
            running = through - ending;
        }
        Self { places, runs }
    }

    fn runs_at(&self, place: Place) -> (u64, u64) {
        match self.places.binary_search(&place) {
            Ok(index) => self.runs[index],
            Err(index) => {
                let before = self.runs[..index].last();
                (before.map_or(0, |(through, ending)| through - ending), 0)
            }
        }
    }

    /// How often the instruction at `place` ran within a block.
    pub(crate) fn executions(&self, place: Place) -> u64 {
        self.runs_at(place).0
    }

    /// How often the branch at `place` ended a block.
    pub(crate) fn times_taken(&self, place: Place) -> u64 {
        self.runs_at(place).1
    }

    /// How often the branch at `place` was taken, out of the times that it ran within a block.
    ///
    /// The oldest branch of a stack ends no block, and is left out. Counting it would add a taken
    /// execution without the untaken ones before it, and so raise every rate.
    pub(crate) fn taken_rate(&self, place: Place) -> Option<f64> {
        let (through, ending) = self.runs_at(place);
        ratio(ending, through)
    }
}
