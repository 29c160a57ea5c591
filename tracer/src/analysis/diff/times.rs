//! Where one run spent its time, by keys that mean the same function in both runs.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::Diff;
use crate::analysis::CallGraph;
use crate::profile::{Measure, Site, Weight};

/// What a function is known by in both runs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    /// An index into the pairs of binaries, and a name. The code without a name is one function.
    Function(usize, Option<String>),
    /// All code that is in no binary.
    Unmapped,
    /// The unknown callers of a stack that was cut short.
    Cut,
}

impl Key {
    pub(super) fn pair(&self) -> Option<usize> {
        match self {
            Self::Function(pair, _) => Some(*pair),
            _ => None,
        }
    }

    pub(super) fn name(&self) -> Option<&str> {
        match self {
            Self::Function(_, name) => name.as_deref(),
            _ => None,
        }
    }
}

/// The time of one run.
pub(super) struct Times {
    pub whole: Weight,
    /// The samples that landed in each function.
    pub own: BTreeMap<Key, Weight>,
    /// It is empty unless both runs have call stacks.
    pub graph: CallGraph<Key>,
    /// The part of the time whose stacks are cut or missing, which any function could be on.
    pub share_in_doubt: f64,
    /// A site in each function that was seen to run: the most sampled one, if it has samples.
    pub sites: BTreeMap<Key, Site>,
    /// The functions at the two ends of each recorded branch.
    branches: BTreeSet<[Key; 2]>,
}

impl Times {
    pub(super) fn of(diff: &Diff, side: usize) -> Result<Self> {
        let profile = diff.sides[side].profile;
        let events = profile.totals.events.iter().map(|it| &*it.info);
        ensure!(
            Measure::for_events(events) == Measure::Period,
            "a recording has events that count different things: choose one with -e"
        );
        let (mut keys, mut sites) = (HashMap::<Site, Key>::default(), BTreeMap::new());
        let mut key_of = |site: Site| {
            let look_up = || {
                let key = diff.key(side, site);
                sites.entry(key.clone()).or_insert(site);
                key
            };
            keys.entry(site).or_insert_with(look_up).clone()
        };
        let (mut whole, mut own) = (Weight::default(), BTreeMap::<Key, Weight>::new());
        let mut hits = Vec::from_iter(&profile.hits);
        hits.sort_by_key(|hit| std::cmp::Reverse(hit.weight.period));
        for hit in hits {
            *own.entry(key_of(hit.site)).or_default() += hit.weight;
            whole += hit.weight;
        }
        ensure!(
            whole.samples != 0,
            "a recording's samples do not say where they landed"
        );
        let stacks = profile.stacks.iter().filter(|_| diff.has_call_stacks());
        let graph = CallGraph::new(stacks, |site| [key_of(site)]);
        let mut branches = BTreeSet::new();
        branches.extend((profile.edges.iter()).map(|it| [it.from, it.to].map(&mut key_of)));
        let with_stacks = profile.totals.with_call_stack as f64 / whole.samples as f64;
        let cut = graph.cut.period as f64 / whole.period.max(1) as f64;
        Ok(Self {
            share_in_doubt: cut + (1.0 - with_stacks).max(0.0),
            whole,
            own,
            graph,
            sites,
            branches,
        })
    }

    /// The part of the run's time that `weight` is.
    pub(super) fn share(&self, weight: Weight) -> f64 {
        (weight.period as f64 / self.whole.period.max(1) as f64).min(1.0)
    }

    /// Whether a call stack or a branch shows the first function calling the second.
    pub(super) fn has_call(&self, ends: &[Key; 2]) -> bool {
        self.graph.calls.contains_key(ends) || self.branches.contains(ends)
    }
}

impl Diff<'_> {
    fn key(&self, side: usize, site: Site) -> Key {
        let pair_of = &self.binaries.pair_of[side];
        match site
            .place()
            .and_then(|it| Some((it, *pair_of.get(&it.binary)?)))
        {
            Some((place, index)) => {
                let pair = &self.binaries.pairs[index];
                Key::Function(index, pair.function_name(&self.sides, side, place.offset))
            }
            None if site == Site::CUT => Key::Cut,
            None => Key::Unmapped,
        }
    }
}
