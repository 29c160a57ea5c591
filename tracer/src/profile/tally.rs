//! The sums that are kept for a branch, a block or an address.

use std::iter::Sum;
use std::ops::AddAssign;

use crate::model::{BranchFlags, Executions, Sample, Speculation};

/// How often a branch was taken, and what the hardware reported about those executions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The times that it was executed.
    pub count: u64,
    /// An estimate of the executions that those stand for.
    pub estimated: Executions,
    /// Of the count, the times that it was predicted.
    pub predicted: u64,
    /// The times that it was mispredicted.
    pub mispredicted: u64,
    /// The times that it came with a cycle count.
    pub timed: u64,
    /// The sum of those cycle counts. Each is the time since the previous branch.
    pub cycles: u64,
    /// The times that it was inside a transaction.
    pub in_transaction: u64,
    /// The times that it aborted one.
    pub aborts: u64,
    /// The times that it ran speculatively and was then retired.
    pub speculative: u64,
    /// The times that it is known to have run without speculation.
    pub non_speculative: u64,
    /// The times that it was fetched on a wrong path. These are in no other field.
    pub wrong_path: u64,
}

impl Tally {
    /// The tally of `count` entries that all have these flags, and took `cycles` in all.
    pub(super) fn of(flags: BranchFlags, count: u64, estimated: Executions, cycles: u64) -> Self {
        if flags.is_wrong_path() {
            return Self {
                wrong_path: count,
                ..Self::default()
            };
        }
        let all_if = |condition: bool| count * u64::from(condition);
        Self {
            count,
            estimated,
            predicted: all_if(flags.mispredicted() == Some(false)),
            mispredicted: all_if(flags.mispredicted() == Some(true)),
            timed: all_if(cycles != 0),
            cycles,
            in_transaction: all_if(flags.in_transaction()),
            aborts: all_if(flags.aborted()),
            speculative: all_if(flags.speculation() == Some(Speculation::CorrectPath)),
            non_speculative: all_if(flags.speculation() == Some(Speculation::NonSpeculative)),
            wrong_path: 0,
        }
    }

    /// The share of mispredictions among the executions whose prediction was recorded.
    pub fn mispredict_rate(&self) -> Option<f64> {
        ratio(self.mispredicted, self.predicted + self.mispredicted)
    }

    /// The mean cycle count of the executions that have one.
    pub fn mean_cycles(&self) -> Option<f64> {
        ratio(self.cycles, self.timed)
    }
}

pub(super) fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole != 0).then(|| part as f64 / whole as f64)
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.estimated += other.estimated;
        self.predicted += other.predicted;
        self.mispredicted += other.mispredicted;
        self.timed += other.timed;
        self.cycles += other.cycles;
        self.in_transaction += other.in_transaction;
        self.aborts += other.aborts;
        self.speculative += other.speculative;
        self.non_speculative += other.non_speculative;
        self.wrong_path += other.wrong_path;
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.for_each(|tally| sum += tally);
        sum
    }
}

/// The size of a group of samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    /// How many samples there are.
    pub samples: u64,
    /// How many occurrences of their event they stand for. A sample without a period adds 1.
    pub period: u64,
}

impl Weight {
    /// The weight of one sample.
    pub fn of(sample: &Sample) -> Self {
        Self {
            samples: 1,
            period: sample.period.unwrap_or(1),
        }
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.period = self.period.saturating_add(other.period);
    }
}

/// What one branch counter counted in one block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CounterSum {
    /// An index into [`Totals::counters`](super::Totals::counters).
    pub counter: usize,
    /// How many runs of the block have a reading of the counter.
    pub runs: u64,
    /// The sum of its readings.
    pub total: u64,
    /// The readings at which the counter was at its maximum. If there are any, the true total may be higher.
    pub saturated: u64,
}

impl CounterSum {
    /// Adds this to the sum for the same counter in `sums`.
    pub(super) fn add_to(self, sums: &mut Vec<Self>) {
        match sums.binary_search_by_key(&self.counter, |sum| sum.counter) {
            Err(index) => sums.insert(index, self),
            Ok(index) => {
                let sum = &mut sums[index];
                sum.runs += self.runs;
                sum.total = sum.total.saturating_add(self.total);
                sum.saturated += self.saturated;
            }
        }
    }
}
