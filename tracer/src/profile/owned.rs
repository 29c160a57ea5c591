//! A profile that stands alone: it can leave its thread, outlive its symbolizer, and be merged.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Block, Edge, Hit, Profile, Site, Stack, Totals, Weight};
use crate::binary::{BinaryId, BinaryRef};
use crate::model::Timestamp;
use crate::process::Symbolizer;

/// The counts of a [`Profile`] together with their binaries. It is `Send` and `Sync`.
///
/// Its sites name binaries by IDs of its own, which [`Self::binary`] looks up. Reports and exports
/// take what [`Self::to_profile`] returns.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OwnedProfile {
    /// The caller's own notes, such as a host or a version.
    pub labels: BTreeMap<String, String>,
    /// The times of the first and the last sample, on the clock of their source.
    pub time: Option<RangeInclusive<Timestamp>>,
    /// The samples that the filters dropped. [`Self::totals`] has those that were lost.
    pub filtered: u64,
    /// The records of mappings and tasks that were lost.
    pub lost_records: u64,
    /// A [`BinaryId`] in `tables` is an index into these.
    binaries: Vec<BinaryRef>,
    tables: Tables,
    totals: Totals,
}

#[derive(Clone, Debug, Default)]
struct Tables {
    edges: Vec<Edge>,
    blocks: Vec<Block>,
    hits: Vec<Hit>,
    stacks: Vec<OwnedStack>,
}

/// A [`Stack`] that can be sent to another thread.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OwnedStack {
    /// The thread's name. Untrusted.
    pub comm: Option<Arc<str>>,
    /// An index into [`Totals::events`].
    pub event: usize,
    /// Innermost first.
    pub frames: Vec<Site>,
    /// How many samples there were.
    pub weight: Weight,
}

impl OwnedProfile {
    /// Takes the counts of `profile`, and from `symbolizer` the binaries that they are in.
    pub fn new(profile: Profile, symbolizer: &Symbolizer) -> Self {
        let own = |stack: Stack| OwnedStack {
            comm: stack.comm.as_deref().map(Arc::from),
            event: stack.event,
            frames: stack.frames.to_vec(),
            weight: stack.weight,
        };
        let mut tables = Tables {
            edges: profile.edges,
            blocks: profile.blocks,
            hits: profile.hits,
            stacks: profile.stacks.into_iter().map(own).collect(),
        };
        let (mut binaries, mut own_ids) = (Vec::new(), HashMap::default());
        tables.renumber_binaries(|id| {
            *own_ids.entry(id).or_insert_with(|| {
                binaries.push(symbolizer.binary(id).to_ref());
                BinaryId::from_index(binaries.len() - 1)
            })
        });
        tables.sort_and_combine();
        Self {
            binaries,
            tables,
            totals: profile.totals,
            ..Self::default()
        }
    }

    /// The same counts with the IDs of `symbolizer`, which learns of the binaries.
    pub fn to_profile(&self, symbolizer: &mut Symbolizer) -> Profile {
        let ids = Vec::from_iter(self.binaries.iter().map(|it| symbolizer.adopt(it)));
        let mut tables = self.tables.clone();
        tables.renumber_binaries(|id| ids[id.index() as usize]);
        tables.sort_and_combine();
        let share = |stack: OwnedStack| Stack {
            comm: stack.comm.as_deref().map(Rc::from),
            event: stack.event,
            frames: stack.frames.into(),
            weight: stack.weight,
        };
        Profile {
            edges: tables.edges,
            blocks: tables.blocks,
            hits: tables.hits,
            stacks: tables.stacks.into_iter().map(share).collect(),
            totals: self.totals.clone(),
        }
    }

    /// Adds another profile. Binaries of the same build count as one. The time range grows to cover
    /// both, and a label is dropped if the two profiles do not agree on it.
    pub fn merge(&mut self, other: Self) {
        if self.totals.events.is_empty() && self.labels.is_empty() {
            self.labels = other.labels;
        } else {
            self.labels
                .retain(|key, value| other.labels.get(key) == Some(value));
        }
        for time in other.time.iter().flat_map(|it| [*it.start(), *it.end()]) {
            cover(&mut self.time, time);
        }
        self.filtered += other.filtered;
        self.lost_records = self.lost_records.saturating_add(other.lost_records);

        let ids = self.add_binaries(other.binaries);
        let (events, counters) = self.totals.merge(&other.totals);
        let mut tables = other.tables;
        tables.renumber_binaries(|id| ids[id.index() as usize]);
        tables.renumber_events(&events, &counters);
        self.tables.edges.extend(tables.edges);
        self.tables.blocks.extend(tables.blocks);
        self.tables.hits.extend(tables.hits);
        self.tables.stacks.extend(tables.stacks);
        self.tables.sort_and_combine();
    }

