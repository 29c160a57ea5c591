//! Compares two profiles, which may be of different builds. `docs/diff.md` has the rules.
//!
//! ```text
//! binaries -+-> times -> causes -> functions
//!           +-> loops -> outline -> matching -> counterparts -> behaviour -> branches
//! ```
//!
//! Throughout, an array of two holds the old side and then the new one.
//!
//! | What | Matched by |
//! |---|---|
//! | A binary | its build ID, else its path, else its file name, else by sharing half of the functions that ran, else by being the only one left on each side |
//! | A function | its name, without suffixes such as `.cold` or `.constprop.0`. A binary's code without names is one row. |
//! | A branch of the same build | its address, which needs no file |
//! | A branch of another build | its function and source line, allowing for lines that were added or removed; then by the inlined functions that it is in, and the instructions before it |
//! | A branch without lines | its position among the function's branches, and the instructions before it |
//! | A target | its function or, within the branch's own function, the next branch that it leads to |

mod behaviour;
mod binaries;
mod branches;
mod causes;
mod counterparts;
mod functions;
mod loops;
mod matching;
mod noise;
mod outline;
mod times;

use serde::Serialize;

pub(crate) use branches::{BranchChange, BranchSide};
pub(crate) use causes::Follows;
pub(crate) use functions::{FunctionChange, FunctionSide};

use crate::model::Unit;
use crate::process::Symbolizer;
use crate::profile::{Batches, Coverage, Measure, Profile};
use binaries::Binaries;

/// Corrected counts add up to this. It is large, so that rounding them changes no rate.
const CORRECTED_TOTAL: f64 = 1e15;

/// One of the two runs.
pub(crate) struct Side<'a> {
    profile: &'a Profile,
    symbolizer: &'a Symbolizer,
    /// How often each instruction was seen to run.
    seen: Coverage,
    /// Their counts are corrected for sampling by time, if those of both runs can be.
    batches: Vec<(Profile, Coverage)>,
    /// For counts that came added up, as one batch: the most that one sample adds to a branch's.
    most_from_one_sample: Option<f64>,
}

impl<'a> Side<'a> {
    /// `batches` must have been given the same samples as `profile`.
    pub(crate) fn new(profile: &'a Profile, batches: Batches, symbolizer: &'a Symbolizer) -> Self {
        let with_coverage = |batch: Profile| {
            let coverage = Coverage::new(&batch.blocks);
            (batch, coverage)
        };
        let batches = batches.into_profiles(symbolizer).into_iter();
        Self {
            profile,
            symbolizer,
            seen: Coverage::new(&profile.blocks),
            batches: batches.map(with_coverage).collect(),
            most_from_one_sample: None,
        }
    }

    /// A side whose samples cannot be dealt into batches, as a store's cannot. Its noise is taken to
    /// be the worst possible, given the most that one sample adds to the count of one branch.
    pub(crate) fn of_sums(
        profile: &'a Profile,
        most_from_one_sample: f64,
        symbolizer: &'a Symbolizer,
    ) -> Self {
        Self {
            profile,
            symbolizer,
            seen: Coverage::new(&profile.blocks),
            batches: vec![(profile.clone(), Coverage::new(&profile.blocks))],
            most_from_one_sample: Some(most_from_one_sample),
        }
    }

    /// The sum of the batches' counts.
    fn all_branches(&self) -> u64 {
        self.batches
            .iter()
            .map(|it| it.0.totals.branches.count)
            .sum()
    }

    /// Replaces each count of the batches by its estimate, as a part of [`CORRECTED_TOTAL`].
    fn correct_counts(&mut self) {
        let all = self.profile.totals.branches;
        for (profile, coverage) in &mut self.batches {
            let edges = profile.edges.iter_mut().map(|it| &mut it.tally);
            let blocks = profile.blocks.iter_mut().map(|it| &mut it.tally);
            for tally in edges.chain(blocks).chain([&mut profile.totals.branches]) {
                let share = tally.estimated.share_of(all.estimated).unwrap_or(0.0);
                tally.count = (share * CORRECTED_TOTAL).ceil() as u64;
            }
            *coverage = Coverage::new(&profile.blocks);
        }
    }
}

/// Code that was seen to run on one side only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub(crate) enum Presence {
    /// It ran only in the new profile.
    New,
    /// It ran only in the old profile.
    Vanished,
}

impl Presence {
    fn of(has_run: [bool; 2]) -> Option<Self> {
        match has_run {
            [false, true] => Some(Self::New),
            [true, false] => Some(Self::Vanished),
            _ => None,
        }
    }
}

/// Two runs, with their binaries paired.
pub(crate) struct Diff<'a> {
    sides: [Side<'a>; 2],
    binaries: Binaries,
}

impl<'a> Diff<'a> {
    /// Pairs the binaries of the two runs.
    pub(crate) fn new(old: Side<'a>, new: Side<'a>) -> Self {
        let mut sides = [old, new];
        let totals = sides.each_ref().map(|it| it.profile.totals.branches);
        if totals.iter().all(|it| it.estimated.get().is_some()) {
            sides.iter_mut().for_each(Side::correct_counts);
        }
        let binaries = Binaries::pair(&sides);
        Self { sides, binaries }
    }

    /// Whether both runs have call stacks, so that functions are compared with their callees.
    pub(crate) fn has_call_stacks(&self) -> bool {
        self.sides.iter().all(|it| it.profile.has_call_stacks())
    }

    /// Each run's CPU time, if it sampled a clock.
    pub(crate) fn cpu_time_ns(&self) -> [Option<u64>; 2] {
        self.sides.each_ref().map(|side| {
            let events = side.profile.totals.events.iter();
            let clocks = events.filter(|it| Unit::of(&it.info) == Unit::Nanoseconds);
            // A recording without periods gives 1 for each sample, which is not nanoseconds.
            let timed = clocks.filter(|it| it.weight.period > it.weight.samples);
            timed.map(|it| it.weight.period).max()
        })
    }

    /// Whether the periods of the two runs have one unit.
    fn counts_alike(&self) -> bool {
        let events = self.sides.iter().flat_map(|it| &it.profile.totals.events);
        Measure::for_events(events.map(|it| &*it.info)) == Measure::Period
    }

    /// The binaries that are compared only as a whole, because their builds differ and one of the
    /// two has no symbols. Untrusted.
    pub(crate) fn binaries_without_names(&self) -> impl Iterator<Item = &str> {
        let pairs = self.binaries.pairs.iter();
        let whole = pairs.filter(|it| it.comparison == binaries::Comparison::Whole);
        whole.map(|it| it.path.as_str())
    }
}
