//! Lays the reports by binary, thread and mode out as a table.

use crate::analysis::groups::GroupRow;
use crate::render::number::Percent;
use crate::render::{Column, Table};

impl GroupRow {
    /// Some rows as a table.
    pub(crate) fn table(rows: &[&Self]) -> Table {
        let (mut table, number) = (Table::default(), Column::number);
        let has_several_events = rows.iter().any(|row| row.event != rows[0].event);
        for row in rows {
            let is_unknown = row.binary.is_none() && row.tid.is_none() && row.mode.is_none();
            let name = row
                .marked_binary
                .as_deref()
                .or(row.comm.as_deref())
                .or(row.mode);
            table.cell(number("Share"), Some(Percent(row.share, 2)));
            table.cell(number("Samples"), Some(row.count));
            table.cell(
                Column::text("Event"),
                has_several_events.then_some(&row.event),
            );
            table.cell(number("PID"), row.pid);
            table.cell(number("TID"), row.tid);
            table.cell(
                Column::name("Name"),
                name.or(is_unknown.then_some("[unknown]")),
            );
            table.end_row();
        }
        table
    }
}
