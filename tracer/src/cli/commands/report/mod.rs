//! `tracer report`: ranks what is hot in recordings.

mod calls;
mod groups;
mod loads;
mod sharing;
mod types;
mod unpredictable;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::Serialize;

use super::html::{HtmlArgs, Request};
use crate::analysis::groups::Grouping;
use crate::analysis::report::{Options, Relation, Report, Sort, View};
use crate::cli::args::inputs::Inputs;
use crate::cli::args::sort::ReportOrder;
use crate::cli::args::symbol_options::SymbolOptions;
use crate::cli::args::values;
use crate::cli::loading::{Loaded, Loading, NewAggregator};
use crate::cli::notice;
use crate::model::Quantity;
use crate::profile::{Aggregator, Profile};
use crate::refine::FilterTarget;
use crate::render::html::SampleCounts;
use crate::render::{Table, write_json_lines};
use crate::session::Observer;

/// How many rows a terminal gets unless `--limit` says otherwise.
const TERMINAL_ROWS: usize = 40;

const EXAMPLES: &str = "\
Examples:
  tracer report app.data
  tracer report app.data --sort mispredicts --lines
  tracer report monday.data tuesday.data --by function
  tracer report app.data --by sample --sort total
  tracer report app.data --by caller --symbol malloc
  tracer report app.data --by target --symbol dispatch
  tracer report app.data --by unpredictable --lines
  tracer report app.data --by load
  tracer report app.data --by type
  tracer report app.data --html app.html
  tracer report app.data --by block --json | jq .count";

/// Rank the branches, functions, callers, mispredictions, slow loads or data types of recordings
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// What a row stands for [default: branch, or sample with --sort total or samples]
    #[arg(long, value_enum, ignore_case = true)]
    by: Option<By>,
    /// What makes a row hot
    #[arg(short, long, value_enum, default_value = "count", ignore_case = true)]
    sort: ReportOrder,
    /// Show the N hottest rows; 0 is all [default: 40 in a terminal's table, 20,000 in --html,
    /// else all]
    #[arg(long, value_name = "N", value_parser = values::count_or_zero)]
    limit: Option<usize>,
    /// Print one JSON object for each row
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    loading: Loading,
    #[command(flatten)]
    symbols: SymbolOptions,
    #[command(flatten)]
    page: HtmlArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum By {
    /// A branch from one address to another
    Branch,
    /// All branches from one function to another
    Function,
    /// A stretch of code that ran straight through
    Block,
    /// An indirect call or jump, with the spread of its targets
    Target,
    /// A conditional or indirect branch, by an estimate of how often it is mispredicted
    Unpredictable,
    /// The struct and member that the sampled loads and stores touch
    Type,
    /// A load instruction, by the time that its cache misses cost; record with --mem
    #[value(alias = "loads")]
    Load,
    /// A cache line that threads share while one writes; record with --mem
    Sharing,
    /// The function that samples landed in, as in a flat profile; with -g, its total too
    Sample,
    /// A direct caller of the function that --symbol names; record with -g
    #[value(alias = "callers")]
    Caller,
    /// A direct callee of the function that --symbol names; record with -g
    #[value(alias = "callees")]
    Callee,
    /// The executable or library that samples landed in
    #[value(alias = "dso")]
    Binary,
    /// The thread that was sampled
    Thread,
    /// The privilege mode that samples landed in: user, kernel, ...
    Mode,
}

impl Args {
    /// Reads the recordings.
    fn load(
        &self,
        aggregator: NewAggregator,
        target: FilterTarget,
        observer: &mut impl Observer,
    ) -> Result<Loaded> {
        let (search, files) = (self.symbols.search()?, self.inputs.existing_paths()?);
        self.loading
            .load(&files, search, aggregator, target, observer)
    }

    /// Refuses a store, for a view that `needs` more than sums.
    fn refuse_stores(&self, needs: &str) -> Result<()> {
        crate::cli::args::inputs::refuse_stores(&self.inputs.paths(), needs)
    }

    /// Refuses `--sort` for a view that has only one order.
    fn refuse_sort(&self, order: &str) -> Result<()> {
        ensure!(
            self.sort == ReportOrder::DEFAULT,
            "this view is always ranked by {order}; leave out --sort"
        );
        Ok(())
    }

    /// The same for a view whose one order is by samples.
    fn refuse_sort_but_by_samples(&self) -> Result<()> {
        match self.sort {
            ReportOrder::Samples => Ok(()),
            ReportOrder::By(_) => self.refuse_sort("samples"),
        }
    }

    /// Whether `--sort` names an order that branches do not have.
    fn sorts_by_time(&self) -> bool {
        matches!(
            self.sort,
            ReportOrder::Samples | ReportOrder::By(Sort::Total)
        )
    }

