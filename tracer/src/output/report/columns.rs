//! Lays the rows of a report out as the columns of a table.

use std::borrow::Borrow;
use std::fmt::{self, Display};

use super::table::{Column, Table};
use super::{End, Row, Target, View};
use crate::model::Speculation;
use crate::profile::Totals;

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

    fn spec(&self, outcome: Speculation) -> Option<u64> {
        self.row.spec.get(outcome.name()).copied()
    }

    /// The binary of both ends, or of each.
    fn binaries(&self) -> Option<impl Display> {
        let mut names = self
            .first()
            .into_iter()
            .chain(self.second())
            .map(End::binary);
        let first = names.next()?;
        let other = names.find(|&name| name != first);
        Some(fmt::from_fn(move |f| match other {
            Some(other) => write!(f, "{first} -> {other}"),
            None => f.write_str(first),
        }))
    }
}

pub fn add_rows(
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
    let count = (row.count != 0).then_some(row.count);
    let (unit, first, second) = match view {
        View::Flat => ("Samples", "Symbol", ""),
        View::Block => ("Count", "Start", "End"),
        View::Branch | View::Function | View::Target => ("Count", "Source", "Target"),
    };
    table.cell(number("Share"), count.map(|_| Percent(row.share, 2)));
    table.cell(number(unit), count);
    table.cell(
        text("Event"),
        row.event.as_ref().filter(|_| totals.events.len() > 1),
    );
    table.cell(text("Mode"), row.mode);
    table.cell(text("Kind"), row.kind);
    table.cell(number("Taken"), row.taken_rate.map(|rate| Percent(rate, 1)));
    table.cell(
        number("Mispredicted"),
        row.mispredict_rate.map(|rate| Percent(rate, 1)),
    );
    table.cell(
        number("Mean cycles"),
        row.mean_cycles.map(|mean| Decimal(mean, 1)),
    );
    let cycles_share = row.cycles_share.filter(|_| view == View::Block);
    table.cell(
        number("Of all cycles"),
        cycles_share.map(|share| Percent(share, 2)),
    );
    table.cell(number("Speculative"), line.spec(Speculation::CorrectPath));
    table.cell(
        number("Non-speculative"),
        line.spec(Speculation::NonSpeculative),
    );
    table.cell(number("Wrong path"), line.spec(Speculation::WrongPath));
    table.cell(number("In tx"), row.in_tx);
    table.cell(number("Aborts"), row.aborts);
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
    table.cell(Column::aside("Binary"), line.binaries());
    let source = |end: Option<&End>| end?.location.as_ref()?.source();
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

/// A share from 0 to 1, and how many decimals to show of it in percent.
pub(super) struct Percent(pub f64, pub usize);

impl Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Decimal(100.0 * self.0, self.1).fmt(f)?;
        f.write_str("%")
    }
}

/// A number, and from 1 to 9 decimals. It shows as `{:.N}` does, in a fraction of the time.
struct Decimal(f64, usize);

impl Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(value, decimals) = *self;
        let unit = 10u64.pow(decimals as u32);
        let scaled = value * unit as f64;
        let rounded = (scaled + 0.5) as u64;
        // What looks like a tie may have been rounded to one.
        if !(0.0..1e15).contains(&scaled) || rounded as f64 == scaled + 0.5 {
            return write!(f, "{value:.decimals$}");
        }
        let mut digits = itoa::Buffer::new();
        f.write_str(digits.format(rounded / unit))?;
        f.write_str(".")?;
        f.write_str(&digits.format(unit + rounded % unit)[1..])
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn decimals_round_as_the_standard_library_does() {
        for whole in [7.0, 200.0, 1000.0, 8000.0] {
            for (part, decimals) in (0..9000).zip([1, 2, 2].into_iter().cycle()) {
                let value = 100.0 * (f64::from(part) / whole);
                let shown = super::Decimal(value, decimals).to_string();
                assert_eq!(shown, format!("{value:.decimals$}"));
            }
        }
    }
}
