//! Lays the callers of a function out as a table.

use crate::analysis::annotate::Caller;
use crate::analysis::report::End;
use crate::process::Symbolizer;
use crate::render::number::Percent;
use crate::render::{Column, Table};

/// Some callers as a table.
pub(crate) fn callers_table(rows: &[Caller], symbolizer: &Symbolizer) -> Table {
    let (mut table, number) = (Table::default(), Column::number);
    for row in rows {
        let name = End::marked(symbolizer, row.function);
        let [calls, samples] = [row.calls, row.samples].map(|it| (it.count != 0).then_some(it));
        table.cell(number("Of calls"), calls.map(|it| Percent(it.share, 1)));
        table.cell(number("Calls"), calls.map(|it| it.count));
        table.cell(number("Of samples"), samples.map(|it| Percent(it.share, 1)));
        table.cell(number("Samples"), samples.map(|it| it.count));
        table.cell(Column::name("Caller"), Some(&name));
        table.cell(Column::aside("Binary"), Some(name.binary()));
        table.end_row();
    }
    table
}
