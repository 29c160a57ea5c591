//! The fields of an instruction.

use bytemuck::Zeroable;

use super::registers::Register;

/// One instruction's 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(transparent)]
pub struct Word(pub u32);

impl Word {
    /// The `width` bits from bit `low` up.
    #[inline(always)]
    pub const fn field(self, low: u32, width: u32) -> u64 {
        (self.0 as u64) >> low & ((1 << width) - 1)
    }

    /// Like [`Self::field`], in two's complement.
    #[inline(always)]
    pub const fn signed(self, low: u32, width: u32) -> u64 {
        (((self.0 as u64) << (64 - low - width)) as i64 >> (64 - width)) as u64
    }

    #[inline(always)]
    pub const fn has(self, bit: u32) -> bool {
        self.field(bit, 1) != 0
    }

    /// The destination, or the register that is loaded or stored.
    #[inline(always)]
    pub const fn d(self) -> Register {
        Register(self.field(0, 5))
    }

    /// The first source, or the base of an address.
    #[inline(always)]
    pub const fn n(self) -> Register {
        Register(self.field(5, 5))
    }

    /// The second source.
    #[inline(always)]
    pub const fn m(self) -> Register {
        Register(self.field(16, 5))
    }

    /// The third source, or the second register of a pair.
    #[inline(always)]
    pub const fn a(self) -> Register {
        Register(self.field(10, 5))
    }

    /// The bytes in an integer instruction's operands: 4 or 8.
    #[inline(always)]
    pub const fn size(self) -> u64 {
        4 << self.field(31, 1)
    }

    /// The bytes in a scalar floating-point instruction's operands: 4 or 8.
    #[inline(always)]
    pub const fn float_size(self) -> u64 {
        4 << self.field(22, 1)
    }

    /// The bytes in a vector instruction's operands: 8 or 16.
    #[inline(always)]
    pub const fn vector_size(self) -> u64 {
        8 << self.field(30, 1)
    }

    /// The element that `dup`, `ins` and `umov` name: its size and its offset, in bytes.
    #[inline(always)]
    pub const fn named_element(self) -> (u64, u64) {
        let field = self.field(16, 5);
        let size = field & field.wrapping_neg();
        (size, (field - size) / 2)
    }
}
