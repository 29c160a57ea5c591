//! The figures that the hardware and the blocks give for a row of branches. The text table, `top`
//! and the HTML page all take their columns from this list.

use std::fmt::{self, Display};

use super::number::{Decimal, Percent};
use crate::analysis::report::{End, Row, View};
use crate::model::Speculation::{CorrectPath, NonSpeculative, WrongPath};

pub(super) const TAKEN: &str = "How often the branch was taken, out of the times that it ran";
pub(super) const MISPREDICTS: &str = "Counted by the hardware, which sees only taken branches";
pub(super) const MISPREDICT_RATE: &str = "Out of the times that the branch was taken, not of all \
    the times that it ran: the hardware sees only taken branches";

/// One column. A row that has no value for it leaves its cell empty.
pub(super) struct Figure {
    /// The heading on the page.
    pub title: &'static str,
    /// The heading in a terminal, if there is room for the column there.
    pub terminal_title: Option<&'static str>,
    /// What the page says that the column means.
    pub hint: Option<&'static str>,
    pub value: Value,
    only_in: Option<View>,
}

/// What a figure measures, and how to get it from a row.
#[derive(Clone, Copy)]
pub(super) enum Value {
    Count(fn(&Row) -> Option<u64>),
    /// A part of the row's own count.
    Rate(fn(&Row) -> Option<f64>),
    /// A part of the whole table.
    Share(fn(&Row) -> Option<f64>),
    Mean(fn(&Row) -> Option<f64>),
}

static FIGURES: [Figure; 11] = [
    Figure {
        terminal_title: Some("Est. share"),
        hint: Some(
            "An estimate of its share of all executions. Sampling by time finds slow code too often, and this corrects for that",
        ),
        ..Figure::new("Estimated share", Value::Share(|row| row.estimated_share))
    },
    Figure {
        hint: Some(TAKEN),
        ..Figure::new("Taken", Value::Rate(|row| row.taken_rate))
    },
    Figure {
        terminal_title: None,
        hint: Some(MISPREDICTS),
        ..Figure::new("Mispredicts", Value::Count(|row| row.mispredicts))
    },
    Figure {
        terminal_title: Some("Mispredicted"),
        hint: Some(MISPREDICT_RATE),
        ..Figure::new("Mispredict rate", Value::Rate(|row| row.mispredict_rate))
    },
    Figure {
        hint: Some("The cycles since the taken branch before"),
        ..Figure::new("Mean cycles", Value::Mean(|row| row.mean_cycles))
    },
    Figure {
        only_in: Some(View::Block),
        ..Figure::new("Of all cycles", Value::Share(|row| row.cycles_share))
    },
    Figure::new(
        "Speculative",
        Value::Count(|row| row.spec.get(CorrectPath.name()).copied()),
    ),
    Figure::new(
        "Non-speculative",
        Value::Count(|row| row.spec.get(NonSpeculative.name()).copied()),
    ),
    Figure::new(
        "Wrong path",
        Value::Count(|row| row.spec.get(WrongPath.name()).copied()),
    ),
    Figure::new("In tx", Value::Count(|row| row.in_tx)),
    Figure::new("Aborts", Value::Count(|row| row.aborts)),
];

impl Figure {
    const fn new(title: &'static str, value: Value) -> Self {
        Self {
            title,
            terminal_title: Some(title),
            hint: None,
            value,
            only_in: None,
        }
    }

    /// The figures of a view, from left to right.
    pub(super) fn of(view: View) -> impl Iterator<Item = &'static Self> {
        FIGURES
            .iter()
            .filter(move |it| it.only_in.is_none_or(|only| only == view))
    }
}

/// A figure of one row, as a terminal shows it.
pub(super) enum Cell {
    Count(u64),
    Percent(Percent),
    Decimal(Decimal),
}

impl Value {
    pub(super) fn cell(self, row: &Row) -> Option<Cell> {
        Some(match self {
            Self::Count(of) => Cell::Count(of(row)?),
            Self::Rate(of) => Cell::Percent(Percent(of(row)?, 1)),
            Self::Share(of) => Cell::Percent(Percent(of(row)?, 2)),
            Self::Mean(of) => Cell::Decimal(Decimal(of(row)?, 1)),
        })
    }
}

impl Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(f),
            Self::Percent(percent) => percent.fmt(f),
            Self::Decimal(decimal) => decimal.fmt(f),
        }
    }
}

/// The binary of both ends of a row, or that of each with `arrow` between them.
pub(super) fn binaries<'a>(
    ends: [Option<&'a End>; 2],
    arrow: &'a str,
) -> Option<impl Display + 'a> {
    let mut names = ends.into_iter().flatten().map(End::binary);
    let first = names.next()?;
    let other = names.find(|&name| name != first);
    Some(fmt::from_fn(move |f| match other {
        Some(other) => write!(f, "{first} {arrow} {other}"),
        None => f.write_str(first),
    }))
}
