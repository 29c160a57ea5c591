//! Floating point, one element at a time. An operand with unknown bits stands for the range that
//! they span, so its result is computed at both ends of that range.

use core::cmp::Ordering;

use bytemuck::Zeroable;

use crate::lookahead::core::softfloat::Format;
use crate::lookahead::core::value::{Value, forget_what_was_read};
use crate::lookahead::x86::decode::Encoding;
use crate::lookahead::x86::decode::op::{FloatOp, Op};
use crate::lookahead::x86::flags::{Flag, Flags};
use crate::lookahead::x86::host::{Host, Routine};
use crate::lookahead::x86::machine::{Machine, Step};
use crate::lookahead::x86::registers::{Register, Vector};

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

/// The element that is being computed.
#[derive(Zeroable)]
#[repr(C)]
pub struct FloatWork {
    /// The operands. Only a fused operation has a third, which it adds.
    pub a: Value,
    pub b: Value,
    pub c: Value,
    /// The result at the first end of the operands' ranges.
    pub first_bound: Value,
    /// The sizes in bytes of an element of `b`, and of the result.
    pub source_size: u64,
    pub result_size: u64,
    /// How many bounds have to be computed: none if the result is there already, or one if the
    /// operands are known.
    pub bounds: u64,
    /// Which of those bounds comes next.
    next_end: u64,
}

impl Machine {
    #[inline(always)]
    pub(super) fn execute_float(&mut self, host: &mut impl Host) -> Step {
        let (Op::Float(op, _) | Op::Floats(op, _)) = self.instruction.op else {
            return Ok(());
        };
        let count = self.set_up_float(op);
        if self.instruction.evex.rounds() || !self.can_afford(count) {
            self.result.forget();
            self.check_skipped_float()?;
        } else {
            self.float.next_end = 0;
            self.compute_parts(host, Routine::Float, count)?;
        }
        forget_what_was_read();
        let (Op::Float(op, _) | Op::Floats(op, _)) = self.instruction.op else {
            return Ok(());
        };
        match op {
            FloatOp::CompareToFlags
            | FloatOp::CompareToMask
            | FloatOp::Truncate
            | FloatOp::ToInteger => host.call(Routine::FloatResult, self, count, 0),
            _ => self.finish_result(),
        }
    }

    /// Computes the last element that is left, at one end of its operands' ranges. No element takes
    /// more than two calls.
    #[inline(always)]
    pub(in crate::lookahead::x86) fn compute_float(&mut self) -> Step {
        if self.float.next_end == 0 {
            self.pick_float_operands(self.parts_left.wrapping_sub(1))?;
        }
        forget_what_was_read();
        let (index, end) = (self.parts_left.wrapping_sub(1), self.float.next_end);
        let is_last = u64::from(end + 1 >= self.float.bounds);
        (self.parts_left, self.float.next_end) =
            (self.parts_left.wrapping_sub(is_last), 1 - is_last);
        match self.float.bounds {
            0 => Ok(()),
            _ => self.compute_bound(index, end),
        }
    }

    /// Sets the sizes, and the parts of the result that are not computed. Returns how many are.
    #[inline(always)]
    fn set_up_float(&mut self, op: FloatOp) -> u64 {
        let size = self.instruction.element_size();
        let is_packed = matches!(self.instruction.op, Op::Floats(..));
        (self.float.source_size, self.float.result_size) = match op {
            FloatOp::Convert => (12 - size, size),
            FloatOp::FromInteger if is_packed => (4, size),
            FloatOp::FromInteger => (self.rm_size(), size),
            FloatOp::Truncate | FloatOp::ToInteger if is_packed => (size, 4),
            FloatOp::Truncate | FloatOp::ToInteger => (size, self.size()),
            _ => (size, size),
        };
        let rest = match op {
            _ if is_packed => Register::ZERO,
            FloatOp::Fused => self.instruction.destination,
            _ => self.instruction.a,
        };
        let [first, second, upper @ ..] = &mut self.result.0;
        (*first, *second) = (self.vectors[rest].lane(0), self.vectors[rest].lane(1));
        if !is_packed {
            return 1;
        }
        Vector::clear(upper);
        self.rm_size()
            .checked_div(self.float.source_size)
            .unwrap_or(0)
    }

    /// Hands the result of a comparison or a conversion to wherever it goes.
    #[inline(always)]
    pub(in crate::lookahead::x86) fn deliver_float(&mut self, count: u64) -> Step {
        let first = self.result.lane(0).truncate(self.float.result_size);
        match self.instruction.op {
            Op::Float(FloatOp::CompareToFlags, _) => {
                self.note_escape(first);
                self.flags = Flags::CLEAR
                    .with(Flag::Carry, first.bit(0))
                    .with(Flag::Zero, first.bit(1))
                    .with(Flag::Parity, first.bit(2));
            }
            Op::Float(FloatOp::Truncate | FloatOp::ToInteger, _) => {
                self.note_escape(first);
                self.write(first);
            }
            Op::Float(FloatOp::CompareToMask, _) | Op::Floats(FloatOp::CompareToMask, _)
                if self.instruction.encoding == Encoding::Evex =>
            {
                let signs = self.elements().signs_of(&self.result, self.rm_size());
                let mut signs = signs & Value::known(!(u64::MAX << (count % 64)));
                if self.instruction.evex.rounds() {
                    signs = Value::UNKNOWN;
                }
                self.note_escape(signs);
                self.write(signs & self.write_mask());
            }
            _ => return self.finish_result(),
        }
        Ok(())
    }

