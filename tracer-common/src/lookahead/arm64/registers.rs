//! The general and vector registers.

use bytemuck::Zeroable;

use crate::lookahead::core::value::{Value, low_bytes, opaque};

/// The number of a general or a vector register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u64);

impl Register {
    pub const X16: Self = Self(16);
    pub const X17: Self = Self(17);
    pub const LINK: Self = Self(30);
    /// The instruction decides whether this number means zero or the stack pointer.
    pub const ZERO_OR_SP: Self = Self(31);

    /// Lists of registers wrap around.
    #[inline(always)]
    pub const fn plus(self, distance: u64) -> Self {
        Self(self.0.wrapping_add(distance) % 32)
    }

    /// Where this vector register starts in [`Vectors`].
    #[inline(always)]
    pub const fn start(self) -> u64 {
        self.0 * 16
    }
}

/// x0 to x30, zero, and the stack pointer. The rest lets a mask bound an index.
#[derive(Zeroable)]
#[repr(C)]
pub struct General([Value; 64]);

impl General {
    const SP: u64 = 32;
    /// It takes what is written to the zero register.
    const DISCARDED: u64 = 33;

    #[inline(always)]
    pub fn get(&self, register: Register) -> Value {
        self.0[register.0 as usize % 32]
    }

    /// Writes the lowest `size` bytes, and clears the others.
    #[inline(always)]
    pub fn set(&mut self, register: Register, size: u64, value: Value) {
        self.0[Self::slot(register, Self::DISCARDED)] = value.truncate(size);
    }

    #[inline(always)]
    pub fn get_or_sp(&self, register: Register) -> Value {
        self.0[Self::slot(register, Self::SP)]
    }

    #[inline(always)]
    pub fn set_or_sp(&mut self, register: Register, size: u64, value: Value) {
        self.0[Self::slot(register, Self::SP)] = value.truncate(size);
    }

    #[inline(always)]
    pub fn sp(&self) -> Value {
        self.0[Self::SP as usize]
    }

    /// `last` is the slot that number 31 stands for.
    #[inline(always)]
    fn slot(register: Register, last: u64) -> usize {
        opaque(register.0 + (register.0 + 1) / 32 * (last - 31)) as usize % 64
    }
}

/// v0 to v31 and then a few spare registers, as one run of bytes.
#[derive(Zeroable)]
#[repr(C)]
pub struct Vectors {
    /// One bit for each register whose [extension](Self::extension) is up to date.
    extended: u64,
    words: [Value; 256],
}

impl Vectors {
    /// Holds a result until the operands have all been read.
    pub const RESULT: Register = Register(32);
    /// Holds operands that no register has as they are needed. It runs on into the next register.
    pub const SCRATCH: Register = Register(33);

    /// The element at byte `place`, which is a multiple of its size.
    #[inline(always)]
    pub fn element(&self, place: u64, size: u64) -> Value {
        let word = self.words[Self::slot(place)];
        word.shift_right(place % 8 * 8).truncate(size)
    }

    #[inline(always)]
    pub fn set_element(&mut self, place: u64, size: u64, value: Value) {
        self.extended &= !(1 << (place / 16 % 64));
        let (word, shift) = (&mut self.words[Self::slot(place)], place % 8 * 8);
        *word = word.merge(low_bytes(size) << shift, value.shift_left(shift));
    }

    #[inline(always)]
    pub fn low(&self, register: Register) -> Value {
        self.words[Self::slot(register.start())]
    }

    #[inline(always)]
    pub fn high(&self, register: Register) -> Value {
        self.words[Self::slot(register.start() + 8)]
    }

    #[inline(always)]
    pub fn set(&mut self, register: Register, low: Value, high: Value) {
        self.extended &= !(1 << (register.0 % 64));
        self.words[Self::slot(register.start())] = low.hidden();
        self.words[Self::slot(register.start() + 8)] = high.hidden();
    }

    /// Writes the lowest `size` bytes, which are 1 to 16, and clears the others.
    #[inline(always)]
    pub fn set_sized(&mut self, register: Register, size: u64, low: Value, high: Value) {
        let keeps_high = opaque(size / 16).wrapping_neg();
        let high = high.rearrange(|bits| bits & keeps_high);
        self.set(register, low.truncate(size), high);
    }

    /// Writes the lowest `size` bytes, which are 1 to 8, and clears the others.
    #[inline(always)]
    pub fn set_scalar(&mut self, register: Register, size: u64, value: Value) {
        self.set(register, value.truncate(size), Value::ZERO);
    }

    /// The spare register that holds bytes 16 to 31 of an SVE vector.
    #[inline(always)]
    pub const fn extension(register: Register) -> Register {
        Register(register.0 + 64)
    }

    /// Notes that a register's extension has been written. Any later write of the register undoes this.
    #[inline(always)]
    pub fn mark_extended(&mut self, register: Register) {
        self.extended |= 1 << (register.0 % 32);
    }

    /// Call this before reading a register's extension.
    #[inline(always)]
    pub fn refresh_extension(&mut self, register: Register) {
        if self.extended >> (register.0 % 32) & 1 == 0 {
            self.set(Self::extension(register), Value::UNKNOWN, Value::UNKNOWN);
        }
    }

    #[inline(always)]
    pub fn forget(&mut self) {
        self.extended = 0;
        for word in &mut self.words[..64] {
            *word = Value::UNKNOWN;
        }
    }

    #[inline(always)]
    fn slot(place: u64) -> usize {
        opaque(place / 8) as usize % 256
    }
}
