//! Multiplication and division.

use crate::lookahead::core::stop::StopReason;
use crate::lookahead::core::value::{
    Value, is_nonzero, low_bytes, sign_extend, sign_mask, wide_multiply,
};
use crate::lookahead::x86::decode::op::{Op, ProductOp};
use crate::lookahead::x86::flags::{Flag, Flags};
use crate::lookahead::x86::machine::{Machine, Step};
use crate::lookahead::x86::registers::Register;

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::x86) fn execute_product(&mut self) -> Step {
        let Op::Product(op) = self.instruction.op else {
            return Ok(());
        };
        if matches!(op, ProductOp::Divide | ProductOp::DivideSigned) {
            return self.divide(op == ProductOp::DivideSigned);
        }
        let size = self.size();
        let a = if op == ProductOp::MultiplyToPair {
            self.registers[Register::DX]
        } else {
            self.a()
        };
        let (a, b) = (a.truncate(size), self.b().truncate(size));
        let signed = matches!(op, ProductOp::Multiply | ProductOp::MultiplyWideSigned);
        let doubt = a.unknown | b.unknown;
        let (low, high) = multiply(a.bits, b.bits, size, signed);
        let overflow = Value::unless(doubt, overflows(low, high, size, signed));
        let (low, high) = (Value::carried(doubt, low), Value::unless(doubt, high));
        if op == ProductOp::MultiplyToPair {
            self.registers.write(self.instruction.a, size, low);
            self.write(high);
            return Ok(());
        }
        self.flags = flags_of_product(overflow);
        if op == ProductOp::Multiply {
            self.write(low);
        } else {
            self.write_pair(low, high);
        }
        Ok(())
    }

    /// The register that holds the upper half of a product or a dividend.
    #[inline(always)]
    fn upper_register(&self) -> Register {
        if self.size() == 1 {
            Register::AH
        } else {
            Register::DX
        }
    }

    #[inline(always)]
    fn write_pair(&mut self, low: Value, high: Value) {
        self.registers.write(Register::AX, self.size(), low);
        self.registers
            .write(self.upper_register(), self.size(), high);
    }

    #[inline(always)]
    fn divide(&mut self, signed: bool) -> Step {
        let size = self.size();
        let (low, divisor) = (self.a().truncate(size), self.b().truncate(size));
        let high = self.registers.read(self.upper_register()).truncate(size);
        self.flags = Flags::UNKNOWN;
        if divisor == Value::ZERO {
            return self.stop(StopReason::Fault);
        }
        if low.unknown | high.unknown | divisor.unknown != 0 {
            // An unsigned quotient fits, and so cannot trap, if the upper half is below the divisor.
            if signed || high.bits | high.unknown >= divisor.ones() {
                return self.stop(StopReason::UnknownCondition);
            }
            self.write_pair(Value::UNKNOWN, Value::UNKNOWN);
            return Ok(());
        }
        let sign_of = |bits| sign_mask(sign_extend(bits, size)) & u64::from(signed).wrapping_neg();
        let (dividend_sign, divisor_sign) = (sign_of(high.bits), sign_of(divisor.bits));
        let divisor = negate_if(divisor_sign, divisor.bits) & low_bytes(size);
        let low = negate_if(dividend_sign, low.bits) & low_bytes(size);
        let borrow = dividend_sign & u64::from(low != 0);
        let high = negate_if(dividend_sign, high.bits).wrapping_sub(borrow) & low_bytes(size);
        if high >= divisor {
            return self.stop(StopReason::Fault);
        }
        let quotient = if size < 8 || high == 0 {
            (high << (size * 8 % 64) | low) / divisor
        } else {
            self.core.spend(4);
            wide_divide(high, low, divisor)
        };
        let quotient_sign = dividend_sign ^ divisor_sign;
        if signed && quotient > (low_bytes(size) >> 1) + (quotient_sign & 1) {
            return self.stop(StopReason::Fault);
        }
        let remainder = low.wrapping_sub(quotient.wrapping_mul(divisor));
        self.write_pair(
            Value::known(negate_if(quotient_sign, quotient)),
            Value::known(negate_if(dividend_sign, remainder)),
        );
        Ok(())
    }
}

/// The result and the flags of `imul` with two or three operands.
#[inline(always)]
pub fn multiply_and_truncate(a: u64, b: u64, size: u64) -> (u64, Flags) {
    let (low, high) = multiply(a, b, size, true);
    let overflow = Value::known(overflows(low, high, size, true));
    (low, flags_of_product(overflow))
}

/// One if a product does not fit in its low half.
#[inline(always)]
fn overflows(low: u64, high: u64, size: u64, signed: bool) -> u64 {
    let if_it_fits = sign_mask(sign_extend(low, size)) & u64::from(signed).wrapping_neg();
    is_nonzero((high ^ if_it_fits) & low_bytes(size))
}

#[inline(always)]
fn flags_of_product(overflow: Value) -> Flags {
    Flags::UNKNOWN
        .with(Flag::Carry, overflow)
        .with(Flag::Overflow, overflow)
}

/// `sign` is all ones or all zeros.
#[inline(always)]
fn negate_if(sign: u64, bits: u64) -> u64 {
    (bits ^ sign).wrapping_sub(sign)
}

/// The low and high halves of the product, each `size` bytes wide.
#[inline(always)]
fn multiply(a: u64, b: u64, size: u64, signed: bool) -> (u64, u64) {
    let (a, b) = if signed {
        (sign_extend(a, size), sign_extend(b, size))
    } else {
        (a, b)
    };
    if size < 8 {
        let product = a.wrapping_mul(b);
        return (product, product >> (size * 8));
    }
    let (low, high) = wide_multiply(a, b);
    let excess = if signed {
        (sign_mask(a) & b).wrapping_add(sign_mask(b) & a)
    } else {
        0
    };
    (low, high.wrapping_sub(excess))
}

/// Long division of 128 bits, with `high` less than `divisor`. It has no branches, each of which
/// would double the verifier's work.
#[inline(always)]
fn wide_divide(mut high: u64, mut low: u64, divisor: u64) -> u64 {
    for _ in 0..64 {
        let shifted = high << 1 | low >> 63;
        let borrows = !shifted & divisor | (!shifted | divisor) & shifted.wrapping_sub(divisor);
        let fits = sign_mask(high | !borrows);
        high = shifted.wrapping_sub(divisor & fits);
        low = low << 1 | fits & 1;
    }
    low
}
