//! Lays the estimates of unpredictable branches out as a table.

use crate::analysis::predictability::EstimateRow;
use crate::render::listing::source_cell;
use crate::render::number::Percent;
use crate::render::{Column, Table};

impl EstimateRow {
    /// Some rows as a table.
    pub(crate) fn table(rows: &[Self]) -> Table {
        let (mut table, number) = (Table::default(), Column::number);
        for Self {
            from,
            estimate,
            share,
        } in rows
        {
            let source = source_cell(from);
            table.cell(number("Est. share"), Some(Percent(*share, 2)));
            table.cell(number("Est. misses"), Some(estimate.estimated_misses));
            table.cell(
                number("Est. rate"),
                Some(Percent(estimate.estimated_miss_rate, 1)),
            );
            table.cell(number("Executions"), Some(estimate.executions));
            table.cell(
                number("Taken"),
                estimate.taken_rate.map(|it| Percent(it, 1)),
            );
            table.cell(number("Mispredicts"), estimate.mispredicts);
            table.cell(Column::text("Kind"), estimate.kind);
            table.cell(Column::name("Source"), Some(from));
            table.cell(Column::aside("Binary"), Some(from.binary()));
            table.cell(Column::aside("From line"), source);
            table.end_row();
        }
        table
    }
}
