//! Tells how well a CPU foresees the end of a counted loop, which can be longer than any trace.

use super::PathCounts;
use crate::profile::Site;

/// A current CPU's history reaches back over about this many taken branches.
const LONGEST_PREDICTED: u64 = 96;
/// Fewer runs than this say nothing about a loop's length.
const MIN_RUNS: u32 = 8;

/// The runs of one loop that traces saw from their start.
#[derive(Debug, Default)]
pub(super) struct LoopLengths {
    runs: u32,
    /// Each length that a CPU could remember, with its runs.
    short: Vec<(u8, u32)>,
}

impl LoopLengths {
    pub(super) fn add(&mut self, length: u64) {
        self.runs = self.runs.saturating_add(1);
        match self.short.iter_mut().find(|it| u64::from(it.0) == length) {
            Some((_, runs)) => *runs = runs.saturating_add(1),
            None if length <= LONGEST_PREDICTED => self.short.push((length as u8, 1)),
            None => {}
        }
    }
}

impl PathCounts {
    /// If the branch at `site` closes a counted loop, the share of its runs that have its usual length,
    /// and are short enough for a CPU to learn that.
    pub(crate) fn foreseen_loop_ends(&self, site: Site) -> Option<f64> {
        let lengths = self.loop_lengths.get(&site.into())?;
        let usual = lengths.short.iter().map(|it| it.1).max()?;
        (lengths.runs >= MIN_RUNS).then(|| f64::from(usual) / f64::from(lengths.runs))
    }
}
