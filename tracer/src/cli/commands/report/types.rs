//! `tracer report --by type`: ranks the members that loads and stores touch.

use std::cmp::Reverse;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::Args;
use crate::analysis::report::{Sort, Summary, TypeRow, TypeSummary};
use crate::cli::args::sort::ReportOrder;
use crate::cli::{json_notice, notice};
use crate::model::Event;
use crate::process::Symbolizer;
use crate::profile::{AccessCounts, Aggregator, TypeProfile};
use crate::refine::FilterTarget;
use crate::session::Observer;

#[derive(Serialize)]
struct JsonSummary<'a> {
    #[serde(flatten)]
    samples: &'a Summary,
    data_types: TypeSummary,
}

impl Observer for AccessCounts {
    fn observe(&mut self, event: &Event, symbolizer: &Symbolizer) {
        self.add(event, symbolizer);
    }
}

/// Prints the rows and then the summary. It counts accesses if there are any, and else samples.
pub(super) fn report(args: &Args) -> Result<()> {
    ensure!(
        args.sort.sort() == Sort::Count,
        "--by type counts samples, which have no mispredicts, cycles or callees to sort by; \
         use --sort samples, or leave out --sort"
    );
    let mut accesses = AccessCounts::default();
    let loaded = args.load(Aggregator::default, FilterTarget::Samples, &mut accesses)?;
    let totals = &loaded.profile.totals;
    let profile = TypeProfile::new(&loaded.profile, &loaded.symbolizer);
    let traffic = (accesses.samples() != 0).then(|| accesses.by_type(&loaded.symbolizer));
    let (mut rows, data_types) = TypeRow::with_summary(traffic.as_ref(), &profile, totals);
    if args.sort == ReportOrder::Samples {
        // Rows without traffic are in order of samples already.
        rows.sort_by_key(|row| Reverse(row.traffic.map(|it| it.samples)));
    }
    let shown = &rows[..rows.len().min(args.row_limit())];
    args.print_rows(shown, |rows| TypeRow::table(rows, totals))?;

    loaded.tell_of_binaries();
    args.tell_of_hidden_rows(shown.len(), rows.len());
    data_types.lines().iter().for_each(notice);
    let samples = &loaded.summary;
    match args.json {
        true => Ok(json_notice(&JsonSummary {
            samples,
            data_types,
        })?),
        false => loaded.tell_summary(false),
    }
}
