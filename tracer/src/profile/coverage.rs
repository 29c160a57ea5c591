//! How many of a profile's blocks ran through any one instruction.

use super::Block;
use super::tally::ratio;
use crate::symbols::Place;

/// Answers in logarithmic time, however much the blocks overlap.
#[derive(Debug)]
pub struct Coverage {
    starts: RunningSum,
    ends: RunningSum,
}

impl Coverage {
    /// The coverage that these blocks give.
    pub fn new(blocks: &[Block]) -> Self {
        Self {
            starts: RunningSum::new(blocks, Block::first),
            ends: RunningSum::new(blocks, Block::last),
        }
    }

    /// How often the instruction at `place` ran within a block.
    pub fn executions(&self, place: Place) -> u64 {
        self.starts.before(|start| start <= place) - self.ends.before(|end| end < place)
    }

    /// How often the branch at `place` was taken, out of the times that it ran within a block.
    /// A stack's oldest branch ends no block. To count it would make every branch look more taken.
    pub fn taken_rate(&self, place: Place) -> Option<f64> {
        let taken = self.ends.before(|end| end <= place) - self.ends.before(|end| end < place);
        ratio(taken, self.executions(place))
    }
}

/// Places in order, each with the count of its block and of all before it.
#[derive(Debug)]
struct RunningSum(Vec<(Place, u64)>);

impl RunningSum {
    fn new(blocks: &[Block], place: impl Fn(&Block) -> Place) -> Self {
        let mut sums: Vec<_> = blocks
            .iter()
            .map(|it| (place(it), it.tally.count))
            .collect();
        sums.sort_unstable();
        let mut sum = 0;
        for (_, count) in &mut sums {
            sum += *count;
            *count = sum;
        }
        Self(sums)
    }

    fn before(&self, is_before: impl Fn(Place) -> bool) -> u64 {
        let len = self.0.partition_point(|&(place, _)| is_before(place));
        self.0[..len].last().map_or(0, |&(_, sum)| sum)
    }
}
