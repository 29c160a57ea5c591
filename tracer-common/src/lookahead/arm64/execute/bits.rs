//! Instructions that count or reorder the bits of a general register, and checksums.

use crate::lookahead::arm64::decode::{BitsOp, Op};
use crate::lookahead::arm64::machine::{Machine, Step};
use crate::lookahead::core::value::{Value, opaque, smear_down};

/// Counts within the lowest `size` bytes. Unknown bits below the first one do not matter.
#[inline(always)]
pub(super) fn leading_zeros(value: Value, size: u64) -> Value {
    let value = value.truncate(size);
    let filled = smear_down(value.ones());
    let zeros = (size * 8).wrapping_sub(filled.count_ones().into());
    Value::unless(value.unknown & !filled, zeros)
}

/// Reverses the bytes within each group of 2, 4 or 8, as `kind` is 1, 2 or 3.
#[inline(always)]
fn reverse_bytes(bits: u64, kind: u64) -> u64 {
    const EVEN: u64 = 0x00ff_00ff_00ff_00ff;
    match kind {
        1 => (bits & EVEN) << 8 | bits >> 8 & EVEN,
        2 => bits.swap_bytes().rotate_left(32),
        _ => bits.swap_bytes(),
    }
}

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn execute_bits(&mut self) -> Step {
        let Op::Bits(op) = self.op else {
            return Ok(());
        };
        let (word, size) = (self.word, self.word.size());
        let value = self.general.get(word.n());
        let result = match op {
            BitsOp::ReverseBits => value
                .rearrange(u64::reverse_bits)
                .shift_right(64 - size * 8),
            BitsOp::ReverseBytes => value.rearrange(|bits| reverse_bytes(bits, word.field(10, 2))),
            BitsOp::LeadingZeros => leading_zeros(value, size),
            // A bit is set here wherever the value's differs from the one below it.
            BitsOp::LeadingSigns => {
                leading_zeros((value ^ value.shift_left(1)) | Value::known(1), size)
            }
            BitsOp::Checksum => self.checksum(value.truncate(4)),
        };
        self.general.set(word.d(), size, result);
        Ok(())
    }

    #[inline(always)]
    fn checksum(&mut self, old: Value) -> Value {
        const CRC32: u64 = 0xedb8_8320;
        const CRC32C: u64 = 0x82f6_3b78;
        let polynomial = if self.word.has(12) { CRC32C } else { CRC32 };
        let bytes = 1 << self.word.field(10, 2);
        let input = old ^ self.general.get(self.word.m()).truncate(bytes);
        self.core.spend(bytes as i64);
        let mut state = input.bits;
        for _ in (0..8).take_while(|byte| opaque(*byte) < bytes) {
            for _ in 0..8 {
                state = state >> 1 ^ (polynomial * opaque(state & 1));
            }
        }
        Value::unless(input.unknown, state).truncate(4)
    }
}
