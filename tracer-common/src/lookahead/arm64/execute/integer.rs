//! Moves, choices, logic and shifts on general registers.

use crate::lookahead::arm64::decode::{IntegerOp, Op};
use crate::lookahead::arm64::flags::Flags;
use crate::lookahead::arm64::machine::{Machine, Step};
use crate::lookahead::arm64::word::Word;
use crate::lookahead::core::stop::StopReason;
use crate::lookahead::core::value::{Value, low_bits, smear_down};

/// The `size` bytes that start `count` bits into `low` and go on in `high`.
#[inline(always)]
fn extract(low: Value, high: Value, count: u64, size: u64) -> Value {
    let from_high = high
        .shift_left(1)
        .shift_left((size * 8 - 1).wrapping_sub(count));
    low.truncate(size).shift_right(count) ^ from_high
}

/// `kind` is that of lsl, lsr, asr or ror. Bits above `size` bytes mean nothing in the result.
#[inline(always)]
fn shift(value: Value, kind: u64, count: u64, size: u64) -> Value {
    match kind {
        0 => value.shift_left(count),
        1 => value.truncate(size).shift_right(count),
        2 => value.sign_extend(size).shift_right_signed(count),
        _ => extract(value, value, count, size),
    }
}

/// A run of ones, rotated within an element that repeats. `None` if the encoding is reserved.
#[inline(always)]
fn repeated_pattern(word: Word) -> Option<u64> {
    // The element's number of bits, less one.
    let last = smear_down(word.field(22, 1) << 6 | !word.field(10, 6) & 63) >> 1;
    let (ones, rotation) = (word.field(10, 6) & last, word.field(16, 6) & last);
    let (run, element) = (u64::MAX >> (63 - ones), u64::MAX >> (63 - last));
    let rotated = (run >> rotation | run << (rotation.wrapping_neg() & last)) & element;
    (ones != last).then_some(rotated.wrapping_mul(u64::MAX.checked_div(element)?))
}

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn execute_integer(&mut self) -> Step {
        let Op::Integer(op) = self.op else {
            return Ok(());
        };
        let (word, size) = (self.word, self.word.size());
        let result = match op {
            IntegerOp::Address => {
                let distance = word.signed(5, 19) << 2 | word.field(29, 2);
                let page_bits = 12 * word.field(31, 1);
                let address = (self.core.ip >> page_bits).wrapping_add(distance) << page_bits;
                self.general.set(word.d(), 8, Value::known(address));
                return Ok(());
            }
            IntegerOp::MoveWide => self.move_wide(),
            IntegerOp::LogicImmediate => {
                let Some(pattern) = repeated_pattern(word) else {
                    return self.stop(StopReason::UnknownInstruction);
                };
                let result = self.logic(Value::known(pattern));
                let sets_flags = word.field(29, 2) == 3;
                if !sets_flags {
                    self.general.set_or_sp(word.d(), size, result);
                    return Ok(());
                }
                result
            }
            IntegerOp::LogicShifted => {
                self.logic(self.shifted_operand() ^ Value::known(word.signed(21, 1)))
            }
            IntegerOp::Bitfield => self.bitfield(),
            IntegerOp::Extract => {
                let (low, high) = (self.general.get(word.m()), self.general.get(word.n()));
                extract(low, high, word.field(10, 6), size)
            }
            IntegerOp::Select => {
                let other = self.general.get(word.m()) ^ Value::known(word.signed(30, 1));
                let other = if word.has(10) { other.offset(1) } else { other };
                let holds = self.flags.satisfy(word.field(12, 4));
                holds.select(self.general.get(word.n()), other)
            }
            IntegerOp::ShiftBy => {
                let count = self.general.get(word.m()) & Value::known(size * 8 - 1);
                match count.is_known() {
                    true => shift(
                        self.general.get(word.n()),
                        word.field(10, 2),
                        count.bits,
                        size,
                    ),
                    false => Value::UNKNOWN,
                }
            }
        };
        self.general.set(word.d(), size, result);
        Ok(())
    }

    /// The second source, shifted as the instruction says.
    #[inline(always)]
    pub(super) fn shifted_operand(&self) -> Value {
        let (word, value) = (self.word, self.general.get(self.word.m()));
        shift(value, word.field(22, 2), word.field(10, 6), word.size())
    }

    #[inline(always)]
    fn move_wide(&self) -> Value {
        let place = self.word.field(21, 2) * 16;
        let part = Value::known(self.word.field(5, 16) << place);
        match self.word.field(29, 2) {
            0 => !part,
            2 => part,
            _ => self.general.get(self.word.d()).merge(0xffff << place, part),
        }
    }

    /// and, orr, eor or ands of the first source and `b`.
    #[inline(always)]
    fn logic(&mut self, b: Value) -> Value {
        let a = self.general.get(self.word.n());
        match self.word.field(29, 2) {
            0 => a & b,
            1 => a | b,
            2 => a ^ b,
            _ => {
                self.flags = Flags::of_logic(a & b, self.word.size());
                a & b
            }
        }
    }

    /// sbfm, bfm or ubfm. Each moves a field down to bit 0, or up from there.
    #[inline(always)]
    fn bitfield(&self) -> Value {
        let word = self.word;
        let (rotation, top) = (word.field(16, 6), word.field(10, 6));
        let (from, to) = match top >= rotation {
            true => (rotation, 0),
            false => (0, (word.size() * 8).wrapping_sub(rotation)),
        };
        let at_top = self.general.get(word.n()).shift_left(63 - top);
        let down = 63 - top + from;
        match word.field(29, 2) {
            0 => at_top.shift_right_signed(down).shift_left(to),
            1 => {
                let mask = low_bits(top - from + 1) << (to % 64);
                let field = at_top.shift_right(down).shift_left(to);
                self.general.get(word.d()).merge(mask, field)
            }
            _ => at_top.shift_right(down).shift_left(to),
        }
    }
}
