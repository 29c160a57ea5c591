//! The step, which is the unit that the aggregator counts branches by.
//!
//! ```text
//!   target of the          source of         target of
//!   branch before          this branch       this branch
//!        |---- the range ------>|- - - - - - - - >|
//! ```
//!
//! Counting a branch and its fall-through range together takes one table look-up instead of two.
//! Steps are split into edges and blocks only when a profile is made.

use std::hash::{Hash, Hasher};

use bytemuck::NoUninit;

use super::packed_site::PackedSite;
use crate::model::BranchFlags;
use crate::process::Classified;

/// A taken branch with its flags, and the fall-through range that led to it. It is packed into 32
/// bytes, so that the table of steps stays small and quick to search.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Eq, NoUninit)]
pub(crate) struct Step {
    /// The [`PackedSite::offset`] of the source and of the target.
    offsets: [u64; 2],
    /// The [`PackedSite::binary`] of the source and of the target.
    binaries: [u32; 2],
    /// The low bits of the branch's flags, and the two marks below. Any cycle count is stored as 1,
    /// so that executions of different durations are the same step.
    flags: u32,
    /// How many bytes before the source the range began, or [`Self::NO_RANGE`].
    range_length: u32,
}

impl Step {
    const NO_RANGE: u32 = u32::MAX;
    /// The branch's flags up to the extended type, without the cycle count.
    const KEPT_FLAGS: u32 = 0x3ff0_000f;
    /// The mark of [`Self::may_be_duplicate`].
    const MAY_BE_DUPLICATE: u32 = 1 << 30;
    /// The mark of [`Self::is_exact`].
    const EXACT: u32 = 1 << 31;
    const MARKS: u32 = Self::MAY_BE_DUPLICATE | Self::EXACT;

    #[inline]
    pub(crate) fn new(
        [from, to]: [PackedSite; 2],
        flags: BranchFlags,
        range_length: Option<u32>,
        exact: bool,
    ) -> Self {
        let timed = u32::from(flags.cycles().is_some()) << BranchFlags::CYCLES_SHIFT;
        let flags = flags.0 as u32 & Self::KEPT_FLAGS | timed | if exact { Self::EXACT } else { 0 };
        Self {
            offsets: [from.offset, to.offset],
            binaries: [from.binary, to.binary],
            flags,
            range_length: range_length.unwrap_or(Self::NO_RANGE),
        }
    }

    /// The branch's source and target.
    #[inline]
    pub(crate) fn ends(&self) -> [PackedSite; 2] {
        [0, 1].map(|end| PackedSite {
            binary: self.binaries[end],
            offset: self.offsets[end],
        })
    }

    pub(crate) fn flags(&self) -> BranchFlags {
        BranchFlags((self.flags & !Self::MARKS).into())
    }

    /// Where the range that led to the branch began, if that is known.
    pub(crate) fn range_start(&self) -> Option<PackedSite> {
        (self.range_length != Self::NO_RANGE).then(|| PackedSite {
            binary: self.binaries[0],
            offset: self.offsets[0] - u64::from(self.range_length),
        })
    }

    /// Whether the step comes from look-ahead, which misses no branch. Its range needs no check.
    pub(crate) fn is_exact(&self) -> bool {
        self.flags & Self::EXACT != 0
    }

    /// Whether the branch was the newest entry of its stack, and equal to the entry before it.
    /// Skylake sometimes records its newest entry twice. A short loop gives two equal entries as
    /// well, so the entry counts as a duplicate only if the range between the two is impossible.
    pub(crate) fn may_be_duplicate(&self) -> bool {
        self.flags & Self::MAY_BE_DUPLICATE != 0
    }

    pub(crate) fn mark_as_possible_duplicate(&mut self) {
        self.flags |= Self::MAY_BE_DUPLICATE;
    }

    /// Sets the branch's kind. Where the hardware named the compare of a fused compare-and-branch,
    /// this also moves the source forward to the branch instruction.
    pub(crate) fn apply(&mut self, Classified { kind, shift }: Classified) {
        self.flags = self.flags().with_kind(kind).0 as u32 | self.flags & Self::MARKS;
        if let Some(offset) = self.offsets[0].checked_add(shift.into()) {
            self.offsets[0] = offset;
            self.range_length = self.range_length.saturating_add(shift.into());
        }
    }
}

impl PartialEq for Step {
    /// Compares four words with a single conditional branch.
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let [a, b]: [[u64; 4]; 2] = [*self, *other].map(bytemuck::cast);
        (a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]) == 0
    }
}

impl Hash for Step {
    /// Hashing two 128-bit words takes half the multiplications of hashing the six fields.
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let [first, second]: [u128; 2] = bytemuck::cast(*self);
        state.write_u128(first);
        state.write_u128(second);
    }
}
