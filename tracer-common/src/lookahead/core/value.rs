//! A 64-bit value of which any bits may be unknown.

use core::ops::{Add, BitAnd, BitOr, BitXor, Not};

use bytemuck::Zeroable;

/// Hides a word from the eBPF compiler, at no cost. `black_box` would put it on the stack.
#[inline(always)]
pub fn opaque(bits: u64) -> u64 {
    #[cfg(target_arch = "bpf")]
    let bits = {
        let mut bits = bits;
        // SAFETY: it changes nothing. The kernel refuses the line information of an empty block.
        unsafe { core::arch::asm!("{0} = {0}", inout(reg) bits, options(nomem, nostack)) };
        bits
    };
    bits
}

/// Makes the eBPF compiler read everything from memory again. A verifier knows nothing of what is
/// read so. It then checks the code that follows once, and not for each path that leads here.
#[inline(always)]
pub fn forget_what_was_read() {
    #[cfg(target_arch = "bpf")]
    // SAFETY: it changes nothing.
    unsafe {
        core::arch::asm!("{0} = 0", out(reg) _, options(nostack));
    }
}

/// The bits of a word above its lowest `size` bytes, counted. `size` is 1 to 8.
#[inline(always)]
pub const fn spare_bits(size: u64) -> u64 {
    size.wrapping_neg().wrapping_mul(8) & 63
}

/// Ones in the lowest `size` bytes. `size` is 1 to 8.
#[inline(always)]
pub const fn low_bytes(size: u64) -> u64 {
    u64::MAX >> spare_bits(size)
}

/// Copies the top bit of the lowest `size` bytes into those above.
#[inline(always)]
pub const fn sign_extend(bits: u64, size: u64) -> u64 {
    ((bits << spare_bits(size)) as i64 >> spare_bits(size)) as u64
}

/// Ones in the lowest `count` bits, of which there may be too many.
#[inline(always)]
pub const fn low_bits(count: u64) -> u64 {
    if count < 64 {
        (1 << count) - 1
    } else {
        u64::MAX
    }
}

/// The top bit, everywhere.
#[inline(always)]
pub const fn sign_mask(bits: u64) -> u64 {
    (bits as i64 >> 63) as u64
}

/// One unless `bits` is zero. In eBPF a comparison would be a branch, and often a mispredicted one.
#[inline(always)]
pub fn is_nonzero(bits: u64) -> u64 {
    opaque(opaque(bits | bits.wrapping_neg()) >> 63)
}

/// Sets every bit below the highest that is set.
#[inline(always)]
pub fn smear_down(bits: u64) -> u64 {
    (0..6).fold(bits, |bits, round| bits | bits >> (1 << round))
}

/// The eight bytes that start `offset % 8` bytes into `low` and go on in `high`.
#[inline(always)]
pub const fn funnel(low: u64, high: u64, offset: u64) -> u64 {
    let shift = (offset & 7) * 8;
    low >> shift | (high << 1) << (63 - shift)
}

/// The lowest bit of each byte.
pub const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

/// Packs the top bit of each byte into eight bits.
#[inline(always)]
pub const fn byte_signs(bits: u64) -> u64 {
    (bits >> 7 & EACH_BYTE).wrapping_mul(0x0102_0408_1020_4080) >> 56
}

/// Sets the top bit of each byte that is not zero. The other bits mean nothing.
#[inline(always)]
pub const fn nonzero_bytes(bits: u64) -> u64 {
    ((bits & (EACH_BYTE * 0x7f)) + EACH_BYTE * 0x7f) | bits
}

/// The whole product, as its low and high words. eBPF has no 128-bit arithmetic.
#[inline(always)]
pub fn wide_multiply(a: u64, b: u64) -> (u64, u64) {
    const HALF: u64 = u32::MAX as u64;
    // Hidden from the optimizer, which would put the 128-bit multiplication back together.
    let lows = opaque((a & HALF) * (b & HALF));
    let first = opaque((a >> 32) * (b & HALF)) + (lows >> 32);
    let second = (a & HALF) * (b >> 32) + (first & HALF);
    (
        a.wrapping_mul(b),
        (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32),
    )
}

/// A word, and which of its bits cannot be known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
pub struct Value {
    /// Meaningless wherever `unknown` is set.
    pub bits: u64,
    pub unknown: u64,
}

impl Value {
    pub const ZERO: Self = Self::known(0);
    pub const UNKNOWN: Self = Self {
        bits: 0,
        unknown: u64::MAX,
    };

    #[inline(always)]
    pub const fn known(bits: u64) -> Self {
        Self { bits, unknown: 0 }
    }

    /// A result that is wholly unknown if any bit of `doubt` is set.
    #[inline(always)]
    pub const fn unless(doubt: u64, bits: u64) -> Self {
        Self {
            bits,
            unknown: if doubt == 0 { 0 } else { u64::MAX },
        }
    }

