//! Instructions that move bits into or out of a vector register, without arithmetic.

use crate::lookahead::arm64::decode::{MoveOp, Op};
use crate::lookahead::arm64::machine::{Machine, Step};
use crate::lookahead::arm64::word::Word;
use crate::lookahead::core::softfloat::Format;
use crate::lookahead::core::value::{EACH_BYTE, Value, nonzero_bytes};

const EACH_HALFWORD: u64 = 0x0001_0001_0001_0001;
const EACH_WORD: u64 = 0x0000_0001_0000_0001;

/// The number that eight bits stand for in `fmov`: a sign, three bits of exponent and four of fraction.
#[inline(always)]
fn small_float(bits: u64, size: u64) -> u64 {
    let (sign, exponent_bits) = ((size * 8 - 1) % 64, if size == 8 { 11 } else { 8 });
    // The exponent is 1, zeros and two more bits, or else 0, ones and those two.
    let exponent = (1 << (exponent_bits - 1)) - (bits >> 6 & 1) * 4;
    (bits >> 7) << sign | (exponent << 4 | bits & 0x3f) << (sign - exponent_bits - 4)
}

/// What `movi` and its kin repeat in each eight bytes, before any inversion.
#[inline(always)]
fn vector_immediate(word: Word) -> u64 {
    let byte = word.field(16, 3) << 5 | word.field(5, 5);
    match (word.field(12, 4), word.has(29)) {
        (0..8, _) => (byte << (8 * word.field(13, 2))) * EACH_WORD,
        (8..12, _) => (byte << (8 * word.field(13, 1))) * EACH_HALFWORD,
        (12, _) => (byte << 8 | 0xff) * EACH_WORD,
        (13, _) => (byte << 16 | 0xffff) * EACH_WORD,
        (14, false) => byte * EACH_BYTE,
        (14, true) => {
            let one_bit_each = (byte * EACH_BYTE) & 0x8040_2010_0804_0201;
            (nonzero_bytes(one_bit_each) >> 7 & EACH_BYTE) * 0xff
        }
        (_, false) => small_float(byte, 4) * EACH_WORD,
        (_, true) => small_float(byte, 8),
    }
}

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn execute_move(&mut self) -> Step {
        let Op::Move(op) = self.op else {
            return Ok(());
        };
        let (word, size) = (self.word, self.word.float_size());
        // `fmov` can also reach the upper half of a vector.
        let half = 8 * word.field(19, 1);
        match op {
            MoveOp::Scalar => {
                let (value, sign) = (self.vectors.low(word.n()), Format::of_size(size).sign());
                let result = match word.field(15, 2) {
                    0 => value,
                    1 => value & Value::known(!sign),
                    _ => value ^ Value::known(sign),
                };
                self.vectors.set_scalar(word.d(), size, result);
            }
            MoveOp::FloatImmediate => {
                let number = Value::known(small_float(word.field(13, 8), size));
                self.vectors.set_scalar(word.d(), size, number);
            }
            MoveOp::Select => {
                let holds = self.flags.satisfy(word.field(12, 4));
                let chosen = holds.select(self.vectors.low(word.n()), self.vectors.low(word.m()));
                self.vectors.set_scalar(word.d(), size, chosen);
            }
            MoveOp::ToGeneral => {
                let value = self.vectors.element(word.n().start() + half, 8);
                self.general.set(word.d(), word.size(), value);
            }
            MoveOp::FromGeneral => {
                let value = self.general.get(word.n());
                match half {
                    0 => self.vectors.set_scalar(word.d(), word.size(), value),
                    _ => self.vectors.set_element(word.d().start() + half, 8, value),
                }
            }
            MoveOp::ElementToGeneral => {
                let (size, offset) = word.named_element();
                let element = self.vectors.element(word.n().start() + offset, size);
                let value = element.extend(size, !word.has(12));
                self.general.set(word.d(), word.vector_size() / 2, value);
            }
            MoveOp::VectorImmediate => self.move_immediate(),
            MoveOp::Skip | MoveOp::SkipFloat => {
                if op == MoveOp::SkipFloat {
                    self.check_float_mode()?;
                }
                self.vectors.set(word.d(), Value::UNKNOWN, Value::UNKNOWN);
            }
        }
        Ok(())
    }

    /// movi, mvni, orr, bic or fmov.
    #[inline(always)]
    fn move_immediate(&mut self) {
        let word = self.word;
        let (kind, immediate) = (word.field(12, 4), Value::known(vector_immediate(word)));
        let combines = kind < 12 && kind % 2 == 1;
        let inverts = kind < 14 && word.has(29);
        let new = |old: Value| match (combines, inverts) {
            (true, true) => old & !immediate,
            (true, false) => old | immediate,
            (false, true) => !immediate,
            (false, false) => immediate,
        };
        let (low, high) = (
            new(self.vectors.low(word.d())),
            new(self.vectors.high(word.d())),
        );
        self.vectors
            .set_sized(word.d(), word.vector_size(), low, high);
    }
}
