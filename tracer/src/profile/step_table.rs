//! The count of each distinct step.
//!
//! A large program's steps do not fit in the CPU's cache, so the time goes to waiting for memory.
//! This table can fetch all the entries of a sample at once, which a library's cannot. That makes it
//! several times as fast on such a program.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::step::Step;

/// An index that nothing has.
pub(super) const NOWHERE: u32 = u32::MAX;
/// Up to this many entries stay in the cache by themselves.
const CACHED: usize = 4096;
/// The least number of slots for each entry. Few look-ups then need a second slot.
const SPREAD: usize = 3;

/// A step, and all that was counted for it. It fills one cache line.
#[repr(align(64))]
#[derive(Clone, Copy, Debug)]
pub(super) struct Counted {
    pub step: Step,
    pub count: u64,
    pub cycles: u64,
    /// Which list of branch counters is its own, or [`NOWHERE`].
    pub counters: u32,
}

/// A step with its hash.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Key {
    step: Step,
    hash: usize,
}

#[derive(Debug)]
pub(super) struct StepTable {
    entries: Vec<Counted>,
    /// Indices of entries, each in the first free slot from its hash on. The length is a power of two.
    slots: Vec<u32>,
    hasher: RandomState,
}

impl Default for StepTable {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            slots: vec![NOWHERE; (SPREAD * CACHED).next_power_of_two()],
            hasher: RandomState::default(),
        }
    }
}

impl StepTable {
    pub fn entries(&self) -> &[Counted] {
        &self.entries
    }

    pub fn into_entries(self) -> Vec<Counted> {
        self.entries
    }

    #[inline(always)]
    pub fn key(&self, step: Step) -> Key {
        let hash = self.hasher.hash_one(step) as usize;
        Key { step, hash }
    }

    /// Brings these entries into the cache. No load here waits for another key's.
    #[inline]
    pub fn fetch(&self, keys: &[Key]) {
        if self.entries.len() > CACHED {
            let slots = keys
                .iter()
                .map(|key| self.slots[key.hash & (self.slots.len() - 1)]);
            let entries = slots.filter_map(|index| self.entries.get(index as usize));
            std::hint::black_box(entries.fold(0, |all, entry| all | entry.count));
        }
    }

    /// The entry for a step. A new one has a count of zero.
    #[inline(always)]
    pub fn entry(&mut self, key: &Key) -> &mut Counted {
        match self.find(key) {
            Ok(index) => &mut self.entries[index],
            Err(slot) => self.insert(slot, key.step),
        }
    }

    /// The index of a step's entry, or else the free slot for it.
    #[inline(always)]
    fn find(&self, key: &Key) -> Result<usize, usize> {
        let mut slot = key.hash;
        loop {
            slot &= self.slots.len() - 1;
            let index = self.slots[slot] as usize;
            if self.entries.get(index).ok_or(slot)?.step == key.step {
                return Ok(index);
            }
            slot += 1;
        }
    }

    #[cold]
    fn insert(&mut self, slot: usize, step: Step) -> &mut Counted {
        let index = self.entries.len();
        self.slots[slot] = index as u32;
        self.entries.push(Counted {
            step,
            count: 0,
            cycles: 0,
            counters: NOWHERE,
        });
        if self.entries.len() * SPREAD > self.slots.len() {
            self.slots = vec![NOWHERE; 2 * self.slots.len()];
            for (index, entry) in self.entries.iter().enumerate() {
                if let Err(slot) = self.find(&self.key(entry.step)) {
                    self.slots[slot] = index as u32;
                }
            }
        }
        &mut self.entries[index]
    }
}
