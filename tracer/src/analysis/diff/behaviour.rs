//! What one branch did in each batch of one run, and whether it did something else in the other.

use std::collections::{BTreeMap, BTreeSet};

use super::Side;
use super::noise::Rate;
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
    fn new(side: &Side, batches: Vec<BTreeMap<Outcome, u64>>) -> Self {
        Self {
            batches,
            most_from_one_sample: side.most_from_one_sample,
        }
    }

    pub(super) fn of_conditional(side: &Side, place: Place) -> Self {
        let batches = side.batches.iter().map(|(_, coverage)| {
            let (all, taken) = (coverage.executions(place), coverage.times_taken(place));
            BTreeMap::from([(Outcome::Taken, taken), (Outcome::NotTaken, all - taken)])
        });
        Self::new(side, batches.collect())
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
        Self::new(side, batches.collect())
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
        Rate::of(parts.zip(self.executions_by_batch())).at_worst(self.most_from_one_sample)
    }

    /// The part of the executions that go another way in `new`, and whether that is significant.
    /// `loop_exit` is the outcome that ends a loop, if the branch controls one.
    pub(super) fn compare(&self, new: &Self, loop_exit: Option<Outcome>) -> (f64, bool) {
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
        let changes_loop = loop_exit.is_some_and(|exit| {
            let [old, new] = [self, new].map(|it| it.rate(&exit).value);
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
        let rate =
            Rate::of(self.executions_by_batch().zip(wholes)).at_worst(self.most_from_one_sample);
        rate.value * MAX_RARITY >= 1.0 && rate.is_missed_in(other.profile.totals.branches.count)
    }
}