    /// Returns the ID that each of `binaries` has in this profile.
    fn add_binaries(&mut self, binaries: Vec<BinaryRef>) -> Vec<BinaryId> {
        let mut indexes: HashMap<_, _> = self.binaries.iter().cloned().zip(0..).collect();
        let add = |binary| {
            BinaryId::from_index(*indexes.entry(binary).or_insert_with_key(|binary| {
                self.binaries.push(binary.clone());
                self.binaries.len() - 1
            }))
        };
        binaries.into_iter().map(add).collect()
    }

    /// The binaries that have counts.
    pub fn binaries(&self) -> &[BinaryRef] {
        &self.binaries
    }

    /// The binary of one of this profile's sites.
    pub fn binary(&self, id: BinaryId) -> Option<&BinaryRef> {
        self.binaries.get(id.index() as usize)
    }

    /// See [`Profile::edges`].
    pub fn edges(&self) -> &[Edge] {
        &self.tables.edges
    }

    /// See [`Profile::blocks`].
    pub fn blocks(&self) -> &[Block] {
        &self.tables.blocks
    }

    /// See [`Profile::hits`].
    pub fn hits(&self) -> &[Hit] {
        &self.tables.hits
    }

    /// See [`Profile::stacks`].
    pub fn stacks(&self) -> &[OwnedStack] {
        &self.tables.stacks
    }

    /// The sums over the profile, with the samples that were lost and the ranges that were dropped.
    pub fn totals(&self) -> &Totals {
        &self.totals
    }
}

/// Widens `range` so that it includes `time`.
pub(crate) fn cover(range: &mut Option<RangeInclusive<Timestamp>>, time: Timestamp) {
    let (first, last) = range
        .take()
        .map_or((time, time), RangeInclusive::into_inner);
    *range = Some(first.min(time)..=last.max(time));
}

impl Tables {
    fn renumber_binaries(&mut self, mut new_id: impl FnMut(BinaryId) -> BinaryId) {
        let ends = self.edges.iter_mut();
        let ends = ends.flat_map(|edge| [&mut edge.from, &mut edge.to]);
        let hits = self.hits.iter_mut().map(|hit| &mut hit.site);
        let frames = self.stacks.iter_mut().flat_map(|stack| &mut stack.frames);
        for site in ends.chain(hits).chain(frames) {
            if let Site::Code(binary, _) = site {
                *binary = new_id(*binary);
            }
        }
        for block in &mut self.blocks {
            block.binary = new_id(block.binary);
        }
    }

    /// `events` and `counters` give the new index for each old one.
    fn renumber_events(&mut self, events: &[usize], counters: &[usize]) {
        let of_hits = self.hits.iter_mut().map(|hit| &mut hit.event);
        for event in of_hits.chain(self.stacks.iter_mut().map(|stack| &mut stack.event)) {
            *event = events[*event];
        }
        for block in &mut self.blocks {
            for sum in &mut block.counters {
                sum.counter = counters[sum.counter];
            }
            block.counters.sort_by_key(|sum| sum.counter);
        }
    }

    /// Restores the order that [`Profile`] promises, with one entry for each key.
    fn sort_and_combine(&mut self) {
        combine(
            &mut self.edges,
            |a, b| (a.from, a.to).cmp(&(b.from, b.to)),
            |sum, edge| {
                sum.kind = sum.kind.or(edge.kind);
                sum.tally += edge.tally;
            },
        );
        combine(
            &mut self.blocks,
            |a, b| (a.binary, a.start, a.end).cmp(&(b.binary, b.start, b.end)),
            |sum, block| {
                sum.tally += block.tally;
                for counter in &block.counters {
                    counter.add_to(&mut sum.counters);
                }
            },
        );
        combine(
            &mut self.hits,
            |a, b| a.order().cmp(&b.order()),
            |sum, hit| sum.weight += hit.weight,
        );
        combine(
            &mut self.stacks,
            |a, b| (&a.comm, &a.frames, a.event).cmp(&(&b.comm, &b.frames, b.event)),
            |sum, stack| sum.weight += stack.weight,
        );
    }
}

/// Sorts `entries`, and adds up those that are equal in that order.
fn combine<T>(
    entries: &mut Vec<T>,
    order: impl Fn(&T, &T) -> std::cmp::Ordering,
    add: impl Fn(&mut T, &T),
) {
    // A stable sort merges runs that are already sorted in linear time.
    entries.sort_by(&order);
    entries.dedup_by(|later, earlier| {
        let is_same = order(earlier, later).is_eq();
        if is_same {
            add(earlier, later);
        }
        is_same
    });
}
