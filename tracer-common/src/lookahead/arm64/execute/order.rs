//! Floating-point comparisons, minima and maxima.

use crate::lookahead::arm64::decode::{Op, OrderOp};
use crate::lookahead::arm64::flags::Flags;
use crate::lookahead::arm64::host::{Host, Routine};
use crate::lookahead::arm64::machine::{Machine, Step};
use crate::lookahead::core::softfloat::Format;
use crate::lookahead::core::value::Value;

// The flags after a comparison.
const LESS: Value = Value::known(0b1000);
const EQUAL: Value = Value::known(0b0110);
const GREATER: Value = Value::known(0b0010);
const UNORDERED: Value = Value::known(0b0011);
const ANY: Value = LESS.either(EQUAL).either(GREATER).either(UNORDERED);

#[inline(always)]
fn compare(format: Format, a: Value, b: Value) -> Value {
    if format.is_nan(a) || format.is_nan(b) {
        return UNORDERED;
    }
    let (Some((a_least, a_most)), Some((b_least, b_most))) = (format.ranks(a), format.ranks(b))
    else {
        return ANY;
    };
    match (a_least < b_most, a_most > b_least) {
        (false, false) => EQUAL,
        _ if a_most < b_least => LESS,
        _ if a_least > b_most => GREATER,
        (false, true) => GREATER.either(EQUAL),
        (true, false) => LESS.either(EQUAL),
        (true, true) => LESS.either(EQUAL).either(GREATER),
    }
}

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn execute_order(&mut self, host: &mut impl Host) -> Step {
        let Op::Order(op) = self.op else {
            return Ok(());
        };
        self.check_float_mode()?;
        let (word, size) = (self.word, self.word.float_size());
        let (format, a) = (Format::of_size(size), self.vectors.low(word.n()));
        let b = match op {
            OrderOp::CompareWithZero => Value::ZERO,
            _ => self.vectors.low(word.m()),
        };
        // The flags pass through the machine, so that the verifier can merge the paths that led here.
        self.float.bound = compare(format, a, b);
        host.call(Routine::UseOrder, self, 0, 0)
    }

    /// Finishes a comparison, whose flags are in `float.bound`.
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn use_order(&mut self) -> Step {
        let (word, flags) = (self.word, self.float.bound);
        match self.op {
            Op::Order(OrderOp::CompareIf) => self.set_flags_if(Flags(flags)),
            Op::Order(op @ (OrderOp::Max | OrderOp::Min)) => {
                let (a, b) = (self.vectors.low(word.n()), self.vectors.low(word.m()));
                let format = Format::of_size(word.float_size());
                // The thread's mode may flush a subnormal, and a NaN may change.
                let result = if format.compares_quietly(a) && format.compares_quietly(b) {
                    let (is_less, is_equal) = (flags.bit(3), flags.bit(2));
                    let wants_less = Value::known((op == OrderOp::Min).into());
                    // Equal operands may be zeros of both signs.
                    is_equal.select(a.either(b), (is_less ^ wants_less).select(b, a))
                } else {
                    Value::UNKNOWN
                };
                self.vectors.set_scalar(word.d(), word.float_size(), result);
            }
            _ => self.flags = Flags(flags),
        }
        Ok(())
    }
}
