//! Fits a table to the screen. Names come first: other columns give way before those are cut short.

use unicode_width::UnicodeWidthStr;

use crate::render::fit::{brief_name, cut_end, fit_name, split_offset};
use crate::render::{Column, Role, Table};

pub(super) const GAP: &str = "  ";
/// Other columns are hidden until each column of names has this much room, or all that it needs.
const NAME_WIDTH: usize = 24;

/// The columns that are hidden first, in this order. The rest go from the right.
const EXPENDABLE: [&str; 8] = [
    "To line",
    "Binary",
    "Count",
    "Branches",
    "Samples",
    "Calls",
    "Executions",
    "Est. misses",
];

/// A column, with the room that it gets. A hidden one gets none.
pub(super) struct Fitted<'a> {
    pub column: Column<'a>,
    pub width: usize,
}

impl Fitted<'_> {
    pub(super) fn has_names(&self) -> bool {
        self.column.role == Role::Name
    }

    pub(super) fn is_aside(&self) -> bool {
        self.column.role == Role::Aside
    }

    fn least_width(&self) -> usize {
        match self.has_names() || self.is_aside() {
            true => self.width.min(NAME_WIDTH),
            false => self.width,
        }
    }

    /// Pads or shortens a cell to `width` columns.
    fn cell(&self, text: &str, width: usize) -> String {
        let text = match self.has_names() {
            true => fit_name(text, width),
            false => cut_end(text, width),
        };
        let padding = " ".repeat(width.saturating_sub(text.width()));
        match self.column.role {
            Role::Number => padding + &text,
            _ => text + &padding,
        }
    }
}

/// Every column of `table`. All rows count, so that columns hold still while the user scrolls.
pub(super) fn fit(table: &Table, screen_width: usize) -> Vec<Fitted<'_>> {
    let mut columns = Vec::from_iter(table.columns().map(|column| Fitted {
        width: column.title.width(),
        column,
    }));
    for row in table.rows() {
        for (column, cell) in columns.iter_mut().zip(row) {
            column.width = column.width.max(cell.width().min(screen_width));
        }
    }
    let overflows = |columns: &[Fitted], width: fn(&Fitted) -> usize| {
        let shown = columns.iter().filter(|it| it.width != 0);
        shown.map(|it| width(it) + GAP.len()).sum::<usize>() > screen_width + GAP.len()
    };
    let index_of = |title: &&str| columns.iter().position(|it| it.column.title == *title);
    let is_figure = |&index: &usize| !columns[index].has_names() && !columns[index].is_aside();
    let figures = (1..columns.len()).rev().filter(is_figure);
    for index in Vec::from_iter(EXPENDABLE.iter().filter_map(index_of).chain(figures)) {
        if overflows(&columns, |it| it.least_width()) {
            columns[index].width = 0;
        }
    }
    while overflows(&columns, |it| it.width) {
        let texts = columns
            .iter_mut()
            .filter(|it| it.has_names() || it.is_aside());
        match texts.max_by_key(|it| it.width) {
            Some(widest) if widest.width > 1 => widest.width -= 1,
            _ => break,
        }
    }
    columns
}

/// The cells of a row in the columns that are shown.
pub(super) fn cells<'a>(columns: &'a [Fitted], row: &[&str]) -> Vec<(&'a Fitted<'a>, String)> {
    let shown = columns.iter().zip(row).filter(|(it, _)| it.width != 0);
    let mut cells = Vec::from_iter(shown.map(|(column, &text)| (column, text, column.width)));
    let mut names = cells.iter_mut().filter(|(column, ..)| column.has_names());
    if let (Some((_, from, from_width)), Some((_, to, to_width))) = (names.next(), names.next())
        && let (function, offset) = split_offset(to)
        && function == split_offset(from).0
        && !offset.is_empty()
        && (from.width() > *from_width || to.width() > *to_width)
    {
        // A branch within one function names that once, with the room of both columns if need be.
        let lacking = brief_name(from, usize::MAX)
            .width()
            .saturating_sub(*from_width);
        let lent = lacking.min(to_width.saturating_sub(offset.len()));
        (*to, *from_width, *to_width) = (offset, *from_width + lent, *to_width - lent);
    }
    let cells = cells.into_iter();
    cells
        .map(|(column, text, width)| (column, column.cell(text, width)))
        .collect()
}

/// A copy of `table` that fits into `width` columns.
pub(super) fn fitted_table(table: &Table, width: usize) -> Table {
    let (columns, mut fitted) = (fit(table, width), Table::default());
    for row in table.rows() {
        for (column, &text) in columns.iter().zip(&row).filter(|(it, _)| it.width != 0) {
            let text = column.cell(text, column.width);
            fitted.cell(column.column, Some(text.trim()));
        }
        fitted.end_row();
    }
    fitted
}

/// What a row has that its cells may not show: its whole names, and its hidden columns.
pub(super) fn details(columns: &[Fitted], row: &[&str]) -> String {
    let cells = columns.iter().zip(row).filter(|(_, text)| !text.is_empty());
    let names = cells.clone().filter(|(column, _)| column.has_names());
    let names = Vec::from_iter(names.map(|(_, text)| *text)).join(" → ");
    let hidden = cells.filter(|(column, _)| column.width == 0);
    let (binary, others): (Vec<_>, Vec<_>) =
        hidden.partition(|(it, _)| it.column.title == "Binary");
    let binary = String::from_iter(binary.iter().map(|(_, name)| format!("{name}: ")));
    let others = others
        .iter()
        .map(|(it, text)| format!(" · {} {text}", it.column.title));
    binary + &names + &String::from_iter(others)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_useful_in_80_columns() {
        let write = "<core::fmt::Formatter as core::fmt::Write>::write_str";
        let grow = "std::vector<std::pair<int, long>>::_M_realloc_insert<int const&>";
        let mut table = Table::default();
        for (from, to) in [(write, format!("{write}+0x40")), (grow, write.to_owned())] {
            table.cell(Column::number("Share"), Some("12.50%"));
            table.cell(Column::number("Count"), Some(1000));
            table.cell(Column::text("Kind"), Some("ind_call"));
            table.cell(Column::number("Taken"), Some("100.0%"));
            table.cell(Column::name("Source"), Some(format!("{from}+0xc")));
            table.cell(Column::name("Target"), Some(to));
            table.cell(Column::aside("Binary"), Some("server"));
            table.end_row();
        }
        let (columns, rows) = (fit(&table, 80), Vec::from_iter(table.rows()));
        let line = |row: &Vec<&str>| {
            let cells = cells(&columns, row).into_iter().map(|(_, text)| text);
            Vec::from_iter(cells).join(GAP).trim_end().to_owned()
        };
        let expected = [
            "12.50%  ind_call  100.0%  Formatter::write_str+0xc    +0x40",
            "12.50%  ind_call  100.0%  _M_realloc_insert+0xc       fmt::Formatter::write_str",
        ];
        assert_eq!(Vec::from_iter(rows.iter().map(line)), expected);
        let whole = format!("server: {grow}+0xc → {write} · Count 1000");
        assert_eq!(details(&columns, &rows[1]), whole);
    }
}
