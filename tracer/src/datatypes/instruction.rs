//! What an instruction of either architecture does to addresses.

use std::ops::Range;

use crate::isa::{Control, FlowGraph, Node};
use crate::model::Vaddr;

/// A general register, by its DWARF number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Register(pub u8);

impl Register {
    /// A pseudo-register that holds the canonical frame address. No instruction writes it.
    pub(super) const FRAME: Self = Self(32);
    pub(super) const COUNT: usize = 33;

    pub(super) fn general(number: u16) -> Option<Self> {
        (number < Self::FRAME.0.into()).then_some(Self(number as u8))
    }
}

/// An instruction set and its calling convention.
pub(super) struct InstructionSet {
    /// Decodes all of some code. If it `is_relocatable`, no immediate in it is an address.
    pub decode: fn(code: &[u8], start: Vaddr, is_relocatable: bool) -> Vec<Instruction>,
    pub stack_pointer: Register,
    /// The stack pointer on entry to a function, as an offset from the canonical frame address.
    pub entry_offset: i64,
    pub caller_saved: &'static [Range<u8>],
    pub callee_saved: &'static [Range<u8>],
    /// The registers that hold a function's result.
    pub results: [Register; 2],
}

/// `base + index * scale + displacement`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Address {
    pub base: Option<Register>,
    pub index: Option<(Register, u64)>,
    pub displacement: i64,
    /// The displacement can be the address of static data, and not just an offset.
    pub can_be_absolute: bool,
}

impl Address {
    pub(super) fn at(base: Register, displacement: i64) -> Self {
        Self {
            base: Some(base),
            displacement,
            ..Self::default()
        }
    }

    pub(super) fn indexed(base: Option<Register>, index: Register, scale: u64) -> Self {
        Self {
            base,
            index: Some((index, scale)),
            ..Self::default()
        }
    }

    pub(super) fn absolute(address: u64) -> Self {
        Self {
            displacement: address as i64,
            can_be_absolute: true,
            ..Self::default()
        }
    }
}

/// What sort of memory an instruction reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Memory {
    Data {
        address: Address,
        size: u64,
    },
    /// A push or pop, or the return address.
    Frame,
    ThreadLocal,
}

/// One change to a register or to memory. An offset counts from the instruction's [`Memory::Data`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// A move, or arithmetic that could compute an address.
    Compute(Register, Address),
    /// A conditional move. The first register gets one of the other two, and `None` stands for
    /// zero.
    Select(Register, Option<Register>, Option<Register>),
    Constant(Register, i64),
    /// The first register gets the product of the next two, plus the last.
    MultiplyAdd(Register, [Register; 2], Option<Register>),
    /// The register gets the word at an offset.
    Load(Register, i64),
    /// The word at an offset gets the register.
    Store(Register, i64),
    /// The memory is written.
    Overwrite,
    /// The register gets the thread pointer.
    ThreadPointer(Register),
    /// Any other write to the register.
    Forget(Register),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Instruction {
    pub start: Vaddr,
    pub length: u8,
    pub control: Control,
    pub memory: Option<Memory>,
    /// The effects, in order. The memory operand's address is computed before any of them applies.
    pub effects: Vec<Effect>,
}

impl Instruction {
    pub(super) fn end(&self) -> Vaddr {
        Vaddr(self.start.0.wrapping_add(self.length.into()))
    }
}

impl Node for Instruction {
    fn addresses(&self) -> Range<Vaddr> {
        self.start..self.end()
    }

    fn control(&self) -> Control {
        self.control
    }
}

pub(super) type Graph = FlowGraph<Instruction>;
