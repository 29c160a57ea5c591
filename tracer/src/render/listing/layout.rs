//! What a caller asks of a sheet, and the lines that it gets.

use crate::analysis::annotate::{InlinedCopy, Instruction, OwnLines};
use crate::analysis::predictability::Predictability;
use crate::analysis::slow_loads::{LoadFigures, SlowLoads};

/// How much of a function to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Every instruction.
    All,
    /// The blocks that were seen to run.
    Hot,
}

/// How to lay a listing out.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub(crate) struct Layout<'a> {
    /// How much of the function to show.
    pub detail: Detail,
    /// The columns to fit source, names and remarks into. Assembly is never cut.
    pub width: Option<usize>,
    /// Gives a column of estimated miss rates.
    pub estimates: Option<&'a Predictability>,
    /// Gives columns for the times of loads.
    pub loads: Option<SlowLoads<'a>>,
    /// Without these, the user's own line is named but not quoted where a library was inlined.
    pub own_lines: Option<&'a OwnLines>,
    /// Folds all other code of the function.
    pub only: Option<&'a InlinedCopy>,
}

impl Layout<'_> {
    /// A layout of any width, with nothing but what the listing holds.
    pub(crate) fn new(detail: Detail) -> Self {
        Self {
            detail,
            width: None,
            estimates: None,
            loads: None,
            own_lines: None,
            only: None,
        }
    }

    pub(super) fn load_at(&self, instruction: &Instruction) -> Option<LoadFigures> {
        self.loads?.at(instruction.place.into())
    }

    pub(super) fn shows(&self, instruction: &Instruction) -> bool {
        self.only
            .is_none_or(|copy| copy.contains(instruction.place))
    }
}

/// What a part of a line is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// A figure for code that is at least half as hot as the hottest.
    Hot,
    /// A figure for code that is at least a twentieth as hot as the hottest.
    Warm,
    /// Code that ran, and its figures.
    Plain,
    /// What matters less: addresses, and code that was not seen to run.
    Faint,
    /// The margin of arrows.
    Arrow,
    /// A symbol.
    Name,
    /// Source code.
    Source,
    /// A data type and its member.
    Type,
}

/// One line. Its text is safe for a terminal.
#[derive(Clone, Debug)]
pub(crate) struct Line {
    /// Its parts, from the left.
    pub spans: Vec<(Role, String)>,
    /// The index of the instruction that the line shows. A line of source or of targets has none.
    pub instruction: Option<usize>,
    /// The basic block that it belongs to, unless it stands for folded code.
    pub block: Option<usize>,
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
