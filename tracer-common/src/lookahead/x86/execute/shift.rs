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
        let count = self.b() & Value::known(if size == 8 { 63 } else { 31 });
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
            self.shift(op, value, count.bits)
        };
        if self.instruction.encoding == Encoding::Legacy {
            self.flags = flags;
        }
        Ok(())
    }

    /// Shifts by a `count` that is not zero, and returns the flags that result.
    #[inline(always)]
    fn shift(&mut self, op: ShiftOp, value: Value, count: u64) -> Flags {
        let size = self.size();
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
                let fill = self.a().truncate(size).shift_right(rest);
                (value.shift_left(count) ^ fill, value.bit(rest))
            }
            ShiftOp::DoubleRight => (
                value.shift_right(count) ^ self.a().shift_left(rest),
                value.bit(count - 1),
            ),
        };
        self.write(result);
        let flags = match op {
            ShiftOp::RotateLeft | ShiftOp::RotateRight => self.flags.with(Flag::Carry, carry),
            _ if count >= width => Flags::of_result(result, size).without(Flag::Carry),
            _ => Flags::of_result(result, size).with(Flag::Carry, carry),
        };
        let overflow = if count == 1 {
            (value ^ result).sign(size)
        } else {
            Value::UNKNOWN
        };
        flags.with(Flag::Overflow, overflow)
    }
}

#[inline(always)]
fn rotate_left(value: Value, count: u64, width: u64) -> Value {
    let places = width.wrapping_sub(1) & 63;
    value.rearrange(|bits| bits << (count & places) | bits >> (count.wrapping_neg() & places))
}
