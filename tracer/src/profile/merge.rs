//! Adds profiles up, and moves one to the binary IDs of another symbolizer.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Profile, Site};
use crate::binary::{BinaryId, BinaryRef, Search};
use crate::model::Timestamp;
use crate::process::Symbolizer;

/// The new ID of each binary, by its old one.
type NewIds = HashMap<BinaryId, BinaryId>;

impl Profile {
    /// A symbolizer that names this profile's sites, and looks for their files with `search`. The
    /// profile changes over to that symbolizer's binary IDs, so call this after the last merge.
    pub fn symbolizer(&mut self, search: Search) -> Symbolizer {
        let mut symbolizer = Symbolizer::new(search);
        self.move_to(&mut symbolizer);
        symbolizer
    }

    /// Tells `symbolizer` of the binaries, and takes over its IDs for them.
    pub(crate) fn move_to(&mut self, symbolizer: &mut Symbolizer) {
        let mut new_ids = HashMap::default();
        for (old, binary) in std::mem::take(&mut self.binaries) {
            let new = symbolizer.adopt(&binary);
            new_ids.insert(old, new);
            self.binaries.insert(new, binary);
        }
        self.renumber_binaries(&new_ids);
        self.sort_and_combine();
    }

    /// Adds another profile. Binaries of the same build count as one. The time range grows to cover
    /// both, and a label is dropped if the two profiles do not agree on it.
    pub fn merge(&mut self, mut other: Self) {
        if self.totals.events.is_empty() && self.labels.is_empty() {
            self.labels = std::mem::take(&mut other.labels);
        } else {
            self.labels
                .retain(|key, value| other.labels.get(key) == Some(value));
        }
        for time in other.time.iter().flat_map(|it| [*it.start(), *it.end()]) {
            cover(&mut self.time, time);
        }
        self.filtered += other.filtered;

        let new_ids = self.add_binaries(std::mem::take(&mut other.binaries));
        let (events, counters) = self.totals.merge(&other.totals);
        other.renumber_binaries(&new_ids);
        other.renumber_events(&events, &counters);
        self.edges.extend(other.edges);
        self.blocks.extend(other.blocks);
        self.hits.extend(other.hits);
        self.stacks.extend(other.stacks);
        self.sort_and_combine();
    }

    /// Returns the ID that each of `binaries` has in this profile.
    fn add_binaries(&mut self, binaries: BTreeMap<BinaryId, BinaryRef>) -> NewIds {
        let known = self
            .binaries
            .iter()
            .map(|(&id, binary)| (binary.clone(), id));
        let mut known: HashMap<_, _> = known.collect();
        let add = |(old, binary)| {
            let new = known.entry(binary).or_insert_with_key(|binary| {
                let last = self.binaries.keys().next_back();
                let id = last.map_or(BinaryId::FIRST, |last| last.next());
                self.binaries.insert(id, binary.clone());
                id
            });
            (old, *new)
        };
        binaries.into_iter().map(add).collect()
    }

    fn renumber_binaries(&mut self, new_ids: &NewIds) {
        // A caller may have added sites of its own, whose IDs then stay as they are.
        let new_id = |old| new_ids.get(&old).copied().unwrap_or(old);
        let ends = self.edges.iter_mut();
        let ends = ends.flat_map(|edge| [&mut edge.from, &mut edge.to]);
        let hits = self.hits.iter_mut().map(|hit| &mut hit.site);
        let frames = self
            .stacks
            .iter_mut()
            .flat_map(|stack| Arc::make_mut(&mut stack.frames));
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
    pub(crate) fn sort_and_combine(&mut self) {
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

/// Widens `range` so that it includes `time`.
pub(crate) fn cover(range: &mut Option<RangeInclusive<Timestamp>>, time: Timestamp) {
    let (first, last) = range
        .take()
        .map_or((time, time), RangeInclusive::into_inner);
    *range = Some(first.min(time)..=last.max(time));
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
