//! Lays the rows of a report out as the columns of a table.

use std::borrow::Borrow;

use crate::analysis::report::{End, Row, Target, View};
use crate::profile::Totals;
use crate::render::figures::{Figure, binaries};
use crate::render::listing::source_cell;
use crate::render::number::Percent;
use crate::render::{Column, Table};

/// A line of the table. A row with targets takes a line for each.
struct Line<'a> {
    row: &'a Row,
    target: Option<&'a Target>,
}

impl Line<'_> {
    fn first(&self) -> Option<&End> {
        let Row {
            ip, from, start, ..
        } = self.row;
        ip.as_ref().or(from.as_ref()).or(start.as_ref())
    }

    fn second(&self) -> Option<&End> {
        let Row { to, end, .. } = self.row;
        self.target
            .map(|target| &target.to)
            .or(to.as_ref())
            .or(end.as_ref())
    }
}

pub(super) fn add_rows(
    table: &mut Table,
    view: View,
    totals: &Totals,
    rows: impl IntoIterator<Item: Borrow<Row>>,
) {
    let blank = Row::default();
    for row in rows {
        let row: &Row = row.borrow();
        let mut targets = row.targets.iter();
        let target = targets.next();
        add_line(table, view, totals, Line { row, target });
        for target in targets.map(Some) {
            let row = &blank;
            add_line(table, view, totals, Line { row, target });
        }
    }
}

fn add_line(table: &mut Table, view: View, totals: &Totals, line: Line) {
    let (row, number, text) = (line.row, Column::number, Column::text);
    let count = (row.count != 0 || view == View::Flat).then_some(row.count);
    let (unit, first, second) = match view {
        View::Flat => ("Samples", "Symbol", ""),
        View::Block => ("Count", "Start", "End"),
        View::Branch | View::Function | View::Target => ("Count", "Source", "Target"),
    };
    table.cell(number("Total"), row.total_share.map(|it| Percent(it, 2)));
    table.cell(number("Share"), count.map(|_| Percent(row.share, 2)));
    table.cell(number(unit), count);
    table.cell(
        text("Event"),
        row.event.as_ref().filter(|_| totals.events.len() > 1),
    );
    table.cell(text("Mode"), row.mode);
    table.cell(text("Kind"), row.kind);
    for figure in Figure::of(view) {
        if let Some(title) = figure.terminal_title {
            table.cell(number(title), figure.value.cell(row));
        }
    }
    for name in &totals.counters {
        let shown = row.counters.get(name).map(|counter| {
            format!(
                "{:.2}{}",
                counter.mean,
                if counter.saturated == 0 { "" } else { "+" }
            )
        });
        table.cell(Column::number(name), shown);
    }
    table.cell(Column::name(first), line.first());
    table.cell(
        number("Spread"),
        line.target.map(|target| Percent(target.share, 1)),
    );
    table.cell(Column::name(second), line.second());
    table.cell(
        Column::aside("Binary"),
        binaries([line.first(), line.second()], "->"),
    );
    let source = |end: Option<&End>| source_cell(end?);
    table.cell(
        Column::aside(if view == View::Flat {
            "Line"
        } else {
            "From line"
        }),
        source(line.first()),
    );
    table.cell(Column::aside("To line"), source(line.second()));
    table.end_row();
}
