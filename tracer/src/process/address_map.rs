//! A map from address ranges to values, whose clones share most of their memory.
//!
//! A forked child starts with all of its parent's mappings and then changes a few. The ranges are
//! therefore kept in reference-counted chunks, and a change copies only the chunks that it touches.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use crate::model::RuntimeAddr;

/// The most ranges in one chunk.
const MAX_CHUNK: usize = 64;

type Span = Range<RuntimeAddr>;

/// Ranges that do not overlap, each with a value. Adjacent ranges with equal values are joined.
#[derive(Clone, Debug)]
pub(super) struct AddressMap<T> {
    /// In order of address. No chunk is empty.
    chunks: Vec<Rc<[(Span, T)]>>,
    /// The chunks and the indices in them at which the last two searches ended. They are only guesses.
    found: Cell<[(usize, usize); 2]>,
}

impl<T> Default for AddressMap<T> {
    fn default() -> Self {
        Self {
            chunks: Vec::new(),
            found: Cell::default(),
        }
    }
}

impl<T: Clone + Eq> AddressMap<T> {
    /// The range that holds `addr`, and its value.
    #[inline]
    pub(super) fn get(&self, addr: RuntimeAddr) -> Option<(&Span, &T)> {
        let holding = |(chunk, index): (usize, usize)| {
            let (range, value) = self.chunks.get(chunk)?.get(index)?;
            range.contains(&addr).then_some((range, value))
        };
        let [latest, earlier] = self.found.get();
        holding(latest).or_else(|| holding(earlier)).or_else(|| {
            let chunk = self.chunk_at(addr)?;
            let before = self.chunks[chunk].partition_point(|(range, _)| range.start <= addr);
            let place = (chunk, before.checked_sub(1)?);
            self.found.set([place, latest]);
            holding(place)
        })
    }

    /// The ranges that share an address with `span`, in order.
    pub(super) fn overlapping(&self, span: &Span) -> impl Iterator<Item = &(Span, T)> {
        let chunks = &self.chunks[self.chunk_at(span.start).unwrap_or(0)..];
        chunks
            .iter()
            .flat_map(|chunk| &chunk[chunk.partition_point(|(range, _)| range.end <= span.start)..])
            .take_while(|(range, _)| range.start < span.end)
    }

    pub(super) fn overlaps(&self, span: &Span) -> bool {
        self.overlapping(span).next().is_some()
    }

    /// Gives all of `span` this value. `span` must not be empty.
    pub(super) fn insert(&mut self, span: Span, value: T) {
        self.replace(&span, Some(value));
    }

    /// Takes all of `span` out of the map. `span` must not be empty.
    pub(super) fn remove(&mut self, span: &Span) {
        self.replace(span, None);
    }

    /// The index of the last chunk that starts at or before `addr`.
    #[inline]
    fn chunk_at(&self, addr: RuntimeAddr) -> Option<usize> {
        self.chunks
            .partition_point(|chunk| chunk[0].0.start <= addr)
            .checked_sub(1)
    }

    /// Rebuilds the chunks that overlap or touch `span`.
    fn replace(&mut self, span: &Span, value: Option<T>) {
        let just_before = RuntimeAddr(span.start.0.saturating_sub(1));
        let first = self.chunk_at(just_before).unwrap_or(0);
        let last = self.chunk_at(span.end).unwrap_or(0);
        let affected = first..self.chunks.len().min(last + 1);
        let old = || {
            self.chunks[affected.clone()]
                .iter()
                .flat_map(|chunk| &**chunk)
        };
        let before = old()
            .filter(|(range, _)| range.start < span.start)
            .map(|(range, value)| (range.start..range.end.min(span.start), value.clone()));
        let after = old()
            .filter(|(range, _)| range.end > span.end)
            .map(|(range, value)| (range.start.max(span.end)..range.end, value.clone()));
        let new = value.map(|value| (span.clone(), value));
        let mut entries = Vec::from_iter(before.chain(new).chain(after));
        entries.dedup_by(|next, kept| {
            let joins = kept.0.end == next.0.start && kept.1 == next.1;
            if joins {
                kept.0.end = next.0.end;
            }
            joins
        });
        // Chunks of equal size leave room in each, whatever order the next ranges come in.
        let count = entries.len().div_ceil(MAX_CHUNK).max(1);
        let size = entries.len().div_ceil(count).max(1);
        self.chunks
            .splice(affected, entries.chunks(size).map(Rc::from));
    }
}

#[cfg(test)]
mod tests {
    use rangemap::RangeMap;

    use super::*;

    fn span(start: u64, len: u64) -> Span {
        RuntimeAddr(start)..RuntimeAddr(start + len)
    }

    #[test]
    fn it_answers_as_the_rangemap_crate_does() {
        let mut random = fastrand::Rng::with_seed(3);
        let (mut map, mut expected) = (AddressMap::default(), RangeMap::new());
        for step in 0..10_000 {
            let longest = if step % 500 == 0 { 3000 } else { 6 };
            let changed = span(random.u64(..5000), random.u64(1..longest));
            if let value @ 1.. = random.u8(..4) {
                map.insert(changed.clone(), value);
                expected.insert(changed, value);
            } else {
                map.remove(&changed);
                expected.remove(changed);
            }
            let asked = span(random.u64(..5000), random.u64(1..300));
            assert_eq!(map.get(asked.start), expected.get_key_value(&asked.start));
            let found = map.overlapping(&asked).map(|(range, value)| (range, value));
            assert!(found.eq(expected.overlapping(&asked)));
        }
        assert!(map.chunks.len() > 4);
    }

    #[test]
    fn a_changed_clone_shares_all_but_one_chunk() {
        let mut parent = AddressMap::default();
        (0..5000).for_each(|index| parent.insert(span(index * 10, 5), 0));
        let mut child = parent.clone();
        child.insert(span(25_006, 2), 1);
        let copied = child.chunks.iter().filter(|it| Rc::strong_count(it) == 1);
        assert_eq!(copied.count(), 1);
        assert_eq!(parent.get(RuntimeAddr(25_006)), None);
    }
}
