//! Reads the DWARF location expressions that say something about a register or an address.

use gimli::{Expression, Operation, Reader};

use super::access::Result;
use super::entries::Entry;
use super::instruction::Register;
use crate::binary::PagedReader;
use crate::model::Vaddr;

/// A register's contents plus a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Sum(pub Register, pub i64);

/// Where a variable is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    /// The variable's value is the register plus the constant.
    Value(Sum),
    /// The variable is in memory, at the register plus the constant.
    Memory(Sum),
    /// The variable's address is in memory, at the register plus the constant.
    Indirect(Sum),
    Static(Vaddr),
}

/// The location of a variable's bytes from `offset` on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    pub location: Storage,
    pub offset: u64,
    /// The size of the piece, or `None` if it is the whole variable.
    pub size: Option<u64>,
}

/// Reads a location expression of `entry`, and returns the pieces of it that are understood.
pub(super) fn pieces(
    entry: &Entry,
    expression: Expression<PagedReader>,
    frame_base: Option<Sum>,
) -> Result<Vec<Piece>> {
    entry.entries.spend(1 + expression.0.len())?;
    let (mut pieces, mut pending, mut offset) = (Vec::new(), Vec::new(), 0u64);
    let mut add = |operations: &[_], offset, size| {
        let location = locate(entry, operations, frame_base);
        pieces.extend(location.map(|location| Piece {
            location,
            offset,
            size,
        }));
    };
    for operation in expression.operations(entry.unit.encoding()) {
        match operation {
            Ok(Operation::Piece {
                size_in_bits,
                bit_offset: None,
            }) => {
                add(&pending, offset, Some(size_in_bits / 8));
                pending.clear();
                offset = offset.saturating_add(size_in_bits / 8);
            }
            Ok(Operation::Piece { .. }) | Err(_) => return Ok(pieces),
            Ok(operation) => pending.push(operation),
        }
    }
    add(&pending, offset, None);
    Ok(pieces)
}

fn locate(
    entry: &Entry,
    operations: &[Operation<PagedReader>],
    frame_base: Option<Sum>,
) -> Option<Storage> {
    use Operation::*;
    let named = |register: &gimli::Register| super::instruction::Register::general(register.0);
    let (first, mut rest) = operations.split_first()?;
    let mut sum = match (first, rest) {
        (Register { register }, []) => return Some(Storage::Value(Sum(named(register)?, 0))),
        (Address { address }, _) => return locate_static(*address, rest),
        (AddressIndex { index }, _) => {
            return locate_static(entry.unit.address(*index).ok()?, rest);
        }
        (CallFrameCFA, _) => Sum(super::instruction::Register::FRAME, 0),
        (FrameOffset { offset }, _) => Sum(frame_base?.0, frame_base?.1.wrapping_add(*offset)),
        (
            RegisterOffset {
                register, offset, ..
            },
            _,
        ) => Sum(named(register)?, *offset),
        _ => return None,
    };
    loop {
        let (addend, after) = match rest {
            [] => return Some(Storage::Memory(sum)),
            [StackValue] => return Some(Storage::Value(sum)),
            [Deref { size: 8, .. }] => return Some(Storage::Indirect(sum)),
            [Deref { size: 8, .. }, StackValue] => return Some(Storage::Memory(sum)),
            [PlusConstant { value }, after @ ..] => (*value as i64, after),
            [UnsignedConstant { value }, Minus, after @ ..] => (value.wrapping_neg() as i64, after),
            [SignedConstant { value }, Plus, after @ ..] => (*value, after),
            _ => return None,
        };
        (sum.1, rest) = (sum.1.wrapping_add(addend), after);
    }
}

/// LLVM merges globals, and then gives each as an offset from the first.
fn locate_static(address: u64, rest: &[Operation<PagedReader>]) -> Option<Storage> {
    let offset = match rest {
        [] => 0,
        [Operation::PlusConstant { value }] => *value,
        _ => return None,
    };
    (address != 0).then_some(Storage::Static(Vaddr(address.wrapping_add(offset))))
}
