//! Compares functions by their share of the time.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::binaries::{Comparison, base_name};
use super::{Diff, Presence, noise};
use crate::profile::{Measure, Weight};

/// A change is large if it is this much of the whole profile,
const MIN_DIFFERENCE: f64 = 0.01;
/// and this much of the smaller of the two shares.
const MIN_GROWTH: f64 = 0.2;

/// A function in both runs. The fields are the keys of its JSON.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub(crate) struct FunctionChange {
    /// Its name. The code of a binary that has no name to be matched by is one row. Untrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// The path of its binary. Untrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binary: Option<String>,
    /// Its time in the old run, unless the old build does not have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<FunctionSide>,
    /// Its time in the new run, unless the new build does not have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<FunctionSide>,
    /// Whether it has samples on one side only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub presence: Option<Presence>,
    /// The change is both large and beyond noise.
    pub significant: bool,
}

/// A function in one run.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub(crate) struct FunctionSide {
    /// Its part of the time, from 0 to 1.
    pub share: f64,
    /// The samples that landed in it.
    pub samples: u64,
}

impl FunctionChange {
    /// The new share less the old one.
    pub(crate) fn difference(&self) -> f64 {
        let share = |side: Option<FunctionSide>| side.map_or(0.0, |it| it.share);
        share(self.new) - share(self.old)
    }
}

/// An index into the pairs of binaries, and a function's name.
type FunctionKey = (Option<usize>, Option<String>);

impl Diff<'_> {
    /// Every function that has samples, the largest change first.
    pub(crate) fn functions(&self) -> Result<Vec<FunctionChange>> {
        let mut sums = BTreeMap::<FunctionKey, [Weight; 2]>::new();
        let mut wholes = [Weight::default(); 2];
        for (side, run) in self.sides.iter().enumerate() {
            let events = run.profile.totals.events.iter().map(|it| &*it.info);
            ensure!(
                Measure::for_events(events) == Measure::Period,
                "a recording has events that count different things: choose one with -e"
            );
            for hit in &run.profile.hits {
                let key = hit.site.place().map_or((None, None), |place| {
                    let index = self.binaries.pair_of[side][&place.binary];
                    let pair = &self.binaries.pairs[index];
                    (
                        Some(index),
                        pair.function_name(&self.sides, side, place.offset),
                    )
                });
                sums.entry(key).or_default()[side] += hit.weight;
                wholes[side] += hit.weight;
            }
            ensure!(
                wholes[side].samples != 0,
                "a recording's samples do not say where they landed"
            );
        }
        let (mut rows, mut known_names) = (Vec::new(), HashMap::default());
        for (key, weights) in sums {
            let shares =
                [0, 1].map(|it| weights[it].period as f64 / wholes[it].period.max(1) as f64);
            let [old, new] = [0, 1].map(|side| {
                let (share, samples) = (shares[side], weights[side].samples);
                let exists = samples != 0 || self.may_have(side, &key, &mut known_names);
                exists.then_some(FunctionSide { share, samples })
            });
            let least = MIN_DIFFERENCE.max(MIN_GROWTH * shares[0].min(shares[1]));
            let is_large = (shares[0] - shares[1]).abs() >= least;
            rows.push(FunctionChange {
                binary: key.0.map(|index| self.binaries.pairs[index].path.clone()),
                function: key.1,
                old,
                new,
                presence: Presence::of(weights.map(|it| it.samples != 0)),
                significant: is_large && noise::shares_differ(shares, wholes.map(|it| it.samples)),
            });
        }
        // What one function gains another loses, and of the two the gain is the news.
        rows.sort_by_key(|it| {
            (
                Reverse((it.difference().abs() * 1e9) as u64),
                it.difference() < 0.0,
            )
        });
        Ok(rows)
    }

    /// False if one side's build is known to lack the function.
    fn may_have(
        &self,
        side: usize,
        key: &FunctionKey,
        known_names: &mut HashMap<(usize, usize), HashSet<String>>,
    ) -> bool {
        let Some(index) = key.0 else { return true };
        let pair = &self.binaries.pairs[index];
        let Some(binary) = pair.binary(&self.sides, side) else {
            return false;
        };
        let (Some(name), Comparison::ByName) = (&key.1, pair.comparison) else {
            return true;
        };
        let all = || {
            binary
                .symbols()
                .map(|it| base_name(&it.name).to_owned())
                .collect()
        };
        known_names
            .entry((index, side))
            .or_insert_with(all)
            .contains(name)
    }
}
