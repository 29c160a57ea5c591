//! The form in which the commonest instructions are kept and run.

use bytemuck::Zeroable;

use crate::lookahead::core::value::opaque;
use crate::lookahead::x86::flags::carries;
use crate::lookahead::x86::registers::Register;

/// What a micro-operation does. Its operands are the register `a`, and `b`, which stands for
/// `base + constant + (index << detail)`. Only an address has an index, so the others can use the
/// detail for something else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum Kind {
    /// The thread goes on in the block at [`Register::IP`].
    Enter,
    /// The code from here on has not run yet.
    Untranslated,
    /// The block has no more room, and the next one starts at `b`.
    Continue,
    /// The instruction needs the full interpreter. The constant is its number in the cache.
    Interpret,
    /// Copies `b`.
    Copy,
    /// Loads from `b`, and puts the address of the next word into `a`, as `pop` needs.
    Load,
    /// Stores `a` at `b`, and puts that address into the destination, as `push` needs.
    Store,
    /// Computes and sets the flags. The detail is an [`Arithmetic`].
    Arithmetic,
    /// Puts `b` into the low bytes of the destination, and keeps the others.
    Merge,
    /// The detail is the size of `b`.
    SignExtend,
    /// `inc` and `dec`.
    AddKeepingCarry,
    Multiply,
    /// For this and the next four, the detail is 1 if the flags stay as they are.
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    RotateLeft,
    RotateRight,
    /// For this and the next two, the detail is the opcode, which holds the condition.
    JumpIf,
    MoveIf,
    SetIf,
    /// For this and the next, the detail is 1 if it is indirect.
    Jump,
    /// Its size is the instruction's length.
    Call,
    Return,
}

impl Kind {
    /// How long the CPU takes for one that computes a result. It copies by renaming registers.
    #[inline(always)]
    pub fn cycles(self) -> u64 {
        const TWO_BITS_EACH: u64 = 0x5555_5555_5555_5555 & !(3 << (2 * Kind::Copy as u64))
            | 3 << (2 * Kind::Multiply as u64);
        TWO_BITS_EACH.wrapping_shr(2 * self as u32) & 3
    }
}

/// The commonest operations. Each is a set of bits that choose terms, so that all of them run
/// without a branch that the CPU could mispredict.
#[derive(Clone, Copy)]
pub struct Arithmetic(pub u8);

impl Arithmetic {
    pub const ADD: Self = Self(1);
    const NEGATES: Self = Self(2);
    pub const SUBTRACT: Self = Self(Self::ADD.0 | Self::NEGATES.0);
    pub const AND: Self = Self(4);
    pub const XOR: Self = Self(8);
    pub const OR: Self = Self(Self::AND.0 | Self::XOR.0);

    /// The result, and the carry or borrow out of each bit.
    #[inline(always)]
    pub fn apply(self, a: u64, b: u64) -> (u64, u64) {
        let ones_if = |term: Self| opaque(u64::from(self.0 / term.0 % 2)).wrapping_neg();
        let (adds, negates) = (ones_if(Self::ADD), ones_if(Self::NEGATES));
        // A difference is the complement of `!a + b`.
        let sum = (a ^ negates).wrapping_add(b);
        let logical = a & b & ones_if(Self::AND) | (a ^ b) & ones_if(Self::XOR);
        (
            (sum ^ negates) & adds | logical,
            carries(a ^ negates, b, sum) & adds,
        )
    }
}

/// Where a micro-operation's instruction is in its block's window.
#[derive(Clone, Copy, Debug, Zeroable)]
pub struct Position(u8);

impl Position {
    const LATER: u8 = 0x80;

    /// For the first micro-operation of the instruction at this offset.
    #[inline(always)]
    pub fn first(offset: u64) -> Self {
        Self(offset as u8)
    }

    /// For the instruction's other micro-operations.
    #[inline(always)]
    pub fn later(self) -> Self {
        Self(self.0 | Self::LATER)
    }

    #[inline(always)]
    pub fn is_first(self) -> bool {
        self.0 & Self::LATER == 0
    }

    #[inline(always)]
    pub fn offset(self) -> u64 {
        (self.0 & !Self::LATER).into()
    }
}

/// A whole instruction or a part of one. Only an instruction's last part changes anything that
/// its others read, so the full interpreter can take over at any part and start again.
#[derive(Clone, Copy, Debug, Zeroable)]
#[repr(C)]
pub struct MicroOp {
    pub kind: Kind,
    pub position: Position,
    /// The size of the operation in bytes. Its result is filled up with zeros.
    pub size: u8,
    pub destination: Register,
    pub a: Register,
    pub index: Register,
    pub base: Register,
    /// The scale of an address, or what [`Kind`] says.
    pub detail: u8,
    pub constant: u64,
}

impl MicroOp {
    /// The number of the block that a direct branch last led to, which is only a guess. A branch has
    /// no use for `destination` and `a`, so those hold it.
    #[inline(always)]
    pub fn link(&self) -> u64 {
        u16::from_le_bytes([self.destination.0, self.a.0]).into()
    }

    #[inline(always)]
    pub fn set_link(&mut self, block: u64) {
        [self.destination.0, self.a.0] = (block as u16).to_le_bytes();
    }

    /// One with no operands.
    #[inline(always)]
    pub fn bare(kind: Kind, position: Position) -> Self {
        Self {
            kind,
            position,
            size: 8,
            destination: Register::DISCARD,
            a: Register::ZERO,
            base: Register::ZERO,
            index: Register::ZERO,
            detail: 0,
            constant: 0,
        }
    }
}
