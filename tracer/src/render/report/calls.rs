//! Lays a function's callers or callees out as a table, JSON objects and sentences.

use serde::Serialize;

use super::json::MarkedEnd;
use crate::analysis::report::{CallRow, Calls, End, Relation};
use crate::model::Quantity;
use crate::process::Symbolizer;
use crate::render::listing::source_cell;
use crate::render::number::Percent;
use crate::render::{Column, Table};

/// The rows to show.
pub(crate) struct CallLines<'a> {
    pub events: &'a [Calls<'a>],
    pub symbolizer: &'a Symbolizer,
    pub relation: Relation,
    /// How many rows each event gets.
    pub limit: usize,
    pub with_source: bool,
}

#[derive(Serialize)]
struct Object<'a> {
    count: u64,
    share: f64,
    event: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    caller: Option<MarkedEnd>,
    #[serde(skip_serializing_if = "Option::is_none")]
    callee: Option<MarkedEnd>,
}

impl CallLines<'_> {
    fn rows(&self) -> impl Iterator<Item = (&str, &CallRow, End)> {
        self.events.iter().flat_map(move |calls| {
            let end = |row: &CallRow| End::of(self.symbolizer, row.site, self.with_source);
            let rows = calls.rows.iter().take(self.limit);
            rows.map(move |row| (calls.event, row, end(row)))
        })
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = impl Serialize> {
        self.rows().map(|(event, row, end)| {
            let end = Some(MarkedEnd::new(end, self.symbolizer));
            let (caller, callee) = match self.relation {
                Relation::Caller => (end, None),
                Relation::Callee => (None, end),
            };
            Object {
                count: row.count,
                share: row.share,
                event,
                caller,
                callee,
            }
        })
    }

    pub(crate) fn table(&self) -> Table {
        let mut table = Table::default();
        let title = match self.relation {
            Relation::Caller => "Caller",
            Relation::Callee => "Callee",
        };
        for (event, row, mut end) in self.rows() {
            end.mark_namesakes(self.symbolizer);
            let event = (self.events.len() > 1).then_some(event);
            table.cell(Column::number("Share"), Some(Percent(row.share, 2)));
            table.cell(Column::number("Samples"), Some(row.count));
            table.cell(Column::text("Event"), event);
            table.cell(Column::name(title), Some(&end));
            table.cell(Column::aside("Binary"), Some(end.binary()));
            table.cell(Column::aside("Line"), source_cell(&end));
            table.end_row();
        }
        table
    }

    /// For each event, the total that the shares are parts of. Untrusted.
    pub(crate) fn totals_in_words(&self, name: &str) -> impl Iterator<Item = String> {
        self.events.iter().map(move |calls| {
            format!(
                "{name} is on the stack in {} of {} ({}); {} of that is in its own code",
                Percent(calls.total_share, 1),
                calls.event,
                Quantity(calls.total.samples, "sample"),
                Percent(calls.own_share, 1),
            )
        })
    }
}
