//! The packed integer operations that are computed one element at a time.

use super::aes;
use crate::lookahead::core::value::{Value, low_bytes, opaque, sign_extend, sign_mask};
use crate::lookahead::x86::decode::op::{EachOp, Op};
use crate::lookahead::x86::machine::{Machine, Step};

/// Brings `number` within what `size` bytes hold.
#[inline(always)]
fn saturate(number: i64, size: u64, signed: bool) -> u64 {
    let most = (low_bytes(size) >> u64::from(signed)) as i64;
    number.min(most).max(if signed { !most } else { 0 }) as u64
}

#[inline(always)]
fn signed(bits: u64, size: u64) -> i64 {
    sign_extend(bits, size) as i64
}

/// One word of the product of two polynomials over GF(2).
#[inline(always)]
fn carryless_product(a: u64, mut b: u64, wants_high: bool) -> u64 {
    let (mut high, mut low) = (0, 0);
    for _ in 0..64 {
        high = high << 1 | low >> 63;
        low = opaque(low << 1 ^ a & sign_mask(b));
        b <<= 1;
    }
    if wants_high { high } else { low }
}

impl Machine {
    /// Computes element `index` of the result.
    #[inline(always)]
    pub(in crate::lookahead::x86) fn compute_element(&mut self, index: u64) -> Step {
        let Op::Each(op, _) = self.instruction.op else {
            return Ok(());
        };
        let size = self.instruction.element_size();
        let offset = index.wrapping_mul(size);
        let (a, b) = self.sources_of_element(op, offset, size);
        let value = if op >= EachOp::Encrypt {
            self.core.spend(1);
            let column = aes::column(op, self.vector_a(), b.bits, offset);
            Value::unless(column.unknown | b.unknown, column.bits)
        } else {
            if op == EachOp::CarrylessProduct {
                self.core.spend(3);
            }
            Value::unless(
                a.unknown | b.unknown,
                combine(op, a.bits, b.bits, offset, size),
            )
        };
        self.result.set_element(offset, size, value);
        Ok(())
    }

    #[inline(always)]
    fn sources_of_element(&self, op: EachOp, offset: u64, size: u64) -> (Value, Value) {
        let (a, b, block) = (self.vector_a(), self.vector_b(), offset & 48);
        match op {
            // Each block of 16 bytes is made from `a`'s pairs of elements, and then from `b`'s.
            EachOp::PackSigned
            | EachOp::PackUnsigned
            | EachOp::PairSum
            | EachOp::PairDifference => {
                let source = if offset & 8 == 0 { a } else { b };
                (
                    source.element(block + offset % 8 * 2, size * 2),
                    Value::ZERO,
                )
            }
            EachOp::CarrylessProduct => {
                let choice = self.instruction.immediate;
                (
                    a.lane(block / 8 + (choice & 1)),
                    b.lane(block / 8 + (choice >> 4 & 1)),
                )
            }
            _ => (a.element(offset, size), b.element(offset, size)),
        }
    }
}

#[inline(always)]
fn combine(op: EachOp, a: u64, b: u64, offset: u64, size: u64) -> u64 {
    let width = size * 8;
    let product = signed(a, size).wrapping_mul(signed(b, size));
    match op {
        EachOp::ProductLow => product as u64,
        EachOp::ProductHigh => a.wrapping_mul(b) >> 16,
        EachOp::ProductHighSigned => product as u64 >> 16,
        EachOp::RoundedProduct => (product.wrapping_add(1 << 14) >> 15) as u64,
        EachOp::HalvesProductSigned => (signed(a, 4) * signed(b, 4)) as u64,
        EachOp::WordProducts => {
            (signed(a, 2) * signed(b, 2) + signed(a >> 16, 2) * signed(b >> 16, 2)) as u64
        }
        EachOp::ByteProducts => {
            let part = |shift: u64| (a >> shift & 0xff) as i64 * signed(b >> shift, 1);
            saturate(part(0) + part(8), 2, true)
        }
        EachOp::PackSigned | EachOp::PackUnsigned => {
            saturate(signed(a, size * 2), size, op == EachOp::PackSigned)
        }
        EachOp::PairSum => a.wrapping_add(a >> (width % 64)),
        EachOp::PairDifference => a.wrapping_sub(a >> (width % 64)),
        EachOp::ShiftEachDownSigned => (signed(a, size) >> b.min(63)) as u64,
        EachOp::ShiftEachUp | EachOp::ShiftEachDown if b >= width => 0,
        EachOp::ShiftEachUp => a << (b % 64),
        EachOp::ShiftEachDown => a >> (b % 64),
        _ => carryless_product(a, b, offset & 8 != 0),
    }
}
