//! Finds the fall-through ranges that cannot have run.
//!
//! Hardware produces such a range where it misses a branch: across a context switch, a stretch at a
//! privilege level that was not recorded, or a gap in its log.

use super::packed_site::PackedSite;
use crate::model::{BranchKind, FileOffset};
use crate::process::{Place, Symbolizer};
use crate::profile::Impossible;

/// No real code runs this many bytes without one taken branch.
const MAX_RANGE_LENGTH: u32 = 1 << 20;

/// The distance from a range's start to its end, if the addresses alone allow the range.
#[inline]
pub(crate) fn range_length(start: PackedSite, end: PackedSite) -> Result<u32, Impossible> {
    if start.binary == end.binary
        && start.is_in_binary()
        && let Some(length) = end.offset.checked_sub(start.offset)
        && length <= MAX_RANGE_LENGTH.into()
    {
        return Ok(length as u32);
    }
    std::hint::cold_path();
    Err(if !start.is_in_binary() || !end.is_in_binary() {
        Impossible::Unmapped
    } else if start.binary != end.binary {
        Impossible::SpansBinaries
    } else if end.offset < start.offset {
        Impossible::Backwards
    } else {
        Impossible::TooLong
    })
}

/// Checks ranges against the bounds of functions, and against the branches that were seen.
pub(crate) struct RangeChecker<'a> {
    symbolizer: &'a Symbolizer,
    /// The sources of the unconditional branches that were seen, sorted.
    jumps: Vec<Place>,
}

impl<'a> RangeChecker<'a> {
    /// `branches` are the sources and kinds of the executed branches, sorted by source.
    pub(crate) fn new(
        branches: impl Iterator<Item = (Place, BranchKind)>,
        symbolizer: &'a Symbolizer,
    ) -> Self {
        use BranchKind::{Call, IndCall, IndJump, Jump, Ret};
        let jumps = branches
            .filter(|(_, kind)| matches!(kind, Jump | IndJump | Call | IndCall | Ret))
            .map(|(source, _)| source);
        // Generated code is overwritten, so a jump that was seen there may since have gone.
        let jumps = jumps.filter(|jump| symbolizer.binary(jump.binary).has_file_offsets());
        Self {
            symbolizer,
            jumps: jumps.collect(),
        }
    }

    pub(crate) fn check(&self, start: Place, end: FileOffset) -> Result<(), Impossible> {
        let binary = self.symbolizer.binary(start.binary);
        if binary
            .function(start.offset)
            .is_some_and(|function| function.end <= end)
            && binary.function(end).is_some()
        {
            return Err(Impossible::SpansFunctions);
        }
        match self
            .jumps
            .get(self.jumps.partition_point(|jump| *jump < start))
        {
            Some(jump) if jump.binary == start.binary && jump.offset < end => {
                Err(Impossible::PassesJump)
            }
            _ => Ok(()),
        }
    }
}