    /// Prints rows as JSON Lines, or else as the table that `table` makes of them.
    fn print_rows<R: Serialize>(
        &self,
        rows: &[R],
        table: impl FnOnce(&[R]) -> Table,
    ) -> io::Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        match self.json {
            true => write_json_lines(&mut out, rows)?,
            false => table(rows).write(&mut out, self.symbols.style(false).colour)?,
        }
        out.flush()
    }

    /// Prints the first rows of a ranking. `mark_namesakes` prepares a row for a table.
    fn print_ranking<R: Serialize>(
        &self,
        rows: impl ExactSizeIterator<Item = R>,
        mark_namesakes: impl FnMut(&mut R),
        table: impl FnOnce(&[R]) -> Table,
    ) -> io::Result<()> {
        let all = rows.len();
        let mut shown = Vec::from_iter(rows.take(self.row_limit()));
        if !self.json {
            shown.iter_mut().for_each(mark_namesakes);
        }
        self.print_rows(&shown, table)?;
        self.tell_of_hidden_rows(shown.len(), all);
        Ok(())
    }

    fn row_limit(&self) -> usize {
        match self.limit {
            None if !self.json && io::stdout().is_terminal() => TERMINAL_ROWS,
            None | Some(0) => usize::MAX,
            Some(limit) => limit,
        }
    }

    fn tell_of_hidden_rows(&self, shown: usize, rows: usize) {
        if shown < rows && self.limit.is_none() {
            notice(format_args!(
                "these are the hottest {shown} of {rows} rows; --limit 0 shows all"
            ));
        }
    }
}

pub(crate) fn main(args: Args) -> Result<ExitCode> {
    let default = match args.sorts_by_time() {
        true => By::Sample,
        false => By::Branch,
    };
    match args.by.unwrap_or(default) {
        By::Branch => report(&args, View::Branch),
        By::Function => report(&args, View::Function),
        By::Block => report(&args, View::Block),
        By::Target => report(&args, View::Target),
        By::Sample => report(&args, View::Flat),
        By::Caller => calls::report(args, Relation::Caller),
        By::Callee => calls::report(args, Relation::Callee),
        By::Unpredictable => unpredictable::report(&args),
        By::Load => loads::report(&args),
        By::Sharing => sharing::report(&args),
        By::Type => types::report(&args),
        By::Binary => groups::report(&args, Grouping::Binary),
        By::Thread => groups::report(&args, Grouping::Thread),
        By::Mode => groups::report(&args, Grouping::Mode),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// Prints a view that needs nothing but the profile, or writes the page.
fn report(args: &Args, view: View) -> Result<()> {
    if let Some(path) = &args.page.html {
        return write_page(args, path);
    }
    ensure!(
        view == View::Flat || !args.sorts_by_time(),
        "this view counts branches, not samples: use --by sample, or leave out --sort"
    );
    let (aggregator, target): (NewAggregator, _) = match view {
        View::Flat => (Aggregator::with_stacks, FilterTarget::Samples),
        _ => (Aggregator::for_branches, FilterTarget::Branches),
    };
    let loaded = args.load(aggregator, target, &mut ())?;
    print(args, view, &loaded).inspect_err(|_| loaded.tell_of_binaries())?;
    loaded.tell_summary(args.json)?;
    // Freeing a large program's symbols one by one would only delay the exit.
    std::mem::forget(loaded);
    Ok(())
}

fn write_page(args: &Args, path: &Path) -> Result<()> {
    let mut counts = SampleCounts::default();
    let loaded = args.load(Aggregator::with_stacks, FilterTarget::Both, &mut counts)?;
    let request = Request {
        files: &args.inputs.paths(),
        sort: args.sort.sort(),
        limit: args.limit,
        lines: args.symbols.lines,
    };
    let written = args.page.write(path, request, &loaded, &counts);
    written.inspect_err(|_| loaded.tell_of_binaries())?;
    loaded.tell_summary(false)?;
    std::mem::forget(loaded);
    Ok(())
}

fn print(args: &Args, wanted: View, loaded: &Loaded) -> Result<()> {
    let view = view(wanted, &loaded.profile);
    let options = Options {
        view,
        sort: args.sort.sort(),
        lines: args.symbols.lines,
    };
    let report = Report::new(&loaded.profile, &loaded.symbolizer, options)?;
    let limit = args.row_limit();
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout());
    if args.json {
        report.write_json(&mut out, limit)?;
    } else {
        let colour = args.symbols.style(false).colour;
        report.write_table(&mut out, limit, colour)?;
    }
    out.flush()?;
    match report.rows().len() {
        0 if view == View::Target => notice(
            "no branch is known to be an indirect call or jump; \
             where the hardware gives no kinds, the binary must be present to tell",
        ),
        0 => notice("the samples do not say where they landed"),
        rows if rows > limit && args.limit.is_none() => {
            args.tell_of_hidden_rows(report.hottest(limit).count(), rows)
        }
        _ => {}
    }
    Ok(())
}

/// The view to show. The user is told where that is not quite what they asked for.
fn view(view: View, profile: &Profile) -> View {
    let totals = &profile.totals;
    if view == View::Flat {
        return view;
    }
    if profile.edges.is_empty() {
        let why = match totals.call_stack_mode {
            0 => "no branches were recorded",
            _ => "the entries are call stacks, not executed branches",
        };
        notice(format_args!(
            "{why}, so this is a flat profile of where the samples landed"
        ));
        return View::Flat;
    }
    if totals.call_stack_mode != 0 {
        let samples = Quantity(totals.call_stack_mode, "sample");
        notice(format_args!(
            "{} left out",
            samples.with_verb(
                "holds a call stack, not executed branches, and is",
                "hold call stacks, not executed branches, and are"
            )
        ));
    }
    if totals.filtered_stacks != 0 && !profile.blocks.is_empty() {
        let samples = Quantity(totals.filtered_stacks, "sample");
        notice(format_args!(
            "{} no blocks or taken rates",
            samples.with_verb(
                "has a filtered stack, which gives",
                "have filtered stacks, which give"
            )
        ));
    }
    if totals
        .events
        .iter()
        .filter(|event| event.info.source.is_some())
        .count()
        > 1
    {
        notice("the branches of several events are added up; --event picks one");
    }
    view
}
