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
        let mut places = Vec::from_iter(blocks.iter().flat_map(|it| [it.first(), it.last()]));
        places.sort_unstable();
        places.dedup();
        places.shrink_to_fit();
        let index = |place| places.partition_point(|&other| other < place);
        let mut runs = vec![(0, 0); places.len()];
        for block in blocks {
            runs[index(block.first())].0 += block.tally.count;
            runs[index(block.last())].1 += block.tally.count;
        }
        let mut running = 0;
        for (through, ending) in &mut runs {
            *through += running;
            running = *through - *ending;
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
