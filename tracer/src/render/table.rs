//! A table of text whose columns line up, and are shown only if they have data.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::model::Printable;

/// A longer cell is shown whole, but pushes only its own row out of line.
const MAX_WIDTH: usize = 56;
const GAP: usize = 2;
const SPACES: [u8; 64] = [b' '; 64];

/// What a column holds, which decides how it looks and how it gives way on a narrow screen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Plain text.
    Text,
    /// Numbers keep to the right.
    Number,
    /// The names of code stand out.
    Name,
    /// An aside matters less than the rest of its row.
    Aside,
}

impl Role {
    fn style(self) -> Style {
        match self {
            Self::Text | Self::Number => Style::new(),
            Self::Name => AnsiColor::Cyan.on_default(),
            Self::Aside => Style::new().dimmed(),
        }
    }
}

/// A column's heading and role.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Column<'a> {
    /// The heading.
    pub title: &'a str,
    /// What it holds.
    pub role: Role,
}

impl<'a> Column<'a> {
    /// A column of plain text.
    pub(crate) fn text(title: &'a str) -> Self {
        let role = Role::Text;
        Self { title, role }
    }

    /// A column of numbers.
    pub(crate) fn number(title: &'a str) -> Self {
        let role = Role::Number;
        Self { title, role }
    }

    /// A column of names.
    pub(crate) fn name(title: &'a str) -> Self {
        let role = Role::Name;
        Self { title, role }
    }

    /// A column that matters less.
    pub(crate) fn aside(title: &'a str) -> Self {
        let role = Role::Aside;
        Self { title, role }
    }
}

/// A column and its cells, which share one string since there can be millions.
#[derive(Debug)]
struct Cells {
    title: String,
    role: Role,
    width: usize,
    is_shown: bool,
    text: String,
    /// Where in `text` each cell ends. Empty cells after the last full one are left out.
    ends: Vec<usize>,
}

impl Cells {
    fn column(&self) -> Column<'_> {
        Column {
            title: &self.title,
            role: self.role,
        }
    }

    fn get(&self, row: usize) -> &str {
        let Some(&end) = self.ends.get(row) else {
            return "";
        };
        &self.text[self.ends[..row].last().map_or(0, |&start| start)..end]
    }

    fn push(&mut self, row: usize, value: impl Display) {
        let start = self.text.len();
        self.ends.resize(row, start);
        // Writing to a string cannot fail.
        let _ = write!(self.text, "{value}");
        if !Printable(&self.text[start..]).is_plain_ascii() {
            let raw = self.text.split_off(start);
            let _ = write!(self.text, "{}", Printable(&raw));
        }
        self.ends.push(self.text.len());
    }
}

/// Filled row by row: give every row the same columns in the same order. All text is made
/// [`Printable`] on its way in.
#[derive(Debug, Default)]
pub(crate) struct Table {
    columns: Vec<Cells>,
    rows: usize,
    next_column: usize,
    is_laid_out: bool,
}

impl Table {
    /// Adds the next cell of the current row. `None` leaves it empty.
    #[inline]
    pub(crate) fn cell(&mut self, column: Column, value: Option<impl Display>) {
        if self.next_column == self.columns.len() {
            self.add_column(column);
        }
        if let Some(value) = value {
            let cells = &mut self.columns[self.next_column];
            cells.push(self.rows, value);
            if !self.is_laid_out {
                cells.width = cells.width.max(width(cells.get(self.rows)).min(MAX_WIDTH));
                cells.is_shown = true;
            }
        }
        self.next_column += 1;
    }

    fn add_column(&mut self, column: Column) {
        let title = Printable(column.title).to_string();
        self.columns.push(Cells {
            width: title.width(),
            is_shown: false,
            title,
            role: column.role,
            text: String::new(),
            ends: Vec::new(),
        });
    }

    /// Ends the current row.
    pub(crate) fn end_row(&mut self) {
        self.rows += 1;
        self.next_column = 0;
    }

    fn shown(&self) -> impl Iterator<Item = &Cells> {
        self.columns.iter().filter(|cells| cells.is_shown)
    }

    /// The columns that have data.
    pub(crate) fn columns(&self) -> impl Iterator<Item = Column<'_>> {
        self.shown().map(Cells::column)
    }

    /// Each row's cells in those columns.
    pub(crate) fn rows(&self) -> impl ExactSizeIterator<Item = Vec<&str>> {
        (0..self.rows).map(|row| self.shown().map(|cells| cells.get(row)).collect())
    }

    /// Writes the headings and the rows, or nothing if no column has data.
    pub(crate) fn write(&self, out: &mut impl Write, colour: bool) -> io::Result<()> {
        if self.shown().next().is_none() {
            return Ok(());
        }
        let headings = self
            .shown()
            .map(|cells| (cells, cells.title.as_str(), Style::new().bold()));
        write_line(out, colour, headings)?;
        self.write_rows(out, colour)
    }

    /// Drops the rows. The columns that are shown and their widths stay as they are from now on, so
    /// that a long table can be written in pieces.
    pub(crate) fn start_piece(&mut self) {
        (self.rows, self.is_laid_out) = (0, true);
        for cells in &mut self.columns {
            cells.text.clear();
            cells.ends.clear();
        }
    }

    /// Writes the rows without the headings.
    pub(crate) fn write_rows(&self, out: &mut impl Write, colour: bool) -> io::Result<()> {
        let shown = Vec::from_iter(self.shown());
        (0..self.rows).try_for_each(|row| {
            let cells = shown.iter().map(|&it| (it, it.get(row), it.role.style()));
            write_line(out, colour, cells)
        })
    }
}

fn write_line<'a>(
    out: &mut impl Write,
    colour: bool,
    cells: impl Iterator<Item = (&'a Cells, &'a str, Style)>,
) -> io::Result<()> {
    // These are where the column starts, and how wide the line is so far. Padding is written only
    // before the next cell, so that no line ends in spaces.
    let (mut start, mut written) = (0, 0);
    for (column, text, style) in cells {
        if !text.is_empty() {
            let indent = match column.role {
                Role::Number => column.width.saturating_sub(width(text)),
                _ => 0,
            };
            let least = if written == 0 { 0 } else { GAP };
            let padding = (start + indent).saturating_sub(written).max(least);
            for done in (0..padding).step_by(SPACES.len()) {
                out.write_all(&SPACES[..SPACES.len().min(padding - done)])?;
            }
            match colour {
                true => write!(out, "{style}{text}{style:#}")?,
                false => out.write_all(text.as_bytes())?,
            }
            written += padding + width(text);
        }
        start += column.width + GAP;
    }
    out.write_all(b"\n")
}

/// The columns that printable text takes in a terminal.
fn width(text: &str) -> usize {
    if text.is_ascii() {
        text.len()
    } else {
        text.width()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_up_wide_text_escapes_it_and_hides_empty_columns() {
        let mut table = Table::default();
        for (count, name, note) in [(5, "日本", None), (1200, "a\x1b", Some("x"))] {
            table.cell(Column::number("N"), Some(count));
            table.cell(Column::text("Empty"), None::<u8>);
            table.cell(Column::name("Name"), Some(name));
            table.cell(Column::aside("Note"), note);
            table.end_row();
        }
        let mut out = Vec::new();
        table.write(&mut out, false).unwrap();
        let expected = "   N  Name     Note\n   5  日本\n1200  a\\u{1b}  x\n";
        assert_eq!(str::from_utf8(&out), Ok(expected));
    }
}
