//! Computes one element of a vector instruction.

use super::bits::leading_zeros;
use super::product::{minus, times};
use super::vector::Elements;
use crate::lookahead::arm64::decode::{LaneOp, Op};
use crate::lookahead::arm64::machine::{Machine, Step};
use crate::lookahead::core::aes;
use crate::lookahead::core::value::{Value, low_bytes, opaque, sign_extend};

/// One if the two are equal.
#[inline(always)]
pub(super) fn is_equal(a: Value, b: Value) -> Value {
    (a ^ b).is_zero()
}

/// One if `a` is greater than `b`.
#[inline(always)]
pub(super) fn greater(a: Value, b: Value, is_signed: bool) -> Value {
    let bias = opaque(is_signed.into()) << 63;
    Value::unless(
        a.unknown | b.unknown,
        (a.bits ^ bias > b.bits ^ bias).into(),
    )
    .bit(0)
}

/// A truth value in every bit.
#[inline(always)]
fn mask(truth: Value) -> Value {
    truth.rearrange(|bits| (bits & 1).wrapping_neg())
}

/// Picks each bit by that of `choice`.
#[inline(always)]
fn blend(choice: Value, if_set: Value, if_clear: Value) -> Value {
    choice & if_set | !choice & if_clear
}

/// `count` may be as large as the value is wide, or larger.
#[inline(always)]
fn shift_right(value: Value, count: u64, is_signed: bool) -> Value {
    match count {
        _ if is_signed => value.shift_right_signed(count.min(63)),
        64.. => Value::ZERO,
        _ => value.shift_right(count),
    }
}

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn compute_lane(&mut self, lane: u64) -> Step {
        let Op::Vector(_, op) = self.op else {
            return Ok(());
        };
        let source = self.source_lane(op, lane);
        let (a, b) = (
            self.pick(&self.lanes.a, source),
            self.pick(&self.lanes.b, source),
        );
        let (place, size) = (self.lanes.result.place(lane), self.lanes.result.size);
        let (old, is_signed) = (|| self.vectors.element(place, size), self.lanes.is_signed);
        let result = match op {
            LaneOp::Alternate if lane % 2 == 1 => b,
            LaneOp::First | LaneOp::Alternate | LaneOp::Reverse => a,
            LaneOp::LookUp => self.look_up(b, old()),
            LaneOp::And => a & b,
            LaneOp::AndNot => a & !b,
            LaneOp::Or => a | b,
            LaneOp::OrNot => a | !b,
            // Go clears a register by XORing it with itself.
            LaneOp::Xor if self.word.n() == self.word.m() => Value::ZERO,
            LaneOp::Xor => a ^ b,
            LaneOp::Not => !a,
            LaneOp::SelectByOld => blend(old(), a, b),
            LaneOp::InsertIfSet => blend(b, a, old()),
            LaneOp::InsertIfClear => blend(b, old(), a),
            LaneOp::Add => a + b,
            LaneOp::Subtract => minus(a, b),
            LaneOp::AddHigh => (a + b).shift_right(size.wrapping_mul(8)),
            LaneOp::AddToOld => old() + a + b,
            LaneOp::Multiply => times(a, b),
            LaneOp::MultiplyAdd => old() + times(a, b),
            LaneOp::MultiplySubtract => minus(old(), times(a, b)),
            LaneOp::Negate => minus(Value::ZERO, a),
            LaneOp::Absolute | LaneOp::Distance => {
                greater(a, b, is_signed).select(minus(a, b), minus(b, a))
            }
            LaneOp::SubtractToZero => greater(a, b, false).select(minus(a, b), Value::ZERO),
            LaneOp::Equal => mask(is_equal(a, b)),
            LaneOp::Test => !mask((a & b).is_zero()),
            LaneOp::Greater => mask(greater(a, b, is_signed)),
            LaneOp::AtLeast => !mask(greater(b, a, is_signed)),
            LaneOp::Less => mask(greater(b, a, is_signed)),
            LaneOp::AtMost => !mask(greater(a, b, is_signed)),
            LaneOp::Max => greater(a, b, is_signed).select(a, b),
            LaneOp::Min => greater(a, b, is_signed).select(b, a),
            LaneOp::CountOnes => Value::unless(a.unknown, (a.bits & 0xff).count_ones().into()),
            LaneOp::LeadingZeros => leading_zeros(a, size),
            LaneOp::ShiftLeft => a.shift_left(b.bits),
            LaneOp::ShiftRight => shift_right(a, b.bits, is_signed),
            LaneOp::ShiftRightAdd => old() + shift_right(a, b.bits, is_signed),
            LaneOp::InsertLeft => old().merge(u64::MAX << (b.bits % 64), a.shift_left(b.bits)),
            LaneOp::InsertRight => {
                let inserted = shift_right(Value::known(low_bytes(size)), b.bits, false);
                old().merge(inserted.bits, a.shift_right(b.bits))
            }
            LaneOp::ShiftBy => match sign_extend(b.bits, 1) as i64 {
                _ if !b.truncate(1).is_known() => Value::UNKNOWN,
                64.. => Value::ZERO,
                count @ 0.. => a.shift_left(count as u64),
                count => shift_right(a, count.unsigned_abs(), is_signed),
            },
            LaneOp::Substitute => Value::unless(
                a.unknown,
                aes::substitute(a.bits & 0xff, self.word.field(12, 1)),
            ),
            LaneOp::MixColumn => {
                let column = a.truncate(4);
                let mixed = match self.word.has(12) {
                    true => aes::unmix(column.bits),
                    false => aes::mix(column.bits),
                };
                Value::unless(column.unknown, mixed)
            }
        };
        self.vectors.set_element(place, size, result);
        Ok(())
    }

    /// The lane of the sources that a lane of the result comes from.
    #[inline(always)]
    fn source_lane(&self, op: LaneOp, lane: u64) -> u64 {
        let word = self.word;
        opaque(match op {
            LaneOp::Alternate => lane / 2,
            // rev64, rev32 and rev16 reverse the elements within so many bits.
            LaneOp::Reverse => {
                let last_byte = 7 >> (word.field(12, 1) << 1 | word.field(29, 1));
                lane ^ last_byte >> word.field(22, 2)
            }
            // Row `n` of AES's state moves by `n` columns: left to encrypt, and right to decrypt.
            LaneOp::Substitute => lane.wrapping_mul(5 + 8 * word.field(12, 1)) % 16,
            _ => lane,
        })
    }

    #[inline(always)]
    fn pick(&self, elements: &Elements, lane: u64) -> Value {
        let element = self.vectors.element(elements.place(lane), elements.size);
        element.extend(elements.size, self.lanes.is_signed)
    }

    /// tbl and tbx, whose table is one to four registers.
    #[inline(always)]
    fn look_up(&self, index: Value, old: Value) -> Value {
        let word = self.word;
        if !index.is_known() {
            Value::UNKNOWN
        } else if index.bits / 16 <= word.field(13, 2) {
            let register = word.n().plus(index.bits / 16);
            self.vectors.element(register.start() + index.bits % 16, 1)
        } else if word.has(12) {
            old
        } else {
            Value::ZERO
        }
    }
}
