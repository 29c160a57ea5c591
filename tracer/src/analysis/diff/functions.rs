//! Compares functions by their share of the time, with their callees where both runs have stacks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use foldhash::HashMap;
use serde::Serialize;

use super::binaries::{Comparison, base_name};
use super::causes::{self, Changed, Follows};
use super::times::{Key, Times};
use super::{Diff, Presence, noise};
use crate::model::FileOffset;
use crate::profile::Site;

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
    /// Whether it ran on one side only, and not just because the samples of the other missed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub presence: Option<Presence>,
    /// The change is both large and beyond noise.
    pub significant: bool,
    /// What explains a significant change, unless this function is the cause.
    #[serde(flatten)]
    pub follows: Option<Follows>,
    /// Its own share changed significantly, and that with its callees did not.
    #[serde(skip)]
    #[cfg_attr(not(feature = "render"), expect(dead_code))]
    pub only_in_own_code: bool,
}

/// A function in one run.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub(crate) struct FunctionSide {
    /// The part of the time that is in its own code, from 0 to 1.
    pub share: f64,
    /// The samples that landed in it.
    pub samples: u64,
    /// The part of the call stacks that it is on, if both runs have stacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_share: Option<f64>,
    /// The CPU time of `total_share` or else of `share`, if the event is a clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_time_ns: Option<u64>,
    /// A site in it, if one is known.
    #[serde(skip)]
    #[cfg_attr(not(feature = "render"), expect(dead_code))]
    pub site: Option<Site>,
}

impl FunctionSide {
    /// Its share with its callees or, where that is not known, its own.
    pub(crate) fn widest_share(self) -> f64 {
        self.total_share.unwrap_or(self.share)
    }
}

impl FunctionChange {
    /// The new [share](FunctionSide::widest_share) less the old one.
    pub(crate) fn difference(&self) -> f64 {
        let [old, new] = self.shares(FunctionSide::widest_share);
        new - old
    }

    /// The new CPU time less the old one in seconds, if both runs sampled a clock.
    pub(crate) fn time_gained(&self) -> Option<f64> {
        let [old, new] = [self.old, self.new].map(|it| it.map_or(Some(0), |it| it.cpu_time_ns));
        Some((new? as f64 - old? as f64) / 1e9)
    }

    fn shares(&self, share: fn(FunctionSide) -> f64) -> [f64; 2] {
        [self.old, self.new].map(|side| side.map_or(0.0, share))
    }

    /// How it changed, if it did so significantly.
    fn judge(&self, times: &[Times; 2]) -> Option<Changed> {
        let is_significant = |[old, new]: [f64; 2]| {
            (old - new).abs() >= MIN_DIFFERENCE.max(MIN_GROWTH * old.min(new))
                && noise::shares_differ([old, new], times.each_ref().map(|it| it.whole.samples))
        };
        let (own, total) = (
            self.shares(|it| it.share),
            self.shares(FunctionSide::widest_share),
        );
        // Where more stacks are cut, outer functions seem smaller. That is no change of theirs.
        let smaller = usize::from(total[1] < total[0]);
        let hidden = (times[smaller].share_in_doubt - times[1 - smaller].share_in_doubt).max(0.0);
        let mut closest = total;
        closest[smaller] = (total[smaller] + hidden).min(total[1 - smaller]);

        let change = Changed {
            total: is_significant(closest).then_some(total),
            own: is_significant(own).then_some(own),
        };
        change.total.or(change.own).map(|_| change)
    }
}

/// For a pair of binaries and a side, where each name starts.
type Starts = HashMap<(usize, usize), HashMap<String, FileOffset>>;

