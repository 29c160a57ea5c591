//! Tells the fall-through ranges that can have run from those that cannot.
//!
//! Hardware makes the latter where it misses a branch: across a context switch, a stretch at a
//! privilege level that was not recorded, or a gap in a trace.

use super::Edge;
use super::step::Point;
use crate::model::{BranchKind, FileOffset};
use crate::process::{Place, Symbolizer};

/// No real code runs this many bytes without one taken branch.
const MAX_RUN: u32 = 1 << 20;

/// Why a range was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Impossible {
    /// One of its ends is in no known mapping.
    Unmapped,
    /// Its ends are in different binaries.
    SpansBinaries,
    /// It ends before it starts.
    Backwards,
    /// It is longer than 1 MiB.
    TooLong,
    /// It runs from one function into another.
    SpansFunctions,
    /// It runs past a branch that is always taken.
    PassesJump,
}

impl Impossible {
    /// The name in JSON.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Unmapped => "unmapped",
            Self::SpansBinaries => "spans_binaries",
            Self::Backwards => "backwards",
            Self::TooLong => "too_long",
            Self::SpansFunctions => "spans_functions",
            Self::PassesJump => "passes_jump",
        }
    }

    /// What is wrong, to follow a number.
    pub const fn describe(self) -> &'static str {
        match self {
            Self::Unmapped => "outside any known mapping",
            Self::SpansBinaries => "from one binary into another",
            Self::Backwards => "backwards",
            Self::TooLong => "longer than 1 MiB",
            Self::SpansFunctions => "from one function into another",
            Self::PassesJump => "past an unconditional branch",
        }
    }
}

/// The distance from a range's start to its end, if the addresses alone allow the range.
#[inline]
pub(super) fn run_length(start: Point, end: Point) -> Result<u32, Impossible> {
    if start.area == end.area
        && start.is_code()
        && let Some(length) = end.position.checked_sub(start.position)
        && length <= MAX_RUN.into()
    {
        return Ok(length as u32);
    }
    std::hint::cold_path();
    Err(if !start.is_code() || !end.is_code() {
        Impossible::Unmapped
    } else if start.area != end.area {
        Impossible::SpansBinaries
    } else if end.position < start.position {
        Impossible::Backwards
    } else {
        Impossible::TooLong
    })
}

/// Checks ranges against the code.
pub(super) struct Inspector<'a> {
    symbolizer: &'a Symbolizer,
    /// The unconditional branches that were seen, in order.
    jumps: Vec<Place>,
}

impl<'a> Inspector<'a> {
    pub fn new(edges: &[Edge], symbolizer: &'a Symbolizer) -> Self {
        use BranchKind::{Call, IndCall, IndJump, Jump, Ret};
        let always_taken =
            |edge: &&Edge| matches!(edge.kind, Some(Jump | IndJump | Call | IndCall | Ret));
        let jumps = edges
            .iter()
            .filter(always_taken)
            .filter_map(|edge| edge.from.place());
        // Generated code changes, so what is at one of its addresses says nothing for other times.
        let jumps = jumps.filter(|jump| symbolizer.binary(jump.binary).has_file_offsets());
        Self {
            symbolizer,
            jumps: jumps.collect(),
        }
    }

    pub fn check(&self, start: Place, end: FileOffset) -> Result<(), Impossible> {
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
