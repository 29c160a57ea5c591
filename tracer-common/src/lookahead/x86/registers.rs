//! The register files. Operands that are not registers get numbers here too, so that an
//! instruction reads all its operands in one way, without a branch.

use core::ops::{Index, IndexMut};

use bytemuck::Zeroable;

use crate::lookahead::core::value::{Value, low_bytes, opaque};

/// A place in a register file. 0 to 31 are the CPU's own, as instructions number them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
pub struct Register(pub u8);

impl Register {
    pub const AX: Self = Self(0);
    pub const CX: Self = Self(1);
    pub const DX: Self = Self(2);
    pub const BX: Self = Self(3);
    pub const SP: Self = Self(4);
    pub const BP: Self = Self(5);
    pub const SI: Self = Self(6);
    pub const DI: Self = Self(7);
    /// The memory operand, after it is loaded or before it is stored. The bits that extend a
    /// register's number, or pick its second byte, leave this number as it is.
    pub const MEMORY: Self = Self(57);
    /// Always zero.
    pub const ZERO: Self = Self(58);
    /// Takes the results that an instruction throws away.
    pub const DISCARD: Self = Self(59);
    pub const IMMEDIATE: Self = Self(35);
    /// Always one.
    pub const ONE: Self = Self(36);
    /// The address of the next instruction.
    pub const IP: Self = Self(37);
    pub const FS_BASE: Self = Self(38);
    /// Always unknown.
    pub const GS_BASE: Self = Self(39);
    /// The first of AVX-512's eight mask registers, which are kept with the general ones.
    pub const K0: Self = Self(40);
    /// The rounding mode and exception masks of SSE.
    pub const MXCSR: Self = Self(48);

    /// Added to the first four registers' numbers, names their second byte.
    pub const HIGH_BYTE: u8 = 64;
    pub const AH: Self = Self(Self::HIGH_BYTE);

    /// Whether it is one of the CPU's general registers.
    #[inline(always)]
    pub const fn is_general(self) -> bool {
        self.0 < 32
    }

    #[inline(always)]
    const fn shift(self) -> u64 {
        (self.0 & Self::HIGH_BYTE) as u64 / 8
    }
}

/// The value of each [`Register`]. The first 64 places are used. The others spare [`Self::plain`] a
/// bounds check.
#[derive(Zeroable)]
pub struct Registers([Value; 256]);

impl Index<Register> for Registers {
    type Output = Value;

    #[inline(always)]
    fn index(&self, register: Register) -> &Value {
        &self.0[usize::from(register.0) % 64]
    }
}

impl IndexMut<Register> for Registers {
    #[inline(always)]
    fn index_mut(&mut self, register: Register) -> &mut Value {
        &mut self.0[usize::from(register.0) % 64]
    }
}

impl Registers {
    /// A register that is not named by its second byte.
    #[inline(always)]
    pub fn plain(&mut self, register: Register) -> &mut Value {
        &mut self.0[usize::from(register.0)]
    }

    /// An operand, in the low bytes of the result. Those above its size are left in.
    #[inline(always)]
    pub fn read(&self, register: Register) -> Value {
        self[register].shift_right(register.shift())
    }

    /// Writes as the CPU does: four bytes clear the upper half, one or two leave the rest alone.
    #[inline(always)]
    pub fn write(&mut self, register: Register, size: u64, value: Value) {
        self[register] = if size >= 4 {
            value.truncate(size)
        } else {
            let shift = register.shift();
            self[register].merge(low_bytes(size) << shift, value.shift_left(shift))
        };
    }
}

/// The 32 vector registers, and after them those from [`Register::MEMORY`] on.
#[derive(Zeroable)]
pub struct Vectors([Vector; 32 + Vectors::LIFT]);

impl Vectors {
    const LIFT: usize = 64 - Register::MEMORY.0 as usize;

    /// This uses arithmetic, because the verifier follows its bounds better than those of a
    /// comparison.
    #[inline(always)]
    fn place(register: Register) -> usize {
        let number = usize::from(register.0);
        number % 32 + (opaque(number as u64 / 32) % 2) as usize * Self::LIFT
    }
}

impl Index<Register> for Vectors {
    type Output = Vector;

    #[inline(always)]
    fn index(&self, register: Register) -> &Vector {
        &self.0[Self::place(register)]
    }
}

impl IndexMut<Register> for Vectors {
    #[inline(always)]
    fn index_mut(&mut self, register: Register) -> &mut Vector {
        &mut self.0[Self::place(register)]
    }
}

/// The 64-bit lanes in a ZMM register.
pub const LANES: u64 = 8;

/// A ZMM register.
#[derive(Zeroable)]
pub struct Vector(pub [Value; LANES as usize]);

impl Vector {
    /// The mask must come last: Linux 6.1's verifier forgets all bounds at an `or`.
    #[inline(always)]
    fn place(lane: u64) -> usize {
        (opaque(lane) % LANES) as usize
    }

    #[inline(always)]
    pub fn lane(&self, index: u64) -> Value {
        self.0[Self::place(index)]
    }

    #[inline(always)]
    pub fn set_lane(&mut self, index: u64, value: Value) {
        self.0[Self::place(index)] = value;
    }

    #[inline(always)]
    pub fn clear(lanes: &mut [Value]) {
        // If the compiler saw the zeros it would emit `memset`, which eBPF does byte by byte.
        lanes.fill(Value {
            bits: opaque(0),
            unknown: opaque(0),
        });
    }

    /// The `size` bytes at byte `offset`, which do not straddle two lanes.
    #[inline(always)]
    pub fn element(&self, offset: u64, size: u64) -> Value {
        self.lane(offset / 8)
            .shift_right(offset % 8 * 8)
            .truncate(size)
    }

    #[inline(always)]
    pub fn set_element(&mut self, offset: u64, size: u64, value: Value) {
        let (lane, shift) = (&mut self.0[Self::place(offset / 8)], offset % 8 * 8);
        *lane = lane.merge(low_bytes(size) << shift, value.shift_left(shift));
    }

    #[inline(always)]
    pub fn forget(&mut self) {
        for lane in &mut self.0 {
            lane.unknown = u64::MAX;
        }
    }
}
