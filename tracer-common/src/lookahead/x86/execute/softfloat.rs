//! Floating-point arithmetic in integers, as eBPF has no other kind. Only a retrace knows the
//! rounding mode. Otherwise a result is all that any mode could give: its last bits may be unknown.

use crate::lookahead::core::value::{Value, smear_down, wide_multiply};

// The rounding modes, as MXCSR numbers them. The fourth is toward zero.
const NEAREST: u64 = 0;
const DOWN: u64 = 1;
const UP: u64 = 2;

/// Single or double precision.
#[derive(Clone, Copy)]
pub struct Format {
    fraction_bits: u64,
    sign_place: u64,
}

impl Format {
    #[inline(always)]
    pub fn of_size(size: u64) -> Self {
        let double = size / 8 % 2;
        Self {
            fraction_bits: 23 + 29 * double,
            sign_place: 31 + 32 * double,
        }
    }

    #[inline(always)]
    pub fn sign(self) -> u64 {
        1 << self.sign_place
    }

    #[inline(always)]
    fn least_normal(self) -> u64 {
        1 << self.fraction_bits
    }

    #[inline(always)]
    fn infinity(self) -> u64 {
        self.sign() - self.least_normal()
    }

    #[inline(always)]
    fn bias(self) -> i64 {
        (self.infinity() >> self.fraction_bits >> 1) as i64
    }

    /// The least and greatest magnitudes that `value` can have.
    #[inline(always)]
    fn magnitudes(self, value: Value) -> (u64, u64) {
        (
            value.ones() & (self.sign() - 1),
            (value.bits | value.unknown) & (self.sign() - 1),
        )
    }

    /// Whether it is zero or normal, and of known sign. Subnormals depend on the thread's mode.
    #[inline(always)]
    pub fn is_ordinary(self, value: Value) -> bool {
        let (least, greatest) = self.magnitudes(value);
        let normal = least >= self.least_normal() && greatest < self.infinity();
        value.unknown & self.sign() == 0 && (normal || greatest == 0)
    }

    /// Whether it is certainly neither NaN nor subnormal, which raise exceptions in a comparison.
    #[inline(always)]
    pub fn compares_quietly(self, value: Value) -> bool {
        let (least, greatest) = self.magnitudes(value);
        greatest <= self.infinity() && (least >= self.least_normal() || greatest == 0)
    }

    /// The sum of a number and its negative: a zero, which is negative only when rounding down.
    #[inline(always)]
    pub fn cancelled(self, rounding: Value) -> Value {
        Value {
            bits: u64::from(rounding.bits == DOWN) << self.sign_place,
            unknown: u64::from(!rounding.is_known()) << self.sign_place,
        }
    }

    #[inline(always)]
    pub fn is_nan(self, value: Value) -> bool {
        self.magnitudes(value).0 > self.infinity()
    }

    /// Bounds on `value`, as integers in the same order, unless it may be NaN.
    #[inline(always)]
    pub fn ranks(self, value: Value) -> Option<(i64, i64)> {
        let (least, greatest) = self.magnitudes(value);
        // The thread's mode may take subnormals for zero.
        let least = if least < self.least_normal() {
            0
        } else {
            least as i64
        };
        let ranks = if value.unknown & self.sign() != 0 {
            (-(greatest as i64), greatest as i64)
        } else if value.bits & self.sign() != 0 {
            (-(greatest as i64), -least)
        } else {
            (least, greatest as i64)
        };
        (greatest <= self.infinity()).then_some(ranks)
    }

    /// `bits` is zero or normal.
    #[inline(always)]
    pub fn unpack(self, bits: u64) -> Real {
        let (negative, magnitude) = (bits >> self.sign_place & 1, bits & (self.sign() - 1));
        if magnitude == 0 {
            return Real {
                negative,
                exponent: Real::EXPONENT_OF_ZERO,
                digits: 0,
            };
        }
        Real {
            negative,
            exponent: (magnitude >> self.fraction_bits) as i64 - self.bias(),
            digits: (bits << (63 - self.fraction_bits) | 1 << 63) >> 1,
        }
    }

