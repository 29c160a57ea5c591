//! Lays ranked rows out as tables or JSON Lines.

mod columns;
mod diff;
mod functions;
mod groups;
mod pieces;
mod sharing;
mod types;
mod unpredictable;

use std::io::{self, Write};

pub use functions::ranking_table;

use super::Table;
use super::json::write_json_lines;
use crate::analysis::report::{Report, Row};

impl Report<'_> {
    /// Some of this report's rows as a table.
    pub fn table(&self, rows: impl IntoIterator<Item = Row>) -> Table {
        let mut table = Table::default();
        columns::add_rows(&mut table, self.options.view, &self.profile.totals, rows);
        table
    }

    /// Writes the [hottest](Self::hottest) rows as JSON Lines.
    pub fn write_json(&self, out: &mut impl Write, limit: usize) -> io::Result<()> {
        write_json_lines(out, self.hottest(limit))
    }
}
