//! Computes a floating-point result at one end of its operands' ranges. Every operation here is
//! monotonic in each operand's magnitude, so the true result lies between the two ends.

use super::float::FloatWork;
use crate::lookahead::core::softfloat::{AWAY_FROM_ZERO, Format, Real, TOWARD_ZERO};
use crate::lookahead::core::value::{Value, sign_extend, smear_down};
use crate::lookahead::x86::decode::op::{FloatOp, Op};
use crate::lookahead::x86::machine::{Machine, Step};

impl Machine {
    /// `end` is 0 for the least magnitude of the first operand, and 1 for its greatest. The other
    /// operands are at whichever end pushes the result the same way.
    #[inline(always)]
    pub(super) fn compute_bound(&mut self, index: u64, end: u64) -> Step {
        let (Op::Float(op, _) | Op::Floats(op, _)) = self.instruction.op else {
            return Ok(());
        };
        self.core.spend(if op == FloatOp::Root { 4 } else { 1 });
        let bound = self.bound(op, end.wrapping_neg()).unwrap_or(Value::UNKNOWN);
        if end == 0 {
            self.float.first_bound = bound;
        }
        if end + 1 < self.float.bounds {
            return Ok(());
        }
        let both = bound.either(self.float.first_bound);
        self.put_float(
            index,
            Value {
                bits: both.bits,
                unknown: smear_down(both.unknown),
            },
        );
        // A bound is wholly unknown if it overflows, underflows or divides by zero.
        let is_tame = bound.unknown != u64::MAX && self.float.first_bound.unknown != u64::MAX;
        self.check_float(
            is_tame,
            (self.float.a ^ self.float.b ^ self.float.c).is_known(),
        )
    }

    /// The mode in which `op` rounds to a whole number.
    #[inline(always)]
    pub(super) fn whole_rounding(&self, op: FloatOp) -> Value {
        const FOLLOWS_MXCSR: u64 = 4;
        match op {
            FloatOp::Truncate => Value::known(TOWARD_ZERO),
            FloatOp::Round if self.instruction.immediate & FOLLOWS_MXCSR == 0 => {
                Value::known(self.instruction.immediate & 3)
            }
            _ => self.rounding(),
        }
    }

    /// `raised` is all ones or all zeros.
    #[inline(always)]
    fn bound(&self, op: FloatOp, raised: u64) -> Option<Value> {
        let FloatWork {
            a,
            b,
            c,
            source_size,
            result_size,
            ..
        } = &self.float;
        let (source, format) = (Format::of_size(*source_size), Format::of_size(*result_size));
        let at = |value: &Value, raised: u64| source.unpack(value.ones() | value.unknown & raised);
        // All ones if the terms of a sum have opposite signs.
        let opposed = |signs: u64| u64::from(signs & source.sign() != 0).wrapping_neg();
        let mut may_cancel = 0;
        let real = match op {
            FloatOp::Convert => at(b, raised),
            FloatOp::FromInteger => Real::from_integer(sign_extend(b.bits, *source_size) as i64),
            FloatOp::Round | FloatOp::Truncate | FloatOp::ToInteger => {
                let mode = match self.whole_rounding(op) {
                    mode if mode.is_known() => mode.bits,
                    _ if raised == 0 => TOWARD_ZERO,
                    _ => AWAY_FROM_ZERO,
                };
                let whole = at(b, raised).whole(mode);
                if op != FloatOp::Round {
                    return whole.to_integer(*result_size).map(Value::known);
                }
                whole
            }
            FloatOp::Root => at(b, raised).square_root()?,
            FloatOp::Times => at(a, raised).times(at(b, raised)),
            FloatOp::Over => at(a, raised).over(at(b, !raised))?,
            FloatOp::Fused => {
                may_cancel = opposed(a.bits ^ b.bits ^ c.bits);
                at(a, raised).times_plus(at(b, raised), at(c, raised ^ may_cancel))
            }
            _ => {
                may_cancel = opposed(a.bits ^ b.bits);
                at(a, raised).plus(at(b, raised ^ may_cancel))
            }
        };
        if may_cancel != 0 && real.is_zero() {
            return Some(format.cancelled(self.rounding()));
        }
        Some(format.round(real, self.rounding()))
    }
}
