//! Tells the trace's pace of A64 instructions. Their registers are nearly always in the same bits,
//! so this goes by the group of an encoding.

use super::decode::{FloatOp, Op, ProductOp};
use super::machine::{Machine, Step};
use super::registers::Register;

/// The pace numbers the vector registers from here on.
const FIRST_VECTOR: u8 = 32;
/// This number of the pace's is never written.
const NONE: u8 = 64;

impl Machine {
    /// Notes an instruction that neither branches nor accesses memory.
    #[inline(always)]
    pub(super) fn pace(&mut self) -> Step {
        let cycles = match self.op {
            Op::Product(ProductOp::Quotient) | Op::Float(FloatOp::Over | FloatOp::Root) => 12,
            Op::Product(_) | Op::Float(_) => 3,
            _ => 1,
        };
        let (word, pace) = (self.word, &mut self.core.pace);
        let first = FIRST_VECTOR * u8::from(word.has(26));
        let number = |it: Register| first + it.0 as u8;
        let inputs = match word.field(23, 6) {
            // An address or a move of an immediate, and then the others with an immediate.
            0b100_000 | 0b100_001 | 0b100_101 => pace.ready(NONE, NONE),
            0b100_010..=0b100_111 => pace.ready(number(word.n()), NONE),
            _ => pace.ready(number(word.n()), number(word.m())),
        };
        if word.d() != Register::ZERO_OR_SP {
            pace.compute(number(word.d()), inputs, cycles);
        }
        Ok(())
    }

    /// Notes the access that has been planned.
    #[inline(always)]
    pub(super) fn pace_transfer(&mut self, loads: bool, is_indexed: bool) {
        let (word, pace) = (self.word, &mut self.core.pace);
        let register = FIRST_VECTOR * u8::from(word.has(26)) + word.d().0 as u8;
        let address = self.transfer.address.bits;
        if !loads {
            return pace.store(register, address);
        }
        let index = if is_indexed { word.m().0 as u8 } else { NONE };
        let inputs = pace.ready(word.n().0 as u8, index);
        pace.load(register, inputs, address);
    }
}
