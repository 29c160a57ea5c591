//! How many of a profile's blocks ran through any one instruction.

use super::Block;
use super::tally::ratio;
use crate::symbols::Place;

/// Answers with one binary search, however much the blocks overlap.
#[derive(Debug)]
pub struct Coverage {
    /// Where blocks start or end, in order.
    places: Vec<Place>,
    /// For each of those, how many runs include it and how many of them end at it.
    runs: Vec<(u64, u64)>,
}

impl Coverage {
    /// The coverage that these blocks give.
    pub fn new(blocks: &[Block]) -> Self {
        let starts = blocks.iter().map(|it| (it.first(), it.tally.count, 0));
        let ends = blocks.iter().map(|it| (it.last(), 0, it.tally.count));
        let mut changes = Vec::from_iter(starts.chain(ends));
        // Each half is nearly in order, which this sort makes use of.
        changes.sort_by_key(|&(place, ..)| place);
        let mut running = 0;
        let at_one_place = |changes: &[(Place, u64, u64)]| {
            let through = running + changes.iter().map(|it| it.1).sum::<u64>();
            let ending = changes.iter().map(|it| it.2).sum();
            running = through - ending;
            (changes[0].0, (through, ending))
        };
        let (places, runs) = changes
            .chunk_by(|a, b| a.0 == b.0)
            .map(at_one_place)
            .unzip();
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
    pub fn executions(&self, place: Place) -> u64 {
        self.runs_at(place).0
    }

    /// How often the branch at `place` was taken, out of the times that it ran within a block.
    /// A stack's oldest branch ends no block. To count it would make every branch look more taken.
    pub fn taken_rate(&self, place: Place) -> Option<f64> {
        let (through, ending) = self.runs_at(place);
        ratio(ending, through)
    }
}
