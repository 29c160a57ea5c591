//! Compares branches by how they behave: their taken rate, or their spread of targets.

use std::cmp::Reverse;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::behaviour::{Behaviour, Outcome, edges_at};
use super::binaries::{Comparison, Pair};
use super::counterparts::{self, Counterparts};
use super::{Diff, Presence};
use crate::analysis::report::{End, Target};
use crate::process::Place;
use crate::profile::Site;

/// A branch instruction in both runs. The fields are the keys of its JSON.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub(crate) struct BranchChange {
    /// The function that it is in. Untrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// The path of its binary. Untrusted.
    pub binary: String,
    /// What it did in the old run, if it was seen to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<BranchSide>,
    /// What it did in the new run, if it was seen to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<BranchSide>,
    /// Whether it ran on one side only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub presence: Option<Presence>,
    /// The new build tests the opposite condition, so that taken means what not taken did.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inverted: bool,
    /// The part of its executions that go another way than before, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shift: Option<f64>,
    /// The change is both large and beyond noise.
    pub significant: bool,
    /// How much of the profile the change concerns, which orders the rows.
    #[serde(skip)]
    size: f64,
}

/// A branch instruction in one run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub(crate) struct BranchSide {
    /// Where it is.
    pub from: End,
    /// How often it ran.
    pub executions: u64,
    /// How often a conditional branch was taken, out of those times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_rate: Option<f64>,
    /// If it can leave a loop, the rounds of that loop for each time that it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iterations: Option<f64>,
    /// Where an indirect branch went, most often first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Target>,
}

impl Diff<'_> {
    /// Every conditional and indirect branch that ran and can be matched. The significant ones come
    /// first, and among those the changed before the new and vanished; then the largest change.
    pub(crate) fn branches(&self) -> Result<Vec<BranchChange>> {
        ensure!(
            self.sides.iter().all(|it| !it.profile.blocks.is_empty()),
            "branches cannot be compared unless both recordings have unfiltered branch stacks: \
             record with --lbr, and use no branch filters"
        );
        let mut rows = Vec::new();
        for pair in &self.binaries.pairs {
            let all = counterparts::all(pair, &self.sides);
            rows.extend(all.iter().filter_map(|it| self.compare(pair, it)));
        }
        // The bits of a positive float are in the order of its value.
        rows.sort_by_key(|it| Reverse((it.significant, it.presence.is_none(), it.size.to_bits())));
        Ok(rows)
    }

    fn compare(&self, pair: &Pair, branch: &Counterparts) -> Option<BranchChange> {
        let mut runs = [0, 1].map(|side| {
            let (binary, offset) = (pair.ids[side]?, branch.offsets[side]?);
            let (run, place) = (&self.sides[side], Place { binary, offset });
            let behaviour = match branch.is_indirect {
                true => {
                    Behaviour::of_indirect(run, place, |to| self.outcome(side, place, branch, to))
                }
                false => Behaviour::of_conditional(run, place),
            };
            (behaviour.executions() != 0).then_some((place, behaviour))
        });
        let latest = runs.iter().rposition(Option::is_some)?;
        let loops = [0, 1].map(|side| {
            let (binary, it) = pair.ids[side].zip(branch.ends[side].as_ref())?;
            Some(Behaviour::of_loop(&self.sides[side], binary, it))
        });
        let [old, new] = [0, 1].map(|side| {
            let (place, behaviour) = runs[side].as_ref()?;
            Some(self.describe(side, *place, branch, behaviour, loops[side].as_ref()))
        });
        let has_no_kind = |side: usize| {
            let place = runs[side].as_ref().map(|it| it.0);
            place.is_some_and(|it| {
                edges_at(self.sides[side].profile, it).any(|it| it.kind.is_none())
            })
        };
        let is_always_taken = old.iter().chain(&new).all(|it| it.taken_rate == Some(1.0));
        if is_always_taken && has_no_kind(latest) {
            return None;
        }
        let heats = [0, 1].map(|side| {
            let executions = runs[side].as_ref().map_or(0, |it| it.1.executions());
            executions as f64 / self.sides[side].all_branches() as f64
        });
        let (shift, significant) = match &mut runs {
            [Some((_, old)), Some((_, new))] => {
                if branch.is_inverted {
                    old.invert();
                }
                let (shift, significant) = old.compare(new, &loops);
                (Some(shift), significant)
            }
            [Some((_, only)), None] | [None, Some((_, only))] => (
                None,
                only.is_missed_in(&self.sides[latest], &self.sides[1 - latest]),
            ),
            [None, None] => return None,
        };
        Some(BranchChange {
            function: pair.function_name(&self.sides, latest, branch.offsets[latest]?),
            binary: pair.path.clone(),
            presence: Presence::of([old.is_some(), new.is_some()]),
            inverted: branch.is_inverted,
            size: shift.unwrap_or(1.0) * heats[0].max(heats[1]),
            old,
            new,
            shift,
            significant,
        })
    }

    fn outcome(&self, side: usize, from: Place, branch: &Counterparts, to: Site) -> Outcome {
        let found = to.place().and_then(|to| {
            let function = branch
                .function
                .as_ref()
                .filter(|_| to.binary == from.binary);
            if let Some(function) = function.filter(|it| it.outlines[side].contains(to.offset)) {
                return function.landing(side, to.offset).map(Outcome::Within);
            }
            let index = *self.binaries.pair_of[side].get(&to.binary)?;
            let pair = &self.binaries.pairs[index];
            match pair.comparison {
                Comparison::ByOffset => Some(Outcome::Offset(index, to.offset)),
                _ => Some(Outcome::Function(
                    index,
                    pair.function_name(&self.sides, side, to.offset)?,
                )),
            }
        });
        found.unwrap_or(Outcome::Other)
    }

    fn describe(
        &self,
        side: usize,
        place: Place,
        branch: &Counterparts,
        behaviour: &Behaviour,
        its_loop: Option<&Behaviour>,
    ) -> BranchSide {
        let (run, executions) = (&self.sides[side], behaviour.seen);
        let edges = edges_at(run.profile, place).filter(|_| branch.is_indirect);
        let mut targets = Vec::from_iter(edges.map(|edge| Target {
            to: End::of(run.symbolizer, edge.to, true),
            count: edge.tally.count,
            share: edge.tally.count as f64 / executions as f64,
        }));
        targets.sort_by_key(|target| Reverse(target.count));
        let exit_rate = its_loop.map(|it| it.rate(&Outcome::Taken).value);
        BranchSide {
            from: End::of(run.symbolizer, place.into(), true),
            executions,
            taken_rate: (!branch.is_indirect).then(|| behaviour.rate(&Outcome::Taken).value),
            iterations: exit_rate.filter(|&it| it > 0.0).map(f64::recip),
            targets,
        }
    }
}
