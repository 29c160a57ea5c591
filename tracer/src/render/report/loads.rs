//! Lays the slow loads out as a table.

use crate::analysis::slow_loads::LoadRow;
use crate::render::listing::source_cell;
use crate::render::number::Percent;
use crate::render::{Column, Table};

impl LoadRow {
    /// Some rows as a table.
    pub(crate) fn table(rows: &[Self]) -> Table {
        let (mut table, number) = (Table::default(), Column::number);
        for Self { ip, figures, data } in rows {
            table.cell(number("Est. time"), Some(Percent(figures.share, 2)));
            table.cell(
                number("Latency"),
                Some(format_args!("{:.0} ns", figures.latency_ns)),
            );
            table.cell(number("Missed"), Some(Percent(figures.miss_rate, 1)));
            table.cell(number("Timed"), Some(figures.loads));
            table.cell(Column::text("Pattern"), Some(figures.pattern.name()));
            table.cell(Column::name("Load"), Some(ip));
            table.cell(Column::aside("Binary"), Some(ip.binary()));
            table.cell(Column::aside("Line"), source_cell(ip));
            table.cell(Column::name("Data"), data.as_ref());
            table.end_row();
        }
        table
    }
}
