//! Scalar floating point. An operand with unknown bits stands for the range that they span.

use core::cmp::Ordering;

use super::softfloat::{Format, Real};
use crate::lookahead::core::value::{Value, smear_down};
use crate::lookahead::x86::decode::Encoding;
use crate::lookahead::x86::decode::op::{FloatOp, Op};
use crate::lookahead::x86::flags::{Flag, Flags};
use crate::lookahead::x86::host::{Host, Routine};
use crate::lookahead::x86::machine::{Machine, Step};

/// How two numbers compare, numbered as the bits of [`PREDICATES`] are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Relation {
    Less,
    Equal,
    Greater,
    Unordered,
}

/// Four bits for each of `cmpsd`'s predicates: the relations under which it holds.
const PREDICATES: u64 = 0xf465_0b9a_7ced_8312;

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::x86) fn execute_float(&mut self, host: &mut impl Host) -> Step {
        let Op::Float(op, _) = self.instruction.op else {
            return Ok(());
        };
        if matches!(
            op,
            FloatOp::CompareToFlags | FloatOp::CompareToMask | FloatOp::Lesser | FloatOp::Larger
        ) {
            let ((a, b), format) = (self.float_operands(), self.format());
            let is_tame = format.compares_quietly(a) && format.compares_quietly(b);
            self.check_float(is_tame, (a ^ b).truncate(self.rm_size()).is_known())?;
        }
        let result = match op {
            FloatOp::CompareToFlags => {
                self.flags = flags_of(self.relation());
                self.note_escape(self.flags.get(Flag::Zero));
                return Ok(());
            }
            FloatOp::CompareToMask => self.relation().map_or(Value::UNKNOWN, |relation| {
                let last = if self.instruction.encoding == Encoding::Legacy {
                    7
                } else {
                    15
                };
                let place = (self.instruction.immediate & last) * 4 + relation as u64;
                Value::known((PREDICATES >> place & 1).wrapping_neg())
            }),
            FloatOp::Lesser | FloatOp::Larger => {
                let (a, b) = self.float_operands();
                let first = if op == FloatOp::Lesser {
                    Relation::Less
                } else {
                    Relation::Greater
                };
                let picked = self
                    .relation()
                    .map(|relation| if relation == first { a } else { b });
                picked
                    .filter(|&value| self.format().is_ordinary(value))
                    .unwrap_or(Value::UNKNOWN)
            }
            _ => self.float_range(host, op)?,
        };
        if op == FloatOp::ToInteger {
            self.note_escape(result);
            self.write(result);
            return Ok(());
        }
        self.write_element(0, result)
    }

    /// The format of the operation. A conversion has that of its result.
    #[inline(always)]
    fn format(&self) -> Format {
        Format::of_size(self.instruction.element_size())
    }

    #[inline(always)]
    fn float_operands(&self) -> (Value, Value) {
        (self.vector_a().lane(0), self.vector_b().lane(0))
    }

    #[inline(always)]
    fn relation(&self) -> Option<Relation> {
        let ((a, b), format) = (self.float_operands(), self.format());
        if format.is_nan(a) || format.is_nan(b) {
            return Some(Relation::Unordered);
        }
        let ((a_low, a_high), (b_low, b_high)) = (format.ranks(a)?, format.ranks(b)?);
        match (a_high.cmp(&b_low), a_low.cmp(&b_high)) {
            (Ordering::Less, _) => Some(Relation::Less),
            (_, Ordering::Greater) => Some(Relation::Greater),
            (Ordering::Equal, Ordering::Equal) => Some(Relation::Equal),
            _ if self.instruction.a == self.instruction.b => Some(Relation::Equal),
            _ => None,
        }
    }

    /// All that an arithmetic operation can yield: what lies between its two extremes.
    #[inline(always)]
    fn float_range(&mut self, host: &mut impl Host, op: FloatOp) -> Step<Value> {
        let usable = match op {
            FloatOp::FromInteger => self.b().truncate(self.rm_size()).is_known(),
            FloatOp::Convert | FloatOp::ToInteger => {
                Format::of_size(self.rm_size()).is_ordinary(self.vector_b().lane(0))
            }
            _ => {
                let (a, b) = self.float_operands();
                self.format().is_ordinary(a) && self.format().is_ordinary(b)
            }
        };
        if !usable {
            self.check_float(false, self.has_known_operands(op))?;
            return Ok(Value::UNKNOWN);
        }
        self.core.spend(3);
        host.call(Routine::FloatBound, self, 0, 0)?;
        host.call(Routine::FloatBound, self, 1, 0)?;
        let both = self.result.lane(0).either(self.result.lane(1));
        // A bound is wholly unknown if it overflows, underflows or divides by zero.
        self.check_float(both.unknown != u64::MAX, self.has_known_operands(op))?;
        Ok(Value {
            bits: both.bits,
            unknown: smear_down(both.unknown),
        })
    }

    #[inline(always)]
    fn has_known_operands(&self, op: FloatOp) -> bool {
        let (a, b) = self.float_operands();
        let operands = match op {
            // No integer makes a conversion raise more than an inexact result.
            FloatOp::FromInteger => return false,
            FloatOp::Convert | FloatOp::ToInteger => b,
            _ => a ^ b,
        };
        operands.truncate(self.rm_size()).is_known()
    }

    /// Computes into lane `extreme` of the result, with `a` at its least magnitude if that is 0
    /// and at its greatest if 1, and `b` at whichever pushes the result the same way.
    #[inline(always)]
    pub(in crate::lookahead::x86) fn compute_bound(&mut self, extreme: u64) -> Step {
        let bound = self.bound(extreme.wrapping_neg()).unwrap_or(Value::UNKNOWN);
        self.result.set_lane(extreme, bound);
        Ok(())
    }

    #[inline(always)]
    fn bound(&self, raised: u64) -> Option<Value> {
        let Op::Float(op, _) = self.instruction.op else {
            return None;
        };
        let (format, source) = (self.format(), Format::of_size(self.rm_size()));
        let (a, mut b) = self.float_operands();
        if op == FloatOp::Minus {
            b.bits ^= format.sign();
        }
        let opposed = (a.bits ^ b.bits) & format.sign() != 0;
        let a = || format.unpack(a.ones() | a.unknown & raised);
        let b = |raised: u64| source.unpack(b.ones() | b.unknown & raised);
        let real = match op {
            FloatOp::Plus | FloatOp::Minus => {
                let sum = a().plus(b(if opposed { !raised } else { raised }));
                if opposed && sum.is_zero() {
                    return Some(format.cancelled(self.rounding()));
                }
                sum
            }
            FloatOp::Times => a().times(b(raised)),
            FloatOp::Over => a().over(b(!raised))?,
            FloatOp::FromInteger => {
                Real::from_integer(self.b().sign_extend(self.rm_size()).bits as i64)
            }
            FloatOp::ToInteger => return b(raised).to_integer(self.size()).map(Value::known),
            _ => b(raised),
        };
        Some(format.round(real, self.rounding()))
    }
}

#[inline(always)]
fn flags_of(relation: Option<Relation>) -> Flags {
    let when = |first: Relation| match relation {
        Some(relation) => {
            Value::known((relation == first || relation == Relation::Unordered).into())
        }
        None => Value::UNKNOWN,
    };
    let flags = Flags::CLEAR.with(Flag::Carry, when(Relation::Less));
    flags
        .with(Flag::Zero, when(Relation::Equal))
        .with(Flag::Parity, when(Relation::Unordered))
}
