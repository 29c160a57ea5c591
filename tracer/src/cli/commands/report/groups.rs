//! `tracer report --by binary`, `thread` and `mode`: sample totals for each group.

use anyhow::Result;

use super::Args;
use crate::analysis::groups::{GroupCounts, GroupRow, Grouping};
use crate::model::Event;
use crate::process::Symbolizer;
use crate::profile::Aggregator;
use crate::refine::FilterTarget;
use crate::session::Observer;
use crate::store::StoredProfile;

impl Observer for GroupCounts {
    fn observe(&mut self, event: &Event, symbolizer: &Symbolizer) {
        self.add(event, symbolizer);
    }

    fn observe_store(&mut self, stored: &StoredProfile, symbolizer: &Symbolizer) {
        self.add_hits(&stored.profile, symbolizer);
    }
}

pub(super) fn report(args: &Args, grouping: Grouping) -> Result<()> {
    args.refuse_sort_but_by_samples()?;
    if grouping == Grouping::Thread {
        args.refuse_stores("the IDs of threads")?;
    }
    let mut counts = GroupCounts::new(grouping);
    let loaded = args.load(Aggregator::for_branches, FilterTarget::Samples, &mut counts)?;
    let events = counts.rows(&loaded.symbolizer);
    let shown = events
        .iter()
        .flat_map(|it| it.iter().take(args.row_limit()));
    let shown = Vec::from_iter(shown);
    args.print_rows(&shown, GroupRow::table)?;
    args.tell_of_hidden_rows(shown.len(), events.iter().map(Vec::len).sum());
    loaded.tell_summary(args.json)
}
