//! `tracer report --by unpredictable`: ranks branches by how often a predictor would miss them.

use anyhow::{Result, bail};

use super::Args;
use crate::analysis::predictability::{EstimateRow, MIN_EXECUTIONS, MIN_SAMPLES, Predictability};
use crate::cli::notice;
use crate::model::{Event, Quantity};
use crate::process::Symbolizer;
use crate::profile::{Aggregator, PathCounts, Profile};
use crate::refine::FilterTarget;
use crate::session::Observer;

impl Observer for PathCounts {
    const NEEDS_KINDS: bool = true;

    fn observe(&mut self, event: &Event, symbolizer: &Symbolizer) {
        self.add(event, symbolizer);
    }
}

pub(super) fn report(args: &Args) -> Result<()> {
    args.refuse_sort("estimated misses")?;
    args.refuse_stores("the order of the branches")?;
    let mut paths = PathCounts::default();
    let loaded = args.load(Aggregator::for_branches, FilterTarget::Branches, &mut paths)?;
    if !paths.has_paths() {
        bail!(
            "cannot tell which branches are unpredictable: {}",
            why_no_paths(&loaded.profile)
        );
    }
    let estimates = Predictability::new(&paths);
    let rows = estimates.rows(&loaded.symbolizer, args.symbols.lines);
    let mark = |row: &mut EstimateRow| row.from.mark_namesakes(&loaded.symbolizer);
    args.print_ranking(rows, mark, EstimateRow::table)?;
    notice("the misses are an estimate from the path before each branch, not a measurement");
    if estimates.left_out != 0 {
        notice(format_args!(
            "{} left out: an estimate needs {MIN_EXECUTIONS} executions in {MIN_SAMPLES} samples, \
             so record for longer to see more",
            Quantity(estimates.left_out, "branch").with_verb("is", "are")
        ));
    }
    if paths.is_full() {
        notice(
            "there are too many distinct branches, so some are left out; -p or --time selects fewer",
        );
    }
    loaded.tell_summary(args.json)
}

fn why_no_paths(profile: &Profile) -> &'static str {
    if profile.totals.filtered_stacks != 0 {
        "the branch stacks were filtered, so their entries are not consecutive; record and report \
         without branch filters"
    } else if profile.totals.call_stack_mode != 0 {
        "the entries are call stacks, not executed branches; record without -j stack"
    } else if profile.edges.is_empty() {
        "no branches were recorded; record with --lbr"
    } else {
        "no sample has two consecutive branches"
    }
}
