//! Lays the shared cache lines out as a table, with a line of text for each access.

use std::cmp::Reverse;

use crate::analysis::sharing::{SharedAccess, SharingRow};
use crate::render::listing::source_cell;
use crate::render::number::Percent;
use crate::render::{Column, Table};

/// How many of a line's accesses are shown. The JSON has all.
const MAX_ACCESSES: usize = 16;

impl SharingRow {
    /// Some rows as a table.
    pub(crate) fn table(rows: &[Self]) -> Table {
        let mut table = Table::default();
        let has_several_processes = rows.iter().any(|row| row.pid != rows[0].pid);
        for row in rows {
            let mut shown = Vec::from_iter(&row.accesses);
            shown.sort_by_key(|it| Reverse(it.count));
            let hidden = shown.split_off(shown.len().min(MAX_ACCESSES)).len();
            shown.sort_by_key(|it| (it.offset, it.tid));
            let rest = (hidden != 0).then(|| Err(format!("and {hidden} more")));
            for (index, access) in shown.into_iter().map(Ok).chain(rest).enumerate() {
                let first = (index == 0).then_some(row);
                table.cell(
                    Column::number("Share"),
                    first.map(|it| Percent(it.share, 2)),
                );
                table.cell(Column::number("Samples"), first.map(|it| it.samples));
                table.cell(Column::text("Sharing"), first.map(|it| it.sharing.name()));
                table.cell(
                    Column::number("PID"),
                    first.filter(|_| has_several_processes).map(|it| it.pid),
                );
                table.cell(
                    Column::text("Cache line"),
                    first.map(|it| format!("{:#x}", it.line.0)),
                );
                add_access(&mut table, access);
            }
        }
        table
    }
}

/// Ends a row of the table with an access, or with a remark in its place.
fn add_access(table: &mut Table, access: Result<&SharedAccess, String>) {
    let (it, number) = (access.as_ref().ok(), Column::number);
    table.cell(number("Offset"), it.map(|it| it.offset));
    table.cell(number("Size"), it.map(|it| it.size));
    table.cell(number("TID"), it.map(|it| it.tid));
    table.cell(Column::text("Kind"), it.map(|it| it.kind));
    table.cell(number("Count"), it.map(|it| it.count));
    table.cell(Column::name("Data"), it.and_then(|it| it.data_name()));
    table.cell(
        Column::name("Code"),
        Some(
            access
                .as_ref()
                .map_or_else(String::clone, |it| it.ip.to_string()),
        ),
    );
    table.cell(Column::aside("Line"), it.and_then(|it| source_cell(&it.ip)));
    let caller = it.and_then(|it| it.caller.as_ref());
    table.cell(Column::name("Caller"), caller);
    table.cell(Column::aside("Caller's line"), caller.and_then(source_cell));
    table.end_row();
}