    /// A result whose bits depend on the inputs' at and below their own place, as a sum's do.
    #[inline(always)]
    pub const fn carried(doubt: u64, bits: u64) -> Self {
        Self {
            bits,
            unknown: doubt | doubt.wrapping_neg(),
        }
    }

    #[inline(always)]
    pub const fn is_known(self) -> bool {
        self.unknown == 0
    }

    /// Store a value through this if it may be zero. The eBPF compiler would call `memset` for that.
    #[inline(always)]
    pub fn hidden(self) -> Self {
        Self {
            bits: opaque(self.bits),
            ..self
        }
    }

    /// The bits that are certainly set.
    #[inline(always)]
    pub const fn ones(self) -> u64 {
        self.bits & !self.unknown
    }

    /// One if the value is zero.
    #[inline(always)]
    pub const fn is_zero(self) -> Self {
        match self.ones() {
            0 => Self {
                bits: 1,
                unknown: (self.unknown != 0) as u64,
            },
            _ => Self::ZERO,
        }
    }

    /// Applies a function that only moves, copies or clears bits.
    #[inline(always)]
    pub fn rearrange(self, function: impl Fn(u64) -> u64) -> Self {
        Self {
            bits: function(self.bits),
            unknown: function(self.unknown),
        }
    }

    #[inline(always)]
    pub fn shift_left(self, count: u64) -> Self {
        self.rearrange(|bits| bits << (count & 63))
    }

    #[inline(always)]
    pub fn shift_right(self, count: u64) -> Self {
        self.rearrange(|bits| bits >> (count & 63))
    }

    #[inline(always)]
    pub fn shift_right_signed(self, count: u64) -> Self {
        self.rearrange(|bits| (bits as i64 >> (count & 63)) as u64)
    }

    /// One bit, moved to the lowest place.
    #[inline(always)]
    pub fn bit(self, index: u64) -> Self {
        self.shift_right(index).rearrange(|bits| bits & 1)
    }

    /// The top bit of the lowest `size` bytes, moved to the lowest place.
    #[inline(always)]
    pub fn sign(self, size: u64) -> Self {
        self.bit(63 - spare_bits(size))
    }

    #[inline(always)]
    pub fn truncate(self, size: u64) -> Self {
        self.rearrange(|bits| bits & low_bytes(size))
    }

    #[inline(always)]
    pub fn sign_extend(self, size: u64) -> Self {
        self.rearrange(|bits| sign_extend(bits, size))
    }

    /// Fills the word above the lowest `size` bytes with their sign, or with zeros.
    #[inline(always)]
    pub fn extend(self, size: u64, is_signed: bool) -> Self {
        let signed = opaque(is_signed.into()).wrapping_neg();
        self.rearrange(|bits| sign_extend(bits, size) & (low_bytes(size) | signed))
    }

    /// This value with the bits under `mask` taken from `other`.
    #[inline(always)]
    pub const fn merge(self, mask: u64, other: Self) -> Self {
        Self {
            bits: self.bits & !mask | other.bits & mask,
            unknown: self.unknown & !mask | other.unknown & mask,
        }
    }

    /// What is known of a value that is either this or `other`.
    #[inline(always)]
    pub const fn either(self, other: Self) -> Self {
        Self {
            bits: self.bits,
            unknown: self.unknown | other.unknown | (self.bits ^ other.bits),
        }
    }

    /// Picks by this value's lowest bit.
    #[inline(always)]
    pub const fn select(self, if_set: Self, if_clear: Self) -> Self {
        if self.unknown & 1 != 0 {
            if_set.either(if_clear)
        } else if self.bits & 1 != 0 {
            if_set
        } else {
            if_clear
        }
    }

    #[inline(always)]
    pub const fn offset(self, distance: u64) -> Self {
        Self::carried(self.unknown, self.bits.wrapping_add(distance))
    }
}

impl Add for Value {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self::carried(
            self.unknown.bitor(other.unknown),
            self.bits.wrapping_add(other.bits),
        )
    }
}

impl BitAnd for Value {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        let possible = (self.bits | self.unknown) & (other.bits | other.unknown);
        Self {
            bits: self.bits & other.bits,
            unknown: (self.unknown | other.unknown) & possible,
        }
    }
}

impl BitOr for Value {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        let certain = self.ones() | other.ones();
        Self {
            bits: self.bits | other.bits,
            unknown: (self.unknown | other.unknown) & !certain,
        }
    }
}

impl BitXor for Value {
    type Output = Self;

    #[inline(always)]
    fn bitxor(self, other: Self) -> Self {
        Self {
            bits: self.bits ^ other.bits,
            unknown: self.unknown | other.unknown,
        }
    }
}

impl Not for Value {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self {
            bits: !self.bits,
            unknown: self.unknown,
        }
    }
}
