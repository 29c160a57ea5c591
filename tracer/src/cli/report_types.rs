//! `tracer report --by type`: ranks the members that the sampled loads and stores touch.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::report::Args;
use super::{json_notice, notice};
use crate::analysis::report::{Sort, Summary, TypeRow, TypeSummary};
use crate::profile::{Aggregator, TypeProfile};
use crate::refine::FilterTarget;

#[derive(Serialize)]
struct JsonSummary<'a> {
    #[serde(flatten)]
    samples: &'a Summary,
    data_types: TypeSummary,
}

/// Prints the rows and then the summary.
pub fn report(args: &Args) -> Result<()> {
    ensure!(
        args.sort == Sort::Count,
        "--by type counts samples, which have no mispredicts or cycles to sort by; leave out --sort"
    );
    let loaded = args.load(Aggregator::default(), FilterTarget::Samples, &mut ())?;
    let totals = &loaded.profile.totals;
    let profile = TypeProfile::new(&loaded.profile, &loaded.symbolizer);
    let rows = TypeRow::all(&profile, totals);
    let shown = &rows[..rows.len().min(args.row_limit())];
    args.print_rows(shown, |rows| TypeRow::table(rows, totals))?;

    loaded.tell_of_binaries();
    args.tell_of_hidden_rows(shown.len(), rows.len());
    let summary = JsonSummary {
        samples: &loaded.summary,
        data_types: TypeSummary::new(&profile),
    };
    summary.data_types.lines().iter().for_each(notice);
    match args.json {
        true => json_notice(&summary)?,
        false => {
            loaded.tell_of_trust();
            notice(summary.samples);
        }
    }
    Ok(())
}
