//! Floating-point arithmetic in integers, as eBPF has no other kind. Only a retrace knows the
//! rounding mode. Otherwise a result is all that any mode could give: its last bits may be unknown.

use crate::lookahead::core::value::{Value, low_bytes, opaque, smear_down, wide_multiply};

// The rounding modes, as MXCSR numbers them.
const NEAREST: u64 = 0;
const DOWN: u64 = 1;
const UP: u64 = 2;
pub const TOWARD_ZERO: u64 = 3;
/// No CPU has this mode. It bounds what any mode can give.
pub const AWAY_FROM_ZERO: u64 = 4;
/// Like [`NEAREST`], but a tie goes away from zero. Some of arm64's instructions name this mode.
pub const NEAREST_AWAY: u64 = 5;

/// Whether rounding adds one to `kept`, where `rest` is the fraction that is cut off.
#[inline(always)]
fn rounds_up(mode: u64, kept: u64, rest: u64, negative: u64) -> u64 {
    let inexact = u64::from(rest != 0);
    // One bit for each mode. A tie goes to the even neighbour.
    let by_mode = u64::from(rest | kept & 1 > 1 << 63) << NEAREST
        | (inexact & negative) << DOWN
        | (inexact & !negative) << UP
        | inexact << AWAY_FROM_ZERO
        | rest >> 63 << NEAREST_AWAY;
    by_mode >> (mode % 8) & 1
}

/// `bits` is not zero.
#[inline(always)]
fn leading_zeros(bits: u64) -> u64 {
    u64::from((!smear_down(bits)).count_ones()) % 64
}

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
        let zeros = leading_zeros(real.digits);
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
        Value::known(down + rounds_up(rounding.bits, down, rest, real.negative))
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
    pub fn from_unsigned(integer: u64) -> Self {
        Self {
            negative: 0,
            exponent: 62,
            digits: integer,
        }
    }

    /// Times two to the power of `exponent`.
    #[inline(always)]
    pub fn scaled(self, exponent: i64) -> Self {
        Self {
            exponent: self.exponent + exponent,
            ..self
        }
    }

    #[inline(always)]
    pub fn is_zero(self) -> bool {
        self.digits == 0
    }

    /// Rounded to a whole number. Like an integer, the result is only fit to be rounded or converted.
    #[inline(always)]
    pub fn whole(self, mode: u64) -> Self {
        let shift = 62 - self.exponent;
        if shift <= 0 {
            return self;
        }
        let (kept, rest) = match shift {
            ..64 => (
                self.digits >> (shift % 64),
                self.digits << ((64 - shift) % 64),
            ),
            _ => (0, u64::from(self.digits != 0)),
        };
        Self {
            exponent: 62,
            digits: kept + rounds_up(mode, kept, rest, self.negative),
            ..self
        }
    }

    /// A [whole](Self::whole) number as an integer, unless that takes more than `size` bytes.
    #[inline(always)]
    pub fn to_integer(self, size: u64) -> Option<u64> {
        let magnitude = self.digits;
        if self.exponent != 62 || magnitude >> ((size * 8).wrapping_sub(1) % 64) != 0 {
            return None;
        }
        Some(if self.negative == 0 {
            magnitude
        } else {
            magnitude.wrapping_neg()
        })
    }

    /// A [whole](Self::whole) number as the nearest integer that has `size` bytes.
    #[inline(always)]
    pub fn saturated(self, size: u64, is_signed: bool) -> u64 {
        let magnitude = match self.exponent {
            ..=62 => self.digits,
            63 => self.digits << 1,
            _ => u64::MAX,
        };
        let most = low_bytes(size) >> u64::from(is_signed);
        match self.negative {
            0 => magnitude.min(most),
            _ if is_signed => magnitude.min(most.wrapping_add(1)).wrapping_neg(),
            _ => 0,
        }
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

    /// `self * factor + addend`, with all digits of the product kept until the end.
    #[inline(always)]
    pub fn times_plus(self, factor: Self, addend: Self) -> Self {
        let (low, high) = wide_multiply(self.digits, factor.digits);
        let product = Wide { high, low };
        let term = Wide {
            high: addend.digits >> 2,
            low: addend.digits << 62,
        };
        // Both end in at least 20 zeros. So a shift that loses digits leaves too little to cancel.
        let product_exponent = self.exponent + factor.exponent;
        let exponent = product_exponent.max(addend.exponent);
        let product = product.shift_right((exponent - product_exponent) as u64);
        let term = term.shift_right((exponent - addend.exponent) as u64);
        let negative = self.negative ^ factor.negative;
        let sum = product.plus(term.negate_if(negative ^ addend.negative));
        let flips = sum.high >> 63;
        let sum = sum.negate_if(flips);
        // The sum moves up until its first digit is at bit 62 of the upper word, or by 64 bits.
        let (upper, lower, lift) = match sum.high {
            0 => (sum.low, 0, 64),
            high => {
                let lift = leading_zeros(high).wrapping_sub(1) % 64;
                (
                    high << lift | sum.low >> 1 >> (63 - lift),
                    sum.low << lift,
                    lift,
                )
            }
        };
        Self {
            negative: negative ^ flips,
            exponent: exponent + 2 - lift as i64,
            digits: upper | u64::from(lower != 0),
        }
    }

    /// `None` below zero. It finds one digit a round, with no branch for the verifier to follow.
    #[inline(always)]
    pub fn square_root(self) -> Option<Self> {
        if self.is_zero() || self.negative != 0 {
            return self.is_zero().then_some(self);
        }
        let (mut radicand, mut rest, mut root) = (self.digits << (self.exponent & 1), 0_u64, 0);
        for _ in 0..56 {
            rest = rest << 2 | radicand >> 62;
            radicand <<= 2;
            let trial = root << 2 | 1;
            // Linux 6.12 would verify both outcomes of each round if this were a mask.
            let fits = opaque(!rest.wrapping_sub(trial) >> 63);
            rest -= trial * fits;
            root = root << 1 | fits;
        }
        Some(Self {
            negative: 0,
            exponent: self.exponent >> 1,
            digits: root << 7 | u64::from(rest != 0),
        })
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

/// A 128-bit integer, which eBPF lacks.
#[derive(Clone, Copy)]
struct Wide {
    high: u64,
    low: u64,
}

impl Wide {
    /// The lowest bit of the result is set if any set bit was shifted out.
    #[inline(always)]
    fn shift_right(self, count: u64) -> Self {
        let count = count.min(127);
        let by_word = opaque(count / 64).wrapping_neg();
        let (high, low) = (
            self.high & !by_word,
            self.high & by_word | self.low & !by_word,
        );
        let count = count % 64;
        let lost = self.low & by_word | low << 1 << (63 - count);
        Self {
            high: high >> count,
            low: low >> count | high << 1 << (63 - count) | (lost | lost.wrapping_neg()) >> 63,
        }
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        let low = self.low.wrapping_add(other.low);
        let carry = (self.low & other.low | (self.low | other.low) & !low) >> 63;
        Self {
            high: self.high.wrapping_add(other.high).wrapping_add(carry),
            low,
        }
    }

    /// `condition` is 0 or 1.
    #[inline(always)]
    fn negate_if(self, condition: u64) -> Self {
        let ones = opaque(condition).wrapping_neg();
        let inverted = Self {
            high: self.high ^ ones,
            low: self.low ^ ones,
        };
        inverted.plus(Self {
            high: 0,
            low: condition,
        })
    }
}
