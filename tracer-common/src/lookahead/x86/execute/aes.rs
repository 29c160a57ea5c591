//! One column of a round of AES.

use crate::lookahead::core::aes::{mix, substitute, unmix};
use crate::lookahead::core::value::{Value, opaque};
use crate::lookahead::x86::decode::op::EachOp;
use crate::lookahead::x86::registers::Vector;

/// The column at byte `offset` after a round on `state`, where `key` is that column of the key.
#[inline(always)]
pub fn column(op: EachOp, state: &Vector, key: u64, offset: u64) -> Value {
    let decrypts = opaque(u64::from(op >= EachOp::Decrypt));
    let (mut column, mut doubt) = (0, 0);
    for row in 0..4 {
        // Row `n` moves by `n` columns: left to encrypt, and right to decrypt.
        let place = offset.wrapping_add(row * (4 + 8 * decrypts)) & 12 | offset & 48 | row;
        let byte = state.element(place, 1);
        column |= substitute(byte.bits, decrypts) << (8 * row);
        doubt |= byte.unknown;
    }
    let mixed = match op {
        EachOp::Encrypt => mix(column),
        EachOp::Decrypt => unmix(column),
        _ => column,
    };
    Value::unless(doubt, mixed ^ key)
}
