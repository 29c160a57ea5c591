//! The condition flags N, Z, C and V.

use bytemuck::Zeroable;

use crate::lookahead::core::value::{Value, opaque};

// A set of the flags' 16 states has one bit for each. These are the states in which a flag is set.
const N: u16 = 0xff00;
const Z: u16 = 0xf0f0;
const C: u16 = 0xcccc;
const V: u16 = 0xaaaa;
const GE: u16 = !(N ^ V);

/// The states in which each condition holds: eq, ne, cs, cc, mi, pl, vs, vc, hi, ls, ge, lt, gt, le,
/// and twice always.
#[rustfmt::skip]
static CONDITIONS: [u16; 16] =
    [Z, !Z, C, !C, N, !N, V, !V, C & !Z, !C | Z, GE, !GE, GE & !Z, !GE | Z, !0, !0];

/// N is bit 3, and V bit 0.
#[derive(Clone, Copy, Debug, Zeroable)]
#[repr(transparent)]
pub struct Flags(pub Value);

impl Flags {
    /// Where PSTATE and the register NZCV have them.
    const SHIFT: u64 = 28;

    #[inline(always)]
    pub fn from_status(status: Value) -> Self {
        Self(status.rearrange(|bits| bits >> Self::SHIFT & 15))
    }

    #[inline(always)]
    pub fn to_status(self) -> Value {
        self.0.shift_left(Self::SHIFT)
    }

    /// The flags after `ands` or `bics`.
    #[inline(always)]
    pub fn of_logic(result: Value, size: u64) -> Self {
        Self(result.sign(size).shift_left(3) ^ result.truncate(size).is_zero().shift_left(2))
    }

    /// The flags after `a + b + carry`.
    #[inline(always)]
    pub fn of_sum(a: Value, b: Value, carry: Value, size: u64) -> Self {
        let (a, b) = (a.truncate(size), b.truncate(size));
        let carries = |a: u64, b: u64, carry: u64| {
            Value::known(a & b | (a | b) & !a.wrapping_add(b).wrapping_add(carry)).sign(size)
        };
        // If the least operands carry or the greatest do not, then the true ones do the same.
        let most = |value: Value| value.bits | value.unknown;
        let carried = carries(a.ones(), b.ones(), carry.ones()).either(carries(
            most(a),
            most(b),
            most(carry),
        ));
        let sum = a + b + carry;
        let overflow = ((a ^ sum) & !(a ^ b)).sign(size);
        Self(Self::of_logic(sum, size).0 ^ carried.shift_left(1) ^ overflow)
    }

    #[inline(always)]
    pub fn carry(self) -> Value {
        self.0.bit(1)
    }

    /// One if the condition with this number holds.
    #[inline(always)]
    pub fn satisfy(self, condition: u64) -> Value {
        let mut possible = 0xffff;
        for (place, set) in [(0, V), (1, C), (2, Z), (3, N)] {
            let flag = self.0.bit(place);
            possible &= u64::from(set) ^ flag.bits.wrapping_sub(1) | flag.unknown.wrapping_neg();
        }
        let holds = u64::from(CONDITIONS[opaque(condition) as usize % 16]);
        // Adding this carries into bit 16 unless the set is empty, with no branch to verify.
        let any = |states: u64| opaque(states + 0xffff) >> 16;
        let (may_hold, may_fail) = (any(possible & holds), any(possible & !holds));
        Value {
            bits: may_hold,
            unknown: may_hold & may_fail,
        }
    }
}
