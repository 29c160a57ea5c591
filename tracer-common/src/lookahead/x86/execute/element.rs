//! Moves of one element, and between vector and general registers.

use crate::lookahead::core::value::{Value, low_bytes};
use crate::lookahead::x86::decode::op::{ElementOp, Op};
use crate::lookahead::x86::machine::{Machine, Step};

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::x86) fn execute_element(&mut self) -> Step {
        let Op::Element(op, _) = self.instruction.op else {
            return Ok(());
        };
        let size = self.instruction.element_size();
        let offset = self.instruction.immediate.wrapping_mul(size) % 16;
        let value = match op {
            ElementOp::ReplaceLowest => self.vector_b().lane(0),
            ElementOp::Insert => self.b(),
            ElementOp::Extract => {
                self.write_general(self.vector_b().element(offset, size));
                return Ok(());
            }
            ElementOp::Signs => {
                self.write_general(self.elements().signs_of(self.vector_b(), self.rm_size()));
                return Ok(());
            }
        };
        self.write_element(offset, value)
    }

    /// Writes a whole general register, or the memory operand.
    #[inline(always)]
    fn write_general(&mut self, value: Value) {
        self.note_escape(value);
        self.registers[self.instruction.destination] = value;
    }

    /// Writes vector `a` to the destination, with the element at byte `offset` replaced.
    #[inline(always)]
    pub(super) fn write_element(&mut self, offset: u64, value: Value) -> Step {
        let (rest, shift) = (&self.vectors[self.instruction.a], offset % 8 * 8);
        self.result.set_lane(0, rest.lane(0));
        self.result.set_lane(1, rest.lane(1));
        let mask = low_bytes(self.instruction.element_size()) << shift;
        let lane = self
            .result
            .lane(offset / 8)
            .merge(mask, value.shift_left(shift));
        self.result.set_lane(offset / 8, lane);
        self.finish_result()
    }
}
