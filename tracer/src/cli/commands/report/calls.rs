//! `tracer report --by caller` and `callee`: a function's neighbours on the call stacks.

use std::io::{self, BufWriter, Write};

use anyhow::{Result, ensure};

use super::Args;
use crate::analysis::report::{Asked, Calls, Relation};
use crate::cli::notice;
use crate::profile::{Aggregator, Site};
use crate::refine::FilterTarget;
use crate::render::{CallLines, write_json_lines};

pub(super) fn report(mut args: Args, relation: Relation) -> Result<()> {
    if !args.sort.is_total() {
        args.refuse_sort_but_by_samples()?;
    }
    // The names say which function is meant. As filters, they would drop the samples of its callees.
    let (dsos, names) = args.loading.take_names();
    ensure!(
        !names.is_empty(),
        "this view is of one function: name it with --symbol; `--by sample` lists those that ran"
    );
    let loaded = args.load(Aggregator::with_stacks, FilterTarget::Samples, &mut ())?;
    let asked = Asked {
        names: &names,
        dsos: &dsos,
        relation,
        by_call_site: args.symbols.lines,
    };
    let events = Calls::of(&loaded.profile, &loaded.symbolizer, asked);
    let events = events.inspect_err(|_| loaded.tell_of_binaries())?;
    let lines = CallLines {
        events: &events,
        symbolizer: &loaded.symbolizer,
        relation,
        limit: args.row_limit(),
        with_source: args.symbols.lines,
    };
    let mut out = BufWriter::new(io::stdout().lock());
    match args.json {
        true => write_json_lines(&mut out, lines.objects())?,
        false => (lines.table()).write(&mut out, args.symbols.style(false).colour)?,
    }
    out.flush()?;

    let rows = || events.iter().flat_map(|it| &it.rows);
    args.tell_of_hidden_rows(lines.objects().count(), rows().count());
    lines.totals_in_words(&names.join(", ")).for_each(notice);
    if rows().any(|row| row.site == Site::CUT) {
        notice("[cut] stands for the stacks that could not be followed to a caller");
    }
    // The sum of parts that make a whole can be a little over 1, by rounding.
    let overlap = |it: &Calls| it.rows.iter().map(|row| row.share).sum::<f64>() > 1.0 + 1e-9;
    if events.iter().any(overlap) {
        notice("the shares add up to over 100%, as a recursive stack counts in several rows");
    }
    loaded.tell_summary(args.json)
}
