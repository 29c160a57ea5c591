//! `tracer report --by load`: ranks load instructions by the time that they cost.

use anyhow::{Result, anyhow};

use super::Args;
use crate::analysis::slow_loads::{LoadRow, SlowLoads};
use crate::cli::notice;
use crate::profile::{AccessCounts, Aggregator};
use crate::refine::FilterTarget;

pub(super) fn report(args: &Args) -> Result<()> {
    args.refuse_sort("the time that each load costs")?;
    args.refuse_stores("the time of each load")?;
    let mut accesses = AccessCounts::default();
    let loaded = args.load(Aggregator::default, FilterTarget::Samples, &mut accesses)?;
    let loads = SlowLoads::new(&accesses).map_err(|why| anyhow!(why))?;
    let rows = loads.rows(&loaded.symbolizer);
    let mark = |row: &mut LoadRow| row.ip.mark_namesakes(&loaded.symbolizer);
    args.print_ranking(rows, mark, LoadRow::table)?;
    loads.notes().iter().for_each(notice);
    loaded.tell_summary(args.json)
}
