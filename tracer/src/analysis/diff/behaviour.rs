//! What one branch did in each batch of one run, and whether it did something else in the other.

use std::collections::{BTreeMap, BTreeSet};

use super::Side;
use super::loops::Loop;
use super::noise::Rate;
use crate::binary::BinaryId;
use crate::model::{BranchKind, FileOffset};
use crate::process::Place;
use crate::profile::{Edge, Profile, Site};

/// A change is large if this much of a branch's executions go another way,
const MIN_SHIFT: f64 = 0.1;
/// or if a loop runs this many times as often, or as seldom.
const MIN_LOOP_FACTOR: f64 = 1.5;
/// Code that ran on one side only is large if it ran once in this many taken branches.
const MAX_RARITY: f64 = 100.0;

/// Where a branch went, in terms that hold in both builds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    Taken,
    NotTaken,
    /// To code that leads to the branch with this index in the new build's outline.
    Within(usize),
    /// To a function, by its pair of binaries and its name.
    Function(usize, String),
    /// To an offset of a binary that is the same in both runs.
    Offset(usize, FileOffset),
    /// To code that cannot be matched.
    Other,
}

/// The counts of one branch's outcomes, for each batch.
pub(super) struct Behaviour {
    batches: Vec<BTreeMap<Outcome, u64>>,
    /// How often it was seen to run, which is the evidence for its rates.
    pub seen: u64,
    most_from_one_sample: Option<f64>,
}

/// The edges that the branch at `place` took. An interrupt can strike there, and is no doing of it.
pub(super) fn edges_at(profile: &Profile, place: Place) -> impl Iterator<Item = &Edge> {
    let edges = profile.edges_from(place, FileOffset(place.offset.0.saturating_add(1)));
    edges
        .iter()
        .filter(|edge| edge.kind != Some(BranchKind::Irq))
}

impl Behaviour {
    fn new(side: &Side, batches: Vec<BTreeMap<Outcome, u64>>, seen: u64) -> Self {
        Self {
            batches,
            seen,
            most_from_one_sample: side.most_from_one_sample,
        }
    }

    pub(super) fn of_conditional(side: &Side, place: Place) -> Self {
        let batches = side.batches.iter().map(|(_, coverage)| {
            let (all, taken) = (coverage.executions(place), coverage.times_taken(place));
            BTreeMap::from([(Outcome::Taken, taken), (Outcome::NotTaken, all - taken)])
        });
        Self::new(side, batches.collect(), side.seen.executions(place))
    }

    /// A whole loop, as if it were one branch that is taken to leave it.
    pub(super) fn of_loop(side: &Side, binary: BinaryId, it: &Loop) -> Self {
        let place = |offset| Place { binary, offset };
        let batches = side.batches.iter().map(|(_, coverage)| {
            let exits = it.exits.iter().map(|(offset, outcome)| {
                let (all, taken) = (
                    coverage.executions(place(*offset)),
                    coverage.times_taken(place(*offset)),
                );
                if *outcome == Outcome::Taken {
                    taken
                } else {
                    all - taken
                }
            });
            let ends: u64 = exits.sum();
            let repeats = coverage.executions(place(it.head)).saturating_sub(ends);
            BTreeMap::from([(Outcome::Taken, ends), (Outcome::NotTaken, repeats)])
        });
        Self::new(
            side,
            batches.collect(),
            side.seen.executions(place(it.head)),
        )
    }

    pub(super) fn of_indirect(
        side: &Side,
        place: Place,
        outcome: impl Fn(Site) -> Outcome,
    ) -> Self {
        let batches = side.batches.iter().map(|(profile, _)| {
            let mut counts = BTreeMap::new();
            for edge in edges_at(profile, place) {
                *counts.entry(outcome(edge.to)).or_default() += edge.tally.count;
            }
            counts
        });
        let seen = edges_at(side.profile, place).map(|it| it.tally.count);
        Self::new(side, batches.collect(), seen.sum())
    }

    /// Swaps taken and not taken.
    pub(super) fn invert(&mut self) {
        for counts in &mut self.batches {
            let swapped = [Outcome::NotTaken, Outcome::Taken].into_iter();
            *counts = swapped.zip(counts.values().copied()).collect();
        }
    }

    fn executions_by_batch(&self) -> impl Iterator<Item = u64> {
        self.batches.iter().map(|counts| counts.values().sum())
    }

    pub(super) fn executions(&self) -> u64 {
        self.executions_by_batch().sum()
    }

    pub(super) fn rate(&self, outcome: &Outcome) -> Rate {
        let parts = self
            .batches
            .iter()
            .map(|it| it.get(outcome).copied().unwrap_or(0));
        Rate::of(parts.zip(self.executions_by_batch()), self.seen)
            .at_worst(self.most_from_one_sample)
    }

    /// The part of the executions that go another way in `new`, and whether that is significant.
    /// `loops` are those that the branch can leave in each run.
    pub(super) fn compare(&self, new: &Self, loops: &[Option<Self>; 2]) -> (f64, bool) {
        let outcomes = BTreeSet::from_iter(
            self.batches
                .iter()
                .chain(&new.batches)
                .flat_map(BTreeMap::keys),
        );
        let rates = Vec::from_iter(outcomes.into_iter().map(|it| [self.rate(it), new.rate(it)]));
        let shift = rates
            .iter()
            .map(|[old, new]| (old.value - new.value).abs())
            .sum::<f64>()
            / 2.0;
        let changes_loop = matches!(loops, [Some(old), Some(new)] if {
            let [old, new] = [old, new].map(|it| it.rate(&Outcome::Taken).value);
            old.max(new) >= MIN_LOOP_FACTOR * old.min(new)
        });
        let is_beyond_noise = rates.iter().any(|[old, new]| old.differs_from(*new));
        (
            shift,
            (shift >= MIN_SHIFT || changes_loop) && is_beyond_noise,
        )
    }

    /// Whether it is significant that the branch, which ran in `own`, did not run in `other`.
    pub(super) fn is_missed_in(&self, own: &Side, other: &Side) -> bool {
        let wholes = own.batches.iter().map(|it| it.0.totals.branches.count);
        let rate = Rate::of(
            self.executions_by_batch().zip(wholes),
            own.profile.totals.branches.count,
        )
        .at_worst(self.most_from_one_sample);
        rate.value * MAX_RARITY >= 1.0 && rate.is_missed_in(other.profile.totals.branches.count)
    }
}
