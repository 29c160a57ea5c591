//! Shifts and rotations.

use crate::lookahead::core::value::Value;
use crate::lookahead::x86::decode::Encoding;
use crate::lookahead::x86::decode::op::{Op, ShiftOp};
use crate::lookahead::x86::flags::{Flag, Flags};
use crate::lookahead::x86::machine::{Machine, Step};

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::x86) fn execute_shift(&mut self) -> Step {
        let Op::Shift(op) = self.instruction.op else {
            return Ok(());
        };
        let size = self.size();
        let count = self.b() & Value::known(count_mask(size));
        let double = matches!(op, ShiftOp::DoubleLeft | ShiftOp::DoubleRight);
        let source = if double {
            self.instruction.destination
        } else {
            self.instruction.a
        };
        let value = self.registers.read(source).truncate(size);
        let flags = if !count.is_known() || double && count.bits > size * 8 {
            self.write(Value::UNKNOWN);
            Flags::UNKNOWN
        } else if count.bits == 0 {
            self.write(value);
            self.flags
        } else {
            let shift = Shift {
                op,
                value,
                fill: self.a(),
                count: count.bits,
                size,
            };
            let (result, flags) = shift.apply(self.flags);
            self.write(result);
            flags
        };
        if self.instruction.encoding == Encoding::Legacy {
            self.flags = flags;
        }
        Ok(())
    }
}

/// The bits of a count that the CPU uses.
#[inline(always)]
pub fn count_mask(size: u64) -> u64 {
    31 | size << 2 & 32
}

/// A shift or rotation by a count that is known, and is not zero.
#[derive(Clone, Copy)]
pub struct Shift {
    pub op: ShiftOp,
    pub value: Value,
    /// What a double shift takes its new bits from.
    pub fill: Value,
    pub count: u64,
    pub size: u64,
}

impl Shift {
    /// Returns the result, and what becomes of `flags`.
    #[inline(always)]
    pub fn apply(self, flags: Flags) -> (Value, Flags) {
        let Self {
            op,
            value,
            fill,
            count,
            size,
        } = self;
        let width = size * 8;
        let rest = width.wrapping_sub(count);
        let (result, carry) = match op {
            ShiftOp::Left => (value.shift_left(count), value.bit(rest)),
            ShiftOp::Right => (value.shift_right(count), value.bit(count - 1)),
            ShiftOp::RightSigned => {
                let value = value.sign_extend(size);
                (
                    value.rearrange(|bits| (bits as i64 >> count) as u64),
                    value.bit(count - 1),
                )
            }
            ShiftOp::RotateLeft => {
                let result = rotate_left(value, count, width);
                (result, result.bit(0))
            }
            ShiftOp::RotateRight => {
                let result = rotate_left(value, rest, width);
                (result, result.sign(size))
            }
            ShiftOp::DoubleLeft => {
                let fill = fill.truncate(size).shift_right(rest);
                (value.shift_left(count) ^ fill, value.bit(rest))
            }
            ShiftOp::DoubleRight => (
                value.shift_right(count) ^ fill.shift_left(rest),
                value.bit(count - 1),
            ),
        };
        let flags = match op {
            ShiftOp::RotateLeft | ShiftOp::RotateRight => flags.with(Flag::Carry, carry),
            _ if count >= width => Flags::of_result(result, size).without(Flag::Carry),
            _ => Flags::of_result(result, size).with(Flag::Carry, carry),
        };
        let overflow = if count == 1 {
            (value ^ result).sign(size)
        } else {
            Value::UNKNOWN
        };
        (result, flags.with(Flag::Overflow, overflow))
    }
}

#[inline(always)]
fn rotate_left(value: Value, count: u64, width: u64) -> Value {
    let places = width.wrapping_sub(1) & 63;
    value.rearrange(|bits| bits << (count & places) | bits >> (count.wrapping_neg() & places))
}
