//! A hash table that holds the count of each distinct step.
//!
//! A large program's steps do not fit in the CPU's cache, so the time goes to waiting for memory.
//! This table can prefetch all the entries of a sample at once, which `HashMap` cannot. That makes
//! it several times as fast on such a program.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::step::Step;
use crate::model::Executions;

/// Stands for an absent index, as in a free slot.
pub(crate) const NO_INDEX: u32 = u32::MAX;
/// A table with up to this many entries fits in the CPU's cache, and needs no prefetching.
const ENTRIES_IN_CACHE: usize = 4096;
/// The table has at least this many slots for each entry, so that few look-ups need a second slot.
const SLOTS_PER_ENTRY: usize = 3;

/// An entry of the table: a step and its sums. It fills one cache line.
#[repr(align(64))]
#[derive(Clone, Copy, Debug)]
pub(crate) struct StepCount {
    pub step: Step,
    pub count: u64,
    pub estimated: Executions,
    pub cycles: u64,
    /// The index of the step's branch counters in the side tables, or [`NO_INDEX`].
    pub counters: u32,
}

/// A step with its hash.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct HashedStep {
    pub step: Step,
    hash: usize,
}

#[derive(Debug)]
pub(crate) struct StepTable {
    entries: Vec<StepCount>,
    /// Indices into `entries`, placed by linear probing. The length is a power of two.
    slots: Vec<u32>,
    hasher: RandomState,
}

impl Default for StepTable {
    fn default() -> Self {
        Self::with_room_for(ENTRIES_IN_CACHE)
    }
}

impl StepTable {
    pub(crate) fn with_room_for(entries: usize) -> Self {
        Self {
            entries: Vec::new(),
            slots: vec![NO_INDEX; (SLOTS_PER_ENTRY * entries).next_power_of_two()],
            hasher: RandomState::default(),
        }
    }

    pub(crate) fn entries(&self) -> &[StepCount] {
        &self.entries
    }

    pub(crate) fn into_entries(self) -> Vec<StepCount> {
        self.entries
    }

    #[inline(always)]
    pub(crate) fn hash(&self, step: Step) -> HashedStep {
        let hash = self.hasher.hash_one(step) as usize;
        HashedStep { step, hash }
    }

    /// Brings the entries of these steps into the cache. The loads are independent of each other, so
    /// the CPU overlaps their cache misses.
    #[inline]
    pub(crate) fn prefetch(&self, steps: &[HashedStep]) {
        if self.entries.len() > ENTRIES_IN_CACHE {
            let slots = steps
                .iter()
                .map(|hashed| self.slots[hashed.hash & (self.slots.len() - 1)]);
            let entries = slots.filter_map(|index| self.entries.get(index as usize));
            std::hint::black_box(entries.fold(0, |all, entry| all | entry.count));
        }
    }

    /// The entry for a step. A new one has a count of zero.
    #[inline(always)]
    pub(crate) fn entry(&mut self, hashed: &HashedStep) -> &mut StepCount {
        match self.find(hashed) {
            Ok(index) => &mut self.entries[index],
            Err(slot) => self.insert(slot, hashed.step),
        }
    }

    /// The index of a step's entry, or else the free slot for it.
    #[inline(always)]
    fn find(&self, hashed: &HashedStep) -> Result<usize, usize> {
        let mut slot = hashed.hash;
        loop {
            slot &= self.slots.len() - 1;
            let index = self.slots[slot] as usize;
            if self.entries.get(index).ok_or(slot)?.step == hashed.step {
                return Ok(index);
            }
            slot += 1;
        }
    }

    #[cold]
    fn insert(&mut self, slot: usize, step: Step) -> &mut StepCount {
        let index = self.entries.len();
        self.slots[slot] = index as u32;
        self.entries.push(StepCount {
            step,
            count: 0,
            estimated: Executions::default(),
            cycles: 0,
            counters: NO_INDEX,
        });
        if self.entries.len() * SLOTS_PER_ENTRY > self.slots.len() {
            self.slots = vec![NO_INDEX; 2 * self.slots.len()];
            for (index, entry) in self.entries.iter().enumerate() {
                if let Err(slot) = self.find(&self.hash(entry.step)) {
                    self.slots[slot] = index as u32;
                }
            }
        }
        &mut self.entries[index]
    }
}
