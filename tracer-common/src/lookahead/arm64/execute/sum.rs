//! Additions, subtractions and comparisons.

use crate::lookahead::arm64::decode::{Op, SumOp};
use crate::lookahead::arm64::flags::Flags;
use crate::lookahead::arm64::machine::{Machine, Step};
use crate::lookahead::core::value::{Value, opaque};

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn execute_sum(&mut self) -> Step {
        let Op::Sum(op) = self.op else {
            return Ok(());
        };
        let (word, subtracts) = (self.word, opaque(self.word.field(30, 1)));
        let knows_sp = matches!(op, SumOp::Immediate | SumOp::Extended);
        let b = match op {
            SumOp::Immediate => Value::known(word.field(10, 12) << (12 * word.field(22, 1))),
            SumOp::Shifted => self.shifted_operand(),
            SumOp::Extended => self.extended_operand(word.field(10, 3)),
            SumOp::CompareIf if word.has(11) => Value::known(word.field(16, 5)),
            SumOp::CompareIf | SumOp::WithCarry => self.general.get(word.m()),
        };
        let b = b ^ Value::known(subtracts.wrapping_neg());
        let a = match knows_sp {
            true => self.general.get_or_sp(word.n()),
            false => self.general.get(word.n()),
        };
        let carry = match op {
            SumOp::WithCarry => self.flags.carry(),
            _ => Value::known(subtracts),
        };
        if !word.has(29) {
            match knows_sp {
                true => self.general.set_or_sp(word.d(), word.size(), a + b + carry),
                false => self.general.set(word.d(), word.size(), a + b + carry),
            }
            return Ok(());
        }
        let flags = Flags::of_sum(a, b, carry, word.size());
        if op == SumOp::CompareIf {
            self.set_flags_if(flags);
        } else {
            let sum = a + b + carry;
            (self.flags, self.core.loops.difference) = (flags, sum.bits as i32);
            self.general.set(word.d(), word.size(), sum);
        }
        Ok(())
    }

    /// Takes `flags` if the instruction's condition holds, and else the flags that it names.
    #[inline(always)]
    pub(super) fn set_flags_if(&mut self, flags: Flags) {
        let holds = self.flags.satisfy(self.word.field(12, 4));
        self.flags = Flags(holds.select(flags.0, Value::known(self.word.field(0, 4))));
    }

    /// The second source, extended as the instruction says and shifted left by `shift`.
    #[inline(always)]
    pub(super) fn extended_operand(&self, shift: u64) -> Value {
        let (value, size) = (self.general.get(self.word.m()), 1 << self.word.field(13, 2));
        value.extend(size, self.word.has(15)).shift_left(shift)
    }
}
