//! The reasons why a fall-through range cannot have run.

/// Why a range was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Impossible {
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
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Unmapped => "unmapped",
            Self::SpansBinaries => "spans_binaries",
            Self::Backwards => "backwards",
            Self::TooLong => "too_long",
            Self::SpansFunctions => "spans_functions",
            Self::PassesJump => "passes_jump",
        }
    }

    /// The reason in words, phrased to follow a number of ranges.
    pub(crate) const fn describe(self) -> &'static str {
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
