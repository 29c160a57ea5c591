//! Remembers decoded instructions from one trace to the next, as decoding takes longer than running.
//!
//! An entry counts if the 16 bytes just read from the thread are the ones that it was decoded from,
//! so nothing ever has to be invalidated. The instructions that follow a branch target lie side by
//! side: between two samples the CPU's caches go cold, and then each line read is a slow one.

use bytemuck::Zeroable;

use super::Instruction;

const ENTRIES: u64 = 4096;

#[derive(Zeroable)]
struct Entry {
    /// The first eight bytes, inverted so that a zeroed entry matches no valid instruction.
    low: u64,
    high: u64,
    instruction: Instruction,
}

#[derive(Zeroable)]
#[repr(C)]
pub struct Cache {
    /// Where the next instruction belongs.
    cursor: u64,
    entries: [Entry; ENTRIES as usize],
}

impl Cache {
    /// Moves to the run of instructions that starts at `address`.
    #[inline(always)]
    pub fn seek(&mut self, address: u64) {
        self.cursor = address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    }

    /// The next instruction of the run, if it was decoded from these bytes.
    #[inline(always)]
    pub fn next(&mut self, low: u64, high: u64) -> Option<&Instruction> {
        self.cursor += 1;
        let entry = &self.entries[(self.cursor % ENTRIES) as usize];
        (entry.low == !low && entry.high == high).then_some(&entry.instruction)
    }

    /// Gives the entry that just missed to these bytes. The caller fills in their instruction.
    #[inline(always)]
    pub fn claim(&mut self, low: u64, high: u64) -> &mut Instruction {
        let entry = &mut self.entries[(self.cursor % ENTRIES) as usize];
        (entry.low, entry.high) = (!low, high);
        &mut entry.instruction
    }
}
