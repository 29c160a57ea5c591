//! Decides which branches are wanted. The kernel and user space apply this same test.

use bytemuck::{Pod, Zeroable};

use crate::branch::{Branch, BranchFlags, BranchKind, RuntimeAddr};

/// A set of branch kinds.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct KindSet(u32);

impl KindSet {
    /// The set of these kinds.
    pub const fn of(mut kinds: &[BranchKind]) -> Self {
        let mut bits = 0;
        while let [kind, rest @ ..] = kinds {
            bits |= 1 << *kind as u32;
            kinds = rest;
        }
        Self(bits)
    }

    /// The kinds that are in either set.
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether no kind is in the set.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// Conditions that a branch must all meet. The default lets every branch through.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct BranchFilter {
    /// With `range_end`, addresses that hold at least one end of the branch.
    pub range_start: RuntimeAddr,
    /// The first address past the range, or 0 if there is no range.
    pub range_end: RuntimeAddr,
    /// The kinds to keep, or none for all. A branch of unknown kind is kept.
    pub kinds: KindSet,
    /// The fewest cycles since the branch before.
    pub min_cycles: u16,
    /// Any of the constants below.
    pub conditions: u16,
}

impl BranchFilter {
    /// The target is in user space.
    pub const USER: u16 = 1;
    /// The target is in the kernel.
    pub const KERNEL: u16 = 1 << 1;
    /// The branch was mispredicted.
    pub const MISPREDICTED: u16 = 1 << 2;
    /// The branch ran inside a transaction.
    pub const IN_TRANSACTION: u16 = 1 << 3;
    /// The branch ran outside any transaction.
    pub const OUTSIDE_TRANSACTION: u16 = 1 << 4;
    /// The branch aborted a transaction. As in perf, this is one more kind beside `kinds`.
    pub const ABORT: u16 = 1 << 5;

    /// Whether this lets every branch through.
    pub const fn is_empty(&self) -> bool {
        self.range_end.0 == 0 && self.kinds.is_empty() && self.min_cycles | self.conditions == 0
    }

    /// Whether the branch is wanted.
    #[inline]
    pub fn keeps(&self, branch: &Branch) -> bool {
        let flags = branch.flags;
        let to_kernel = branch.to.in_kernel_half();
        let in_range = |addr| self.range_start <= addr && addr < self.range_end;
        self.holds(Self::USER, !to_kernel)
            && self.holds(Self::KERNEL, to_kernel)
            && self.holds(Self::MISPREDICTED, flags.0 & BranchFlags::MISPREDICTED != 0)
            && self.holds(Self::IN_TRANSACTION, flags.in_transaction())
            && self.holds(Self::OUTSIDE_TRANSACTION, !flags.in_transaction())
            && flags.cycles().unwrap_or(0) >= self.min_cycles
            && (self.range_end.0 == 0 || in_range(branch.from) || in_range(branch.to))
            && self.keeps_kind(flags)
    }

    const fn holds(&self, condition: u16, met: bool) -> bool {
        met || self.conditions & condition == 0
    }

    const fn keeps_kind(&self, flags: BranchFlags) -> bool {
        let wants_aborts = self.conditions & Self::ABORT != 0;
        if wants_aborts && flags.aborted() {
            return true;
        }
        if self.kinds.is_empty() {
            return !wants_aborts;
        }
        // Bit 0 stands for an unknown kind.
        (self.kinds.0 | 1) >> (flags.kind_code() & 31) & 1 != 0
    }
}
