//! Scalar floating-point arithmetic.
//!
//! The last bits of an operand are often unknown, since the rounding mode is. Every operation here
//! is monotonic in each operand's magnitude, so the true result lies between two that are computed.

use bytemuck::Zeroable;

use super::system::rounding_mode;
use crate::lookahead::arm64::decode::{FloatOp, Op};
use crate::lookahead::arm64::host::{Host, Routine};
use crate::lookahead::arm64::machine::{Machine, Step};
use crate::lookahead::core::softfloat::{AWAY_FROM_ZERO, Format, NEAREST_AWAY, Real, TOWARD_ZERO};
use crate::lookahead::core::value::{Value, smear_down};

/// The current floating-point instruction's operands and result.
#[derive(Zeroable)]
#[repr(C)]
pub struct FloatWork {
    /// Those that the instruction does not have are zero.
    a: Value,
    b: Value,
    c: Value,
    /// The latest bound of the result, or the flags of a comparison.
    pub bound: Value,
    first_bound: Value,
    /// The mode in which it rounds to a whole number.
    whole_rounding: Value,
    /// The bits after the point in its integer.
    fraction_bits: u64,
    source_size: u64,
    result_size: u64,
    /// 0 if the result is unknown, 1 if the operands are known, and else 2.
    bounds: u64,
    is_signed: bool,
}

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn execute_float(&mut self, host: &mut impl Host) -> Step {
        self.check_float_mode()?;
        host.call(Routine::FloatOperands, self, 0, 0)?;
        self.float.bound = Value::UNKNOWN;
        if self.float.bounds != 0 {
            host.call(Routine::FloatBound, self, 0, 0)?;
        }
        if self.float.bounds == 2 {
            self.float.first_bound = self.float.bound;
            host.call(Routine::FloatBound, self, u64::MAX, 0)?;
            let both = self.float.bound.either(self.float.first_bound);
            self.float.bound.unknown = smear_down(both.unknown);
        }
        let (destination, size, result) = (self.word.d(), self.float.result_size, self.float.bound);
        let sign = Value::known(Format::of_size(size).sign());
        match self.op {
            Op::Float(FloatOp::ToInteger) => self.general.set(destination, size, result),
            Op::Float(FloatOp::NegatedTimes) => {
                self.vectors.set_scalar(destination, size, result ^ sign)
            }
            Op::Float(FloatOp::Distance) => {
                self.vectors.set_scalar(destination, size, result & !sign)
            }
            _ => self.vectors.set_scalar(destination, size, result),
        }
        Ok(())
    }

    #[inline(always)]
    pub(in crate::lookahead::arm64) fn pick_float_operands(
        &mut self,
        host: &mut impl Host,
    ) -> Step {
        let Op::Float(op) = self.op else {
            return Ok(());
        };
        let (word, size, float) = (self.word, self.word.float_size(), &mut self.float);
        let format = Format::of_size(size);
        let operand = |register, negates: u64| {
            self.vectors.low(register).truncate(size) ^ Value::known(format.sign() * negates)
        };
        let zero = Value::ZERO.hidden();
        (float.a, float.b, float.c) = (operand(word.n(), 0), zero, zero);
        (float.source_size, float.result_size) = (size, size);
        (float.whole_rounding, float.fraction_bits) = (Value::known(TOWARD_ZERO), zero.bits);
        float.is_signed = !word.has(29);
        match op {
            FloatOp::Add | FloatOp::Times | FloatOp::NegatedTimes | FloatOp::Over => {
                float.b = operand(word.m(), 0);
            }
            FloatOp::Subtract | FloatOp::Distance => float.b = operand(word.m(), 1),
            FloatOp::Fused => {
                float.b = operand(word.m(), word.field(21, 1) ^ word.field(15, 1));
                float.c = operand(word.a(), word.field(21, 1));
            }
            FloatOp::Convert => float.result_size = 12 - size,
            FloatOp::Round => {
                float.whole_rounding = match word.field(15, 3) {
                    mode @ 0..4 => Value::known(rounding_mode(mode)),
                    4 => Value::known(NEAREST_AWAY),
                    _ => self.rounding,
                }
            }
            FloatOp::FromInteger | FloatOp::ToInteger => {
                float.is_signed = !word.has(16);
                float.fraction_bits = (64 - word.field(10, 6)) * (1 - word.field(21, 1));
                if op == FloatOp::FromInteger {
                    (float.a, float.source_size) = (self.general.get(word.n()), word.size());
                } else {
                    float.result_size = word.size();
                    float.whole_rounding.bits = match word.has(18) {
                        true => NEAREST_AWAY,
                        false => rounding_mode(word.field(19, 2)),
                    };
                }
            }
            FloatOp::Root | FloatOp::FromLane | FloatOp::ToLane => {}
        }
        if matches!(op, FloatOp::FromInteger | FloatOp::FromLane) {
            float.a = float.a.extend(float.source_size, float.is_signed);
            float.bounds = float.a.is_known().into();
            return Ok(());
        }
        host.call(Routine::CountBounds, self, 0, 0)
    }

    #[inline(always)]
    pub(in crate::lookahead::arm64) fn count_bounds(&mut self) -> Step {
        let FloatWork {
            a,
            b,
            c,
            whole_rounding,
            source_size,
            ..
        } = self.float;
        let format = Format::of_size(source_size);
        let doubt = a.unknown | b.unknown | c.unknown | whole_rounding.unknown;
        let is_ordinary = format.is_ordinary(a) && format.is_ordinary(b) && format.is_ordinary(c);
        self.float.bounds = u64::from(is_ordinary) << u64::from(doubt != 0);
        Ok(())
    }

    /// `raised` is 0 for the least magnitude of the first operand, and all ones for its greatest.
    /// The other operands are at whichever end pushes the result the same way.
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn compute_bound(&mut self, raised: u64) -> Step {
        if let Op::Float(op) = self.op {
            self.core.spend(if op == FloatOp::Root { 4 } else { 2 });
            self.float.bound = self.bound(op, raised).unwrap_or(Value::UNKNOWN);
        }
        Ok(())
    }

    #[inline(always)]
    fn bound(&self, op: FloatOp, raised: u64) -> Option<Value> {
        let float = &self.float;
        let (a, b, c) = (&float.a, &float.b, &float.c);
        let source = Format::of_size(float.source_size);
        let format = Format::of_size(float.result_size);
        let at = |value: &Value, raised: u64| source.unpack(value.ones() | value.unknown & raised);
        // All ones if the terms of a sum have opposite signs.
        let opposed = |signs: u64| u64::from(signs & source.sign() != 0).wrapping_neg();
        let mut may_cancel = 0;
        let real = match op {
            FloatOp::Convert => at(a, raised),
            FloatOp::FromInteger | FloatOp::FromLane => {
                let integer = match float.is_signed {
                    true => Real::from_integer(a.bits as i64),
                    false => Real::from_unsigned(a.bits),
                };
                integer.scaled(-(float.fraction_bits as i64))
            }
            FloatOp::Round | FloatOp::ToInteger | FloatOp::ToLane => {
                let mode = match float.whole_rounding {
                    mode if mode.is_known() => mode.bits,
                    _ if raised == 0 => TOWARD_ZERO,
                    _ => AWAY_FROM_ZERO,
                };
                let whole = at(a, raised).scaled(float.fraction_bits as i64).whole(mode);
                if op != FloatOp::Round {
                    return Some(Value::known(
                        whole.saturated(float.result_size, float.is_signed),
                    ));
                }
                whole
            }
            FloatOp::Root => at(a, raised).square_root()?,
            FloatOp::Times | FloatOp::NegatedTimes => at(a, raised).times(at(b, raised)),
            FloatOp::Over => at(a, raised).over(at(b, !raised))?,
            FloatOp::Fused => {
                may_cancel = opposed(a.bits ^ b.bits ^ c.bits);
                at(a, raised).times_plus(at(b, raised), at(c, raised ^ may_cancel))
            }
            FloatOp::Add | FloatOp::Subtract | FloatOp::Distance => {
                may_cancel = opposed(a.bits ^ b.bits);
                at(a, raised).plus(at(b, raised ^ may_cancel))
            }
        };
        if may_cancel != 0 && real.is_zero() {
            return Some(format.cancelled(self.rounding));
        }
        Some(format.round(real, self.rounding))
    }
}