impl Diff<'_> {
    /// Every function that has samples or is on a call stack. The causes of the significant changes
    /// come first, and otherwise the largest change does.
    pub(crate) fn functions(&self) -> Result<Vec<FunctionChange>> {
        let times = [Times::of(self, 0)?, Times::of(self, 1)?];
        let keys = (times.iter()).flat_map(|it| it.own.keys().chain(it.graph.totals.keys()));
        let (mut rows, mut changed, mut starts) = (Vec::new(), BTreeMap::new(), Starts::default());
        for key in BTreeSet::from_iter(keys) {
            let [old, new] = [0, 1].map(|side| self.side_of(key, side, &times, &mut starts));
            let mut row = FunctionChange {
                function: key.name().map(String::from),
                binary: key.pair().map(|it| self.binaries.pairs[it].path.clone()),
                old,
                new,
                presence: None,
                significant: false,
                follows: None,
                only_in_own_code: false,
            };
            changed.extend(row.judge(&times).map(|change| (key, change)));
            row.significant = changed.contains_key(key);
            if row.significant || old.is_none() || new.is_none() {
                row.presence = Presence::of(times.each_ref().map(|it| it.sites.contains_key(key)));
            }
            rows.push((key, row));
        }

        let [old, new] = times.each_ref().map(|it| it.whole.period as f64);
        let growth = self.counts_alike().then_some(new / old);
        let followers = causes::followers(&changed, &times, growth);
        // In runs of a fixed length, what one function gains another loses, and the gain is the
        // news. Once some code takes the same time in both, the runs did the same work, and a loss
        // is as real as a gain.
        let did_same_work = followers.values().any(|it| *it == Follows::Others);
        rows.sort_by_cached_key(|(key, row)| {
            let (change, follows) = (changed.get(key), followers.get(key));
            let size = match (change, growth.filter(|_| did_same_work)) {
                (Some(change), growth) => {
                    change.shares()[1] * growth.unwrap_or(1.0) - change.shares()[0]
                }
                (None, _) => row.difference(),
            };
            let lost_share = change.is_some() && !did_same_work && size < 0.0;
            let is_bystander = lost_share || follows == Some(&Follows::Others);
            let size = (Reverse((size.abs() * 1e9) as u64), size < 0.0);
            (change.is_none(), is_bystander, follows.is_some(), size)
        });
        let name = |key: &Key| key.name().unwrap_or("[unknown]").to_owned();
        let explain = |(key, row): (&Key, FunctionChange)| FunctionChange {
            follows: followers.get(key).map(|follows| match follows {
                Follows::Callee(it) => Follows::Callee(name(it)),
                Follows::Caller(it) => Follows::Caller(name(it)),
                Follows::Others => Follows::Others,
            }),
            only_in_own_code: self.has_call_stacks()
                && changed.get(key).is_some_and(|it| it.total.is_none()),
            ..row
        };
        Ok(rows.into_iter().map(explain).collect())
    }

    /// `None` if that side's build is known to lack the function.
    fn side_of(
        &self,
        key: &Key,
        side: usize,
        times: &[Times; 2],
        starts: &mut Starts,
    ) -> Option<FunctionSide> {
        let run = &times[side];
        let site = match run.sites.get(key) {
            Some(&site) => Some(site),
            None => self.find_idle(key, side, times[1 - side].sites[key], starts)?,
        };
        let own = run.own.get(key).copied().unwrap_or_default();
        let share = run.share(own);
        let total_share =
            (self.has_call_stacks()).then(|| run.share(run.graph.total(key)).max(share));
        let time_of = |whole: u64| (whole as f64 * total_share.unwrap_or(share)).round() as u64;
        Some(FunctionSide {
            share,
            samples: own.samples,
            total_share,
            cpu_time_ns: self.cpu_time_ns()[side].map(time_of),
            site,
        })
    }

    /// Looks for a function that ran only on the other side, at `there`. It gives `None` if this
    /// side's build lacks the function, and else a site in it if one is known.
    fn find_idle(
        &self,
        key: &Key,
        side: usize,
        there: Site,
        starts: &mut Starts,
    ) -> Option<Option<Site>> {
        let (Some(index), Some(there)) = (key.pair(), there.place()) else {
            return Some(None);
        };
        let pair = &self.binaries.pairs[index];
        let (id, binary) = pair.ids[side].zip(pair.binary(&self.sides, side))?;
        let offset = match (key.name(), pair.comparison) {
            (_, Comparison::ByOffset) => there.offset,
            (Some(name), Comparison::ByName) => {
                let all = || {
                    let mut symbols = Vec::from_iter(binary.symbols());
                    // The last one stays, and `parse` is a better counterpart than `parse.cold`.
                    symbols.sort_by_key(|it| Reverse(it.name.len()));
                    let symbols = symbols.iter();
                    (symbols.map(|it| (base_name(&it.name).to_owned(), it.range.start))).collect()
                };
                *starts.entry((index, side)).or_insert_with(all).get(name)?
            }
            _ => return Some(None),
        };
        Some(Some(Site::Code(id, offset)))
    }
}
