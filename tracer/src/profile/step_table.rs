//! The count of each distinct step.
//!
//! A large program's steps do not fit in the CPU's cache, and a hash table scatters them. So they are
//! kept in the order that they were first seen, which is mostly the order that they run in again,
//! and each remembers which came after it. The hash is needed only where that guess is wrong.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::step::Step;

/// An index that nothing has.
pub(super) const NOWHERE: u32 = u32::MAX;

/// A step, and all that was counted for it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Counted {
    pub step: Step,
    pub count: u64,
    pub cycles: u64,
    /// Which list of branch counters is its own, or [`NOWHERE`].
    pub counters: u32,
    /// The entry that followed it last time. It is only a guess, so it may go stale.
    next: u32,
}

#[derive(Debug, Default)]
pub(super) struct StepTable {
    entries: Vec<Counted>,
    index: HashTable<u32>,
    hasher: RandomState,
}

impl StepTable {
    pub fn entries(&self) -> &[Counted] {
        &self.entries
    }

    pub fn into_entries(self) -> Vec<Counted> {
        self.entries
    }

    /// The entry for the step that follows the one at `cursor`, which moves on to it. A new entry
    /// has a count of zero.
    #[inline(always)]
    pub fn follow(&mut self, cursor: &mut u32, step: Step) -> &mut Counted {
        let before = *cursor as usize;
        let mut at = self.entries.get(before).map_or(NOWHERE, |it| it.next);
        if self
            .entries
            .get(at as usize)
            .is_none_or(|it| it.step != step)
        {
            let hash = self.hasher.hash_one(step);
            let found = self
                .index
                .find(hash, |&at| self.entries[at as usize].step == step);
            at = found.copied().unwrap_or_else(|| {
                self.push(Counted {
                    step,
                    count: 0,
                    cycles: 0,
                    counters: NOWHERE,
                    next: NOWHERE,
                })
            });
            if let Some(before) = self.entries.get_mut(before) {
                before.next = at;
            }
        }
        *cursor = at;
        &mut self.entries[at as usize]
    }

    /// Adds the entry for a step that has none, and returns its index.
    #[cold]
    pub fn push(&mut self, entry: Counted) -> u32 {
        let at = self.entries.len() as u32;
        self.entries.push(entry);
        let hash = |&at: &u32| self.hasher.hash_one(self.entries[at as usize].step);
        self.index.insert_unique(hash(&at), at, hash);
        at
    }
}
