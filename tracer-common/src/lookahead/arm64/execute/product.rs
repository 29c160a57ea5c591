//! Multiplication and division.

use crate::lookahead::arm64::decode::{Op, ProductOp};
use crate::lookahead::arm64::machine::{Machine, Step};
use crate::lookahead::core::value::{Value, sign_mask, wide_multiply};

/// The low word of a product.
#[inline(always)]
pub(super) fn times(a: Value, b: Value) -> Value {
    Value::carried(a.unknown | b.unknown, a.bits.wrapping_mul(b.bits))
}

#[inline(always)]
pub(super) fn minus(a: Value, b: Value) -> Value {
    Value::carried(a.unknown | b.unknown, a.bits.wrapping_sub(b.bits))
}

/// `negative` is all ones or all zeros.
#[inline(always)]
fn negate_if(bits: u64, negative: u64) -> u64 {
    (bits ^ negative).wrapping_sub(negative)
}

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn execute_product(&mut self) -> Step {
        let Op::Product(op) = self.op else {
            return Ok(());
        };
        let (word, size) = (self.word, self.word.size());
        let (a, b) = (self.general.get(word.n()), self.general.get(word.m()));
        let result = match op {
            ProductOp::Low => self.accumulate(times(a, b)),
            ProductOp::Long => {
                let is_signed = !word.has(23);
                self.accumulate(times(a.extend(4, is_signed), b.extend(4, is_signed)))
            }
            ProductOp::High => {
                let (_, high) = wide_multiply(a.bits, b.bits);
                let excess = (sign_mask(a.bits) & b.bits).wrapping_add(sign_mask(b.bits) & a.bits);
                let excess = if word.has(23) { 0 } else { excess };
                Value::unless(a.unknown | b.unknown, high.wrapping_sub(excess))
            }
            ProductOp::Quotient => {
                let (a, b) = (a.extend(size, word.has(10)), b.extend(size, word.has(10)));
                let signed = word.signed(10, 1);
                let (a_sign, b_sign) = (sign_mask(a.bits) & signed, sign_mask(b.bits) & signed);
                // A division by zero gives zero, and no trap.
                let magnitude = negate_if(a.bits, a_sign).checked_div(negate_if(b.bits, b_sign));
                let quotient = negate_if(magnitude.unwrap_or(0), a_sign ^ b_sign);
                Value::unless(a.unknown | b.unknown, quotient)
            }
        };
        self.general.set(word.d(), size, result);
        Ok(())
    }

    /// Adds a product to the third source, or subtracts it.
    #[inline(always)]
    fn accumulate(&self, product: Value) -> Value {
        let term = self.general.get(self.word.a());
        match self.word.has(15) {
            true => minus(term, product),
            false => term + product,
        }
    }
}
