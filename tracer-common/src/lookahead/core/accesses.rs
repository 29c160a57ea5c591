//! The list of a trace's loads and stores. It holds addresses and sizes, and never values.

use bytemuck::{Pod, Zeroable};

use super::timing::LoadTime;
use super::value::opaque;
use crate::branch::RuntimeAddr;

/// A trace lists its first accesses, up to this many.
pub const MAX_ACCESSES: usize = 256;

const SIZE_SHIFT: u64 = 56;
const KIND_SHIFT: u64 = 62;

/// What an instruction did with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AccessKind {
    /// It read.
    Load,
    /// It wrote.
    Store,
    /// It read and wrote in one indivisible step.
    Atomic,
}

impl AccessKind {
    /// The name in text and JSON.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Store => "store",
            Self::Atomic => "atomic",
        }
    }
}

/// One access, as the ring buffer and recordings hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct PackedAccess {
    /// The instruction.
    pub ip: RuntimeAddr,
    /// From the lowest bit: 56 bits of address, 6 of the size less one, and 2 of kind.
    word: u64,
}

impl PackedAccess {
    /// `size` is 1 to 64 bytes.
    #[inline(always)]
    pub fn new(ip: RuntimeAddr, address: RuntimeAddr, size: u64, kind: AccessKind) -> Self {
        let word = (address.0 % (1 << SIZE_SHIFT))
            | (size.wrapping_sub(1) % 64) << SIZE_SHIFT
            | (kind as u64) << KIND_SHIFT;
        Self { ip, word }
    }

    /// The first byte that was accessed.
    pub fn address(self) -> RuntimeAddr {
        RuntimeAddr(self.word % (1 << SIZE_SHIFT))
    }

    /// How many bytes were accessed.
    pub fn size(self) -> u8 {
        (self.word >> SIZE_SHIFT) as u8 % 64 + 1
    }

    /// `None` if the bits stand for no kind that this release has.
    pub fn kind(self) -> Option<AccessKind> {
        let kinds = [AccessKind::Load, AccessKind::Store, AccessKind::Atomic];
        kinds.get((self.word >> KIND_SHIFT) as usize).copied()
    }
}

#[derive(Zeroable)]
#[repr(C)]
pub struct Accesses {
    count: u64,
    /// How many of them belong to instructions before the current one.
    completed: u64,
    list: [PackedAccess; MAX_ACCESSES],
    pub(super) times: [LoadTime; MAX_ACCESSES],
}

impl Accesses {
    #[inline(always)]
    pub fn clear(&mut self) {
        (self.count, self.completed) = (0, 0);
    }

    /// Notes that the instruction of the latest accesses has run to its end.
    #[inline(always)]
    pub fn complete(&mut self) {
        self.completed = self.count;
    }

    /// Drops the accesses of the current instruction, which will be run again.
    #[inline(always)]
    pub fn take_back_latest(&mut self) {
        self.count = self.completed;
    }

    /// Returns its number, counted from 1, or 0 if that is past a byte's range.
    #[inline(always)]
    pub(super) fn push(&mut self, access: PackedAccess, time: LoadTime) -> u8 {
        let index = self.count as usize;
        if index >= MAX_ACCESSES {
            return 0;
        }
        (self.list[index], self.times[index]) = (access, time);
        self.count += 1;
        self.count as u8
    }

    #[inline(always)]
    pub(super) fn list(&self, with_latest: bool) -> &[PackedAccess] {
        let count = opaque(if with_latest {
            self.count
        } else {
            self.completed
        });
        self.list.get(..count as usize).unwrap_or_default()
    }
}
