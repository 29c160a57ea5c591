//! Moves of one element, and between vector and general registers.

use crate::lookahead::core::value::Value;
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
    fn write_element(&mut self, offset: u64, value: Value) -> Step {
        let rest = &self.vectors[self.instruction.a];
        self.result.set_lane(0, rest.lane(0));
        self.result.set_lane(1, rest.lane(1));
        self.result
            .set_element(offset, self.instruction.element_size(), value);
        self.finish_result()
    }
}
