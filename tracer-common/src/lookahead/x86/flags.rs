//! The five status flags that conditions read. The auxiliary carry is not kept: no instruction
//! that reads it is modelled.

use bytemuck::Zeroable;

use crate::lookahead::core::value::{Value, is_nonzero, spare_bits};

/// A status flag, numbered by its place in [`Flags`].
#[derive(Clone, Copy, Debug)]
pub enum Flag {
    Carry,
    Overflow,
    Zero,
    Sign,
    Parity,
}

impl Flag {
    #[inline(always)]
    const fn mask(self) -> u64 {
        1 << self as u64
    }

    /// The flag's place in RFLAGS.
    #[inline(always)]
    pub const fn place_in_rflags(self) -> u64 {
        match self {
            Self::Carry => 0,
            Self::Parity => 2,
            Self::Zero => 6,
            Self::Sign => 7,
            Self::Overflow => 11,
        }
    }
}

/// Each flag is set, clear or unknown. A flag that an instruction leaves undefined is unknown.
#[derive(Clone, Copy, Debug, Zeroable)]
pub struct Flags(Value);

const ALL: u64 = 0b11111;

impl Flags {
    pub const CLEAR: Self = Self(Value::ZERO);
    pub const UNKNOWN: Self = Self(Value {
        bits: 0,
        unknown: ALL,
    });

    #[inline(always)]
    pub fn from_rflags(rflags: Value) -> Self {
        let copy = |flags: Self, flag: Flag| flags.with(flag, rflags.bit(flag.place_in_rflags()));
        let flags = copy(copy(Self::CLEAR, Flag::Carry), Flag::Overflow);
        copy(copy(copy(flags, Flag::Zero), Flag::Sign), Flag::Parity)
    }

    /// Zero, sign and parity as a result of `size` bytes sets them; carry and overflow clear.
    #[inline(always)]
    pub fn of_result(result: Value, size: u64) -> Self {
        let top = result.shift_left(spare_bits(size));
        let nibble = (result.bits ^ result.bits >> 4) & 15;
        let bits = (is_nonzero(top.ones()) ^ 1) << Flag::Zero as u64
            | (top.bits >> 63) << Flag::Sign as u64
            | (0x9669 >> nibble & 1) << Flag::Parity as u64;
        if top.is_known() {
            return Self(Value::known(bits));
        }
        let unknown = bits & Flag::Zero.mask()
            | (top.unknown >> 63) << Flag::Sign as u64
            | Flag::Parity.mask();
        Self(Value { bits, unknown })
    }

    /// The flags after an addition or subtraction, given the carry or borrow out of each bit.
    #[inline(always)]
    pub fn of_sum(result: u64, carries: u64, size: u64) -> Self {
        let top = carries << spare_bits(size);
        let overflow = (top ^ top << 1) >> 63;
        let rest = Self::of_result(Value::known(result), size).0.bits;
        Self(Value::known(
            rest | top >> 63 | overflow << Flag::Overflow as u64,
        ))
    }

    /// Zero and carry say whether these two are zero, as after `ptest`. The rest are clear.
    #[inline(always)]
    pub fn of_tests(for_zero: Value, for_carry: Value) -> Self {
        Self::CLEAR
            .with(Flag::Zero, for_zero.is_zero())
            .with(Flag::Carry, for_carry.is_zero())
    }

    /// One flag, in the lowest bit.
    #[inline(always)]
    pub fn get(self, flag: Flag) -> Value {
        self.0.bit(flag as u64)
    }

    /// These flags with one replaced by the lowest bit of `value`.
    #[inline(always)]
    pub fn with(self, flag: Flag, value: Value) -> Self {
        Self(self.0.merge(flag.mask(), value.shift_left(flag as u64)))
    }

    /// These flags with one made unknown.
    #[inline(always)]
    pub fn without(self, flag: Flag) -> Self {
        self.with(flag, Value::UNKNOWN)
    }

    /// Whether the condition in the low four bits of a `jcc`, `setcc` or `cmovcc` opcode holds.
    #[inline(always)]
    pub fn satisfy(self, opcode: u8) -> Option<bool> {
        let condition = &CONDITIONS[usize::from(opcode >> 1 & 7)];
        if self.0.unknown & u64::from(condition.reads) != 0 {
            return None;
        }
        Some((u64::from(condition.truth) >> (self.0.bits & ALL) ^ u64::from(opcode)) & 1 != 0)
    }
}

/// The carry out of each bit of an addition.
#[inline(always)]
pub fn carries(a: u64, b: u64, sum: u64) -> u64 {
    a & b | (a | b) & !sum
}

/// The borrow out of each bit of a subtraction.
#[inline(always)]
pub fn borrows(a: u64, b: u64, difference: u64) -> u64 {
    carries(difference, b, a)
}

struct Condition {
    /// One bit for each combination of the flags.
    truth: u32,
    reads: u32,
}

/// The even conditions. Each odd one is the opposite of the one before.
static CONDITIONS: [Condition; 8] = {
    const fn flag(flag: Flag) -> Condition {
        let truth = [
            0xaaaa_aaaa,
            0xcccc_cccc,
            0xf0f0_f0f0,
            0xff00_ff00,
            0xffff_0000,
        ];
        Condition {
            truth: truth[flag as usize],
            reads: flag.mask() as u32,
        }
    }
    const fn or_equal(first: Condition) -> Condition {
        let zero = flag(Flag::Zero);
        Condition {
            truth: first.truth | zero.truth,
            reads: first.reads | zero.reads,
        }
    }
    const fn less() -> Condition {
        let (sign, overflow) = (flag(Flag::Sign), flag(Flag::Overflow));
        Condition {
            truth: sign.truth ^ overflow.truth,
            reads: sign.reads | overflow.reads,
        }
    }
    [
        flag(Flag::Overflow),
        flag(Flag::Carry),
        flag(Flag::Zero),
        or_equal(flag(Flag::Carry)),
        flag(Flag::Sign),
        flag(Flag::Parity),
        less(),
        or_equal(less()),
    ]
};
