//! Lays the ranking of functions out as a table.

use crate::analysis::annotate::Ranked;
use crate::analysis::report::End;
use crate::process::Symbolizer;
use crate::profile::Profile;
use crate::render::{Column, Table};

/// Some of a profile's functions as a table.
pub(crate) fn ranking_table(rows: &[Ranked], profile: &Profile, symbolizer: &Symbolizer) -> Table {
    let (mut table, totals, number) = (Table::default(), &profile.totals, Column::number);
    let some = |count: u64| (count != 0).then_some(count);
    let share = |part, whole: u64| {
        some(part).map(|part| format!("{:.2}%", 100.0 * part as f64 / whole as f64))
    };
    for row in rows {
        let (name, branches) = (End::marked(symbolizer, row.site), row.branches);
        let missed = branches.mispredict_rate();
        let cycles = share(branches.cycles, totals.branches.cycles);
        let all_branches = totals.branches.count;
        table.cell(number("Of branches"), share(branches.count, all_branches));
        table.cell(number("Branches"), some(branches.count));
        table.cell(number("Of samples"), share(row.samples, totals.samples()));
        table.cell(number("Samples"), some(row.samples));
        table.cell(
            number("Mispredicted"),
            missed.map(|rate| format!("{:.1}%", 100.0 * rate)),
        );
        table.cell(number("Of all cycles"), cycles);
        table.cell(Column::name("Function"), Some(&name));
        table.cell(Column::aside("Binary"), Some(name.binary()));
        table.end_row();
    }
    table
}
