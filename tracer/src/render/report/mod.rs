//! Lays ranked rows out as tables or JSON Lines.

mod callers;
mod calls;
mod columns;
mod diff;
mod functions;
mod groups;
mod json;
mod loads;
mod pieces;
mod sharing;
mod types;
mod unpredictable;

pub(super) use callers::callers_table;
pub(crate) use calls::CallLines;
pub(crate) use functions::ranking_table;

use super::Table;
use crate::analysis::report::{Report, Row};

impl Report<'_> {
    /// Some of this report's rows as a table.
    pub(crate) fn table(&self, rows: impl IntoIterator<Item = Row>) -> Table {
        let mut table = Table::default();
        let rows = rows.into_iter();
        let rows = rows.map(|mut row| {
            row.mark_namesakes(self.symbolizer);
            row
        });
        columns::add_rows(&mut table, self.options.view, &self.profile.totals, rows);
        table
    }
}
