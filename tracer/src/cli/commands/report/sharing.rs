//! `tracer report --by sharing`: ranks the cache lines that threads share.

use anyhow::{Result, ensure};

use super::Args;
use crate::analysis::sharing::{self, SharingRow};
use crate::cli::notice;
use crate::model::Event;
use crate::process::Symbolizer;
use crate::profile::{AccessCounts, Aggregator, CacheLines};
use crate::refine::FilterTarget;
use crate::session::Observer;

#[derive(Default)]
struct Counts {
    lines: CacheLines,
    accesses: AccessCounts,
}

impl Observer for Counts {
    // Calls and returns tell on whose behalf a library made an access.
    const NEEDS_KINDS: bool = true;

    fn observe(&mut self, event: &Event, symbolizer: &Symbolizer) {
        self.lines.add(event, symbolizer);
        self.accesses.add(event, symbolizer);
    }
}

pub(super) fn report(args: &Args) -> Result<()> {
    args.refuse_sort_but_by_samples()?;
    args.refuse_stores("each load and store")?;
    let mut counts = Counts::default();
    let loaded = args.load(Aggregator::default, FilterTarget::Samples, &mut counts)?;
    ensure!(
        counts.accesses.samples() != 0,
        "no loads and stores were recorded: record with `tracer run --mem`"
    );
    let rows = sharing::rows(
        &counts.lines,
        &counts.accesses,
        &loaded.profile,
        &loaded.symbolizer,
    );
    let all = rows.len();
    let mark = |row: &mut SharingRow| {
        let accesses = row.accesses.iter_mut();
        let ends = accesses.flat_map(|it| [&mut it.ip].into_iter().chain(&mut it.caller));
        ends.for_each(|it| it.mark_namesakes(&loaded.symbolizer));
    };
    args.print_ranking(rows, mark, SharingRow::table)?;
    if all == 0 {
        notice("no cache line was seen in use by several threads at once while one of them wrote");
    }
    notice(
        "this sees sharing, not cache misses; a line's cost is the samples at the instructions that use it",
    );
    loaded.tell_summary(args.json)
}