    /// What is known of `real`, once it is rounded to this format.
    #[inline(always)]
    pub fn round(self, real: Real, rounding: Value) -> Value {
        let sign = real.negative << self.sign_place;
        if real.digits == 0 {
            return Value::known(sign);
        }
        let zeros = u64::from((!smear_down(real.digits)).count_ones()) % 64;
        let exponent = real.exponent + 1 - zeros as i64 + self.bias();
        if exponent < 1 || exponent > 2 * self.bias() {
            return Value::UNKNOWN;
        }
        let fraction = real.digits << zeros << 1;
        let down =
            sign | (exponent as u64) << self.fraction_bits | fraction >> (64 - self.fraction_bits);
        let rest = fraction << self.fraction_bits;
        let inexact = u64::from(rest != 0);
        if (down + inexact) & !sign == self.infinity() {
            return Value::UNKNOWN;
        }
        if !rounding.is_known() {
            return Value {
                bits: down,
                unknown: down ^ (down + inexact),
            };
        }
        let grows = match rounding.bits {
            // A tie goes to the even neighbour.
            NEAREST => u64::from(rest | down & 1 > 1 << 63),
            DOWN => inexact & real.negative,
            UP => inexact & !real.negative,
            _ => 0,
        };
        Value::known(down + grows)
    }
}

/// `digits * 2^(exponent - 62)`. The lowest digit is set if any beyond it would be.
#[derive(Clone, Copy)]
pub struct Real {
    pub negative: u64,
    exponent: i64,
    digits: u64,
}

impl Real {
    const EXPONENT_OF_ZERO: i64 = -4096;

    #[inline(always)]
    pub fn from_integer(integer: i64) -> Self {
        Self {
            negative: integer as u64 >> 63,
            exponent: 62,
            digits: integer.unsigned_abs(),
        }
    }

    #[inline(always)]
    pub fn is_zero(self) -> bool {
        self.digits == 0
    }

    /// Rounded toward zero, unless that takes more than `size` bytes.
    #[inline(always)]
    pub fn to_integer(self, size: u64) -> Option<u64> {
        if self.exponent >= size.min(8) as i64 * 8 - 1 {
            return None;
        }
        let magnitude = self.digits >> (62 - self.exponent).min(63);
        Some(if self.negative == 0 {
            magnitude
        } else {
            magnitude.wrapping_neg()
        })
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        let in_order = (self.exponent, self.digits) >= (other.exponent, other.digits);
        let (large, small) = if in_order {
            (self, other)
        } else {
            (other, self)
        };
        let shift = (large.exponent - small.exponent).min(63) as u64 % 64;
        let aligned =
            small.digits >> shift | u64::from(small.digits >> shift << shift != small.digits);
        let same_sign = large.negative == small.negative;
        let digits = if same_sign {
            large.digits + aligned
        } else {
            large.digits - aligned
        };
        Self { digits, ..large }
    }

    #[inline(always)]
    pub fn times(self, other: Self) -> Self {
        let (low, high) = wide_multiply(self.digits, other.digits);
        Self {
            negative: self.negative ^ other.negative,
            exponent: self.exponent + other.exponent + 2,
            digits: high | u64::from(low != 0),
        }
    }

    /// `None` for a division by zero.
    #[inline(always)]
    pub fn over(self, other: Self) -> Option<Self> {
        // No operand has more than 53 digits, which leaves room to find ten more a round.
        let (mut rest, divisor, mut quotient) = (self.digits >> 10, other.digits >> 10, 0);
        for _ in 0..6 {
            quotient = (quotient << 10) + (rest << 10).checked_div(divisor)?;
            rest = (rest << 10) % divisor;
        }
        Some(Self {
            negative: self.negative ^ other.negative,
            exponent: self.exponent - other.exponent + 2,
            digits: quotient | u64::from(rest != 0),
        })
    }
}