    /// Picks the operands of element `index`, and finishes it if that takes no arithmetic.
    #[inline(always)]
    fn pick_float_operands(&mut self, index: u64) -> Step {
        let (Op::Float(op, _) | Op::Floats(op, _)) = self.instruction.op else {
            return Ok(());
        };
        self.gather_operands(op, index);
        self.float.bounds = 0;
        let FloatWork { a, b, c, .. } = self.float;
        let (format, is_known) = (
            Format::of_size(self.float.source_size),
            (a ^ b ^ c).is_known(),
        );
        if op >= FloatOp::Lesser {
            let is_tame = format.compares_quietly(a) && format.compares_quietly(b);
            self.put_float(index, self.compare(op, is_tame));
            return self.check_float(is_tame, is_known);
        }
        let is_usable = match op {
            FloatOp::FromInteger => is_known,
            _ => format.is_ordinary(a) && format.is_ordinary(b) && format.is_ordinary(c),
        };
        if !is_usable {
            self.put_float(index, Value::UNKNOWN);
            return self.check_float(false, is_known);
        }
        let follows_mode = matches!(op, FloatOp::Round | FloatOp::ToInteger);
        self.float.bounds =
            2 - u64::from(is_known && (!follows_mode || self.whole_rounding(op).is_known()));
        Ok(())
    }

    /// Subtractions become additions of the negative here.
    #[inline(always)]
    fn gather_operands(&mut self, op: FloatOp, index: u64) {
        let (instruction, size) = (&self.instruction, self.float.source_size);
        let element =
            |register, index: u64| self.vectors[register].element(index.wrapping_mul(size), size);
        let negate_if = |value: Value, condition: u64| {
            value ^ Value::known((condition & 1) * Format::of_size(size).sign())
        };
        let (a, b) = (element(instruction.a, index), element(instruction.b, index));
        let (a, b, c) = match op {
            FloatOp::Minus => (a, negate_if(b, 1), Value::ZERO),
            FloatOp::MinusPlus => (a, negate_if(b, !index), Value::ZERO),
            FloatOp::PairPlus | FloatOp::PairMinus => {
                // Each half of 16 bytes gets the sums of `a`'s pairs, and then of `b`'s.
                let pairs = 3 - size / 4;
                let source = if index & pairs == 0 {
                    instruction.a
                } else {
                    instruction.b
                };
                let first =
                    index & (2 * pairs).wrapping_neg() | (index & pairs.wrapping_sub(1)) << 1;
                let second = negate_if(
                    element(source, first + 1),
                    u64::from(op == FloatOp::PairMinus),
                );
                (element(source, first), second, Value::ZERO)
            }
            FloatOp::Fused => {
                let (opcode, old) = (
                    u64::from(instruction.opcode),
                    element(instruction.destination, index),
                );
                let (first, second, term) = match opcode >> 4 {
                    0x9 => (old, b, a),
                    0xa => (a, old, b),
                    _ => (a, b, old),
                };
                // The opcodes that end in 6 and 7 subtract in every other element.
                let subtracts = if opcode & 8 == 0 {
                    !(opcode ^ index)
                } else {
                    opcode >> 1
                };
                (
                    negate_if(first, opcode >> 3 & opcode >> 2),
                    second,
                    negate_if(term, subtracts),
                )
            }
            FloatOp::FromInteger if matches!(instruction.op, Op::Float(..)) => {
                (Value::ZERO, self.b().truncate(size), Value::ZERO)
            }
            _ if op < FloatOp::Plus => (Value::ZERO, b, Value::ZERO),
            _ => (a, b, Value::ZERO),
        };
        (self.float.a, self.float.b, self.float.c) = (a, b, c);
    }

    #[inline(always)]
    pub(super) fn put_float(&mut self, index: u64, value: Value) {
        let size = self.float.result_size;
        self.result
            .set_element(index.wrapping_mul(size), size, value);
    }

    #[inline(always)]
    fn compare(&self, op: FloatOp, is_tame: bool) -> Value {
        let (a, b, relation) = (self.float.a, self.float.b, self.relation());
        let Some(relation) = relation else {
            return match op {
                FloatOp::Lesser | FloatOp::Larger if is_tame => a.either(b),
                _ => Value::UNKNOWN,
            };
        };
        match op {
            // Carry, zero and parity, from the lowest bit.
            FloatOp::CompareToFlags => Value::known(0x7021 >> (relation as u64 * 4) & 7),
            FloatOp::CompareToMask => {
                let last = if self.instruction.encoding == Encoding::Legacy {
                    7
                } else {
                    15
                };
                let place = (self.instruction.immediate & last) * 4 + relation as u64;
                Value::known((PREDICATES >> place & 1).wrapping_neg())
            }
            // The thread's mode may take a subnormal for zero.
            _ if !is_tame => Value::UNKNOWN,
            FloatOp::Lesser if relation == Relation::Less => a,
            FloatOp::Larger if relation == Relation::Greater => a,
            _ => b,
        }
    }

    #[inline(always)]
    fn relation(&self) -> Option<Relation> {
        let (a, b, format) = (
            self.float.a,
            self.float.b,
            Format::of_size(self.float.source_size),
        );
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
}
