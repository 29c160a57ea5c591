//! Gathers what a trace shows of the time that the thread will take for it.
//!
//! A timer starts a trace in a stretch of code as often as that stretch takes time, so traces can be
//! compared only once their times are known. A CPU runs independent instructions side by side, and
//! what bounds its speed is the longest chain of results that each need the one before. So every
//! register, and every word that the trace has stored, has the [`Moment`] at which it is ready.

use bytemuck::{Pod, Zeroable};

use super::memory::LINE;
use super::value::{is_nonzero, opaque};
use crate::branch::RuntimeAddr;

/// The speed of the CPU that the chain's cycles stand for.
pub const CYCLES_PER_NS: u64 = 3;
/// A load that hits the first cache takes this many cycles.
const LOAD_CYCLES: u64 = 4;

/// What a trace shows of its time. The reader of the ring buffer makes an estimate of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Effort {
    /// The branch that closes a loop which the trace entered, and whose counter runs evenly toward
    /// its bound. It is 0 if there was none.
    pub loop_branch: RuntimeAddr,
    /// How many taken branches that loop will need in all.
    pub loop_length: u32,
    /// The taken branches, before any filter.
    pub branches: u32,
    /// The instructions. One that both computes and accesses memory counts as several.
    pub operations: u32,
    /// The cycles of the longest chain, with the misses on it.
    pub chain_cycles: u32,
    /// The sum of all misses.
    pub miss_ns: u32,
    /// The time that was measured for a load that hits, plus one. It is 0 if no load was timed.
    pub hit_ns: u32,
}

/// When a value is ready, in cycles from the trace's start. The lowest byte is the number of the
/// last listed load on the way to it, counted from 1.
#[derive(Clone, Copy, Zeroable)]
#[repr(transparent)]
pub struct Moment(u64);

impl Moment {
    /// This uses no branch, since the CPU would mispredict one and the verifier follow both ways.
    #[inline(always)]
    pub fn or_later(self, other: Self) -> Self {
        let lead = self.0.wrapping_sub(other.0);
        let lag = lead & opaque((lead as i64 >> 63) as u64);
        Self(self.0.wrapping_sub(lag))
    }

    #[inline(always)]
    fn after(self, cycles: u64) -> Self {
        Self(self.0.wrapping_add(cycles << 8))
    }

    #[inline(always)]
    pub(super) fn last_load(self) -> u8 {
        self.0 as u8
    }
}

/// A moment for each of some keys. An entry holds the low half of its key above the moment, and a
/// later key may take its place.
#[derive(Zeroable)]
#[repr(transparent)]
struct Recent([u64; 128]);

impl Recent {
    #[inline(always)]
    fn set(&mut self, key: u64, moment: Moment) {
        self.0[key as usize % 128] = key << 32 | u64::from(moment.0 as u32);
    }

    /// The trace's start, if the key is not there.
    #[inline(always)]
    fn get(&self, key: u64) -> Moment {
        let entry = self.0[key as usize % 128];
        let is_other = is_nonzero((entry ^ key << 32) >> 32);
        Moment(entry & opaque(is_other.wrapping_sub(1)) >> 32)
    }
}

#[inline(always)]
fn word_key(address: u64) -> u64 {
    address / 8 * 2
}

#[inline(always)]
fn line_key(address: u64) -> u64 {
    address / LINE * 2 + 1
}

#[derive(Zeroable)]
#[repr(C)]
pub struct Pace {
    pub(super) effort: Effort,
    /// The end of the longest chain.
    latest: Moment,
    /// When the address of the latest load was ready.
    pub(super) address: Moment,
    /// The cycles that the next load waits for memory.
    pub(super) wait: u64,
    /// The register that the latest load wrote.
    loaded: u8,
    /// Two moments in each word, for registers that the architecture numbers below 128.
    registers: [u64; 64],
    /// When each of the latest stores had its value, and when each line that was missed lately
    /// arrives. Every load from that line has to wait for it.
    memory: Recent,
}

impl Pace {
    #[inline(always)]
    pub(super) fn clear(&mut self) {
        // If the compiler saw the zeros it would emit `memset`, which eBPF does byte by byte.
        let zero = opaque(0);
        *bytemuck::cast_mut::<_, [u64; size_of::<Effort>() / 8]>(&mut self.effort) = [zero; _];
        (self.latest, self.wait) = (Moment(zero), zero);
        for words in [&mut self.registers[..], &mut self.memory.0] {
            let chunks = words.as_chunks_mut::<16>().0.iter_mut();
            chunks.for_each(|words| *words = [zero; 16]);
        }
    }

    #[inline(always)]
    fn slot(&mut self, register: u8) -> &mut u32 {
        let slots: &mut [u32; 128] = bytemuck::cast_mut(&mut self.registers);
        &mut slots[opaque(register.into()) as usize % 128]
    }

    /// When both of these registers are ready.
    #[inline(always)]
    pub(crate) fn ready(&mut self, first: u8, second: u8) -> Moment {
        Moment((*self.slot(first)).into()).or_later(Moment((*self.slot(second)).into()))
    }

    /// Notes an instruction that takes `cycles` to compute a register from its `inputs`.
    #[inline(always)]
    pub(crate) fn compute(&mut self, register: u8, inputs: Moment, cycles: u64) {
        let done = inputs.after(cycles);
        *self.slot(register) = done.0 as u32;
        self.latest = self.latest.or_later(done);
    }

    /// Notes a load from `address`, which is computed from `inputs`.
    #[inline(always)]
    pub(crate) fn load(&mut self, register: u8, inputs: Moment, address: u64) {
        (self.address, self.loaded) = (inputs, register);
        if self.wait != 0 {
            let arrival = inputs.after(core::mem::take(&mut self.wait));
            self.memory.set(line_key(address), arrival);
        }
        let data =
            (self.memory.get(word_key(address))).or_later(self.memory.get(line_key(address)));
        self.compute(register, inputs.or_later(data), LOAD_CYCLES);
    }

    /// Notes a store of a register.
    #[inline(always)]
    pub(crate) fn store(&mut self, register: u8, address: u64) {
        let moment = Moment((*self.slot(register)).into());
        self.memory.set(word_key(address), moment);
    }

    /// Notes work that no chain shows, such as a long copy.
    #[inline(always)]
    pub(crate) fn add_operations(&mut self, count: u64) {
        self.effort.operations = self.effort.operations.wrapping_add(count as u32);
    }

    /// Notes that the latest load has this number in the list of accesses.
    #[inline(always)]
    pub(super) fn number_load(&mut self, number: u8) {
        let slot = self.slot(self.loaded);
        *slot = *slot & !0xff | u32::from(number);
    }

    #[inline(always)]
    pub(super) fn finish(&mut self, branches: u64) {
        self.effort.chain_cycles = (self.latest.0 >> 8) as u32;
        self.effort.branches = branches as u32;
    }
}
