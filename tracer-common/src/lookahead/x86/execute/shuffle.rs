//! Instructions that move elements about.

use crate::lookahead::core::value::Value;
use crate::lookahead::x86::decode::op::{Op, ShuffleOp};
use crate::lookahead::x86::machine::{Machine, Step};
use crate::lookahead::x86::registers::Register;

impl Machine {
    /// Computes element `index` of the result.
    #[inline(always)]
    pub(in crate::lookahead::x86) fn shuffle_element(&mut self, index: u64) -> Step {
        let Op::Shuffle(op, _) = self.instruction.op else {
            return Ok(());
        };
        let size = self.instruction.element_size();
        let offset = index.wrapping_mul(size);
        let value = match op {
            ShuffleOp::Widen | ShuffleOp::WidenSigned => {
                let narrow = (size * self.rm_size())
                    .checked_div(self.size())
                    .unwrap_or(0);
                let value = self.vector_b().element(index.wrapping_mul(narrow), narrow);
                if op == ShuffleOp::Widen {
                    value
                } else {
                    value.sign_extend(narrow)
                }
            }
            ShuffleOp::PickBytes => {
                let choice = self.vector_b().element(offset, 1);
                let byte = self.vector_a().element(offset & 48 | choice.bits & 15, 1);
                choice
                    .bit(7)
                    .select(Value::ZERO, byte ^ Value::unless(choice.unknown, 0))
            }
            ShuffleOp::Permute | ShuffleOp::PermuteFromTwo => {
                let choice = self.vector_a().element(offset, size);
                let place = choice.bits.wrapping_mul(size);
                let source = match op == ShuffleOp::PermuteFromTwo && place & self.size() == 0 {
                    true => self.instruction.destination,
                    false => self.instruction.b,
                };
                self.vectors[source].element(place & self.size().wrapping_sub(1), size)
                    ^ Value::unless(choice.unknown, 0)
            }
            _ => {
                let (register, offset) = self.source_of(op, index, offset, size);
                self.vectors[register].element(offset, size)
            }
        };
        self.result.set_element(offset, size, value);
        Ok(())
    }

    /// The register and the byte offset from which an element comes. Most shuffles keep within
    /// each half of 16 bytes.
    #[inline(always)]
    fn source_of(&self, op: ShuffleOp, index: u64, offset: u64, size: u64) -> (Register, u64) {
        let (a, b, immediate) = (
            self.instruction.a,
            self.instruction.b,
            self.instruction.immediate & 0xff,
        );
        let (half, within) = (offset & 48, offset & 15);
        let either = |second: u64| if second == 0 { a } else { b };
        let two_bits = immediate >> (index % 4 * 2) & 3;
        let one_bit = immediate >> (index % 8) & 1;
        let interleaved = half + ((within / 2) & size.wrapping_neg());
        match op {
            ShuffleOp::InterleaveLow => (either(index & 1), interleaved),
            ShuffleOp::InterleaveHigh => (either(index & 1), interleaved + 8),
            ShuffleOp::PickDwords => (either(index & 2), half + two_bits * 4),
            ShuffleOp::PickQuads => (either(index & 1), half + one_bit * 8),
            ShuffleOp::PickLowWords if within < 8 => (b, half + two_bits * 2),
            ShuffleOp::PickHighWords if within >= 8 => (b, half + 8 + two_bits * 2),
            ShuffleOp::Align => match within + immediate {
                place @ ..16 => (b, half + place),
                place @ ..32 => (a, half + place % 16),
                _ => (Register::ZERO, 0),
            },
            ShuffleOp::BytesUp if within < immediate => (Register::ZERO, 0),
            ShuffleOp::BytesUp => (b, offset - immediate),
            ShuffleOp::Blend => (either(one_bit), offset),
            ShuffleOp::PermuteQuads => (b, (offset & 32) + two_bits * 8),
            ShuffleOp::EvenDwords => (b, offset & !4),
            ShuffleOp::OddDwords => (b, offset | 4),
            ShuffleOp::RepeatBlock => (b, offset & self.rm_size().wrapping_sub(1)),
            ShuffleOp::InsertDword if immediate >> (index % 4) & 1 != 0 => (Register::ZERO, 0),
            ShuffleOp::InsertDword if index != immediate >> 4 & 3 => (a, offset),
            ShuffleOp::InsertDword if b == Register::MEMORY => (b, 0),
            ShuffleOp::InsertDword => (b, (immediate >> 6) * 4),
            ShuffleOp::PermuteHalves => match immediate >> (half / 4 % 8) {
                choice if choice & 8 != 0 => (Register::ZERO, 0),
                choice => (either(choice & 2), choice % 2 * 16 + within),
            },
            ShuffleOp::InsertHalf if half == immediate % 2 * 16 => (b, within),
            ShuffleOp::InsertHalf => (a, offset),
            ShuffleOp::ExtractHalf => (b, immediate % 2 * 16 + within),
            _ => (b, offset),
        }
    }
}
