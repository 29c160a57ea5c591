//! `tracer annotate`: one function's code, with the profile's figures beside it.

mod choosing;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use ratatui::crossterm::terminal;

use crate::analysis::annotate::caveat;
use crate::analysis::predictability::Predictability;
use crate::analysis::slow_loads::SlowLoads;
use crate::cli::args::inputs::Inputs;
use crate::cli::args::selection::SampleArgs;
use crate::cli::args::source_options::SourceOptions;
use crate::cli::args::symbol_options::SymbolOptions;
use crate::cli::args::values;
use crate::cli::loading::Loading;
use crate::cli::notice;
use crate::profile::{AccessCounts, Aggregator, PathCounts};
use crate::refine::FilterTarget;
use crate::render::listing::{Detail, Layout};
use choosing::Wanted;

/// The width of text that goes to a file or a pipe.
const DEFAULT_WIDTH: usize = 160;

const ARGUMENTS_HELP: &str = "Recordings (also .gz or .zst) and stores, merged by build ID; \
- is standard input [default: perf.data]. Last comes SYMBOL: the name of a function, inlined or \
not, or an address as reports print it. Part of a name lists the candidates that ran [default: the \
hottest function]";

const EXAMPLES: &str = "\
Examples:
  tracer annotate app.data
  tracer annotate app.data main
  tracer annotate app.data 'Parser::next(int)' --hot
  tracer annotate app.data Var::eval --in main
  tracer annotate app.data gzip+0x4308
  tracer annotate app.data main --json | jq 'select(.branch.taken_rate > 0.9)'";

/// Show a function's code with its counts, cycles, taken rates and branch targets
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("lines", |lines| lines.hide(true)))]
#[command(override_usage = "tracer annotate [OPTIONS] [FILE]... [SYMBOL]")]
#[command(mut_arg("files", |files| files.help(ARGUMENTS_HELP)))]
pub(crate) struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Another way to give SYMBOL, as in perf
    #[arg(short, long, value_name = "SYMBOL", value_parser = NonEmptyStringValueParser::new())]
    symbol: Option<String>,
    /// Look for the function only in this executable or library; NAME@BUILD_ID picks one build
    #[arg(long, value_name = "NAME")]
    dso: Option<String>,
    /// Show the copy of SYMBOL that was inlined into this function [default: the hottest copy]
    #[arg(long = "in", value_name = "FUNCTION", value_parser = NonEmptyStringValueParser::new())]
    host: Option<String>,
    /// Fit source lines and names into N columns; 0 cuts nothing [default: the terminal's width,
    /// else $COLUMNS, else 160]
    #[arg(long, value_name = "N", value_parser = values::count_or_zero, conflicts_with = "json")]
    width: Option<usize>,
    /// Fold the code that was not seen to run
    #[arg(long, conflicts_with = "json")]
    hot: bool,
    /// Print one JSON object for each instruction
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceOptions,
    #[command(flatten)]
    samples: SampleArgs,

    #[command(flatten)]
    symbols: SymbolOptions,
}

pub(crate) fn main(mut args: Args) -> Result<ExitCode> {
    let name = args.symbol.take().or_else(|| args.inputs.take_function());
    let files = args.inputs.existing_paths()?;
    let mut annotator = args.source.annotator()?;
    let search = args.symbols.search()?;
    let loading = Loading::of_samples(args.samples.clone());
    let (aggregator, mut counts) = (
        Aggregator::default,
        (PathCounts::default(), AccessCounts::default()),
    );
    let target = FilterTarget::Branches;
    let loaded = loading.load(&files, search, aggregator, target, &mut counts)?;
    let (paths, accesses) = counts;
    let estimates = Predictability::new(&paths);
    let wanted = Wanted {
        name: name.as_deref(),
        dso: args.dso.as_deref(),
        host: args.host.as_deref(),
    };
    let chosen = wanted.listing(&loaded, &mut annotator);
    let (mut listing, copy) = chosen.inspect_err(|_| loaded.tell_of_binaries())?;
    let start = listing.function.start;
    listing.name.mark_namesakes(&loaded.symbolizer, start);

    let own_lines = annotator.own_lines(&listing);
    let mut layout = Layout::new(if args.hot { Detail::Hot } else { Detail::All });
    layout.width = Some(width(args.width));
    layout.estimates = Some(&estimates);
    layout.loads = SlowLoads::new(&accesses).ok();
    layout.own_lines = Some(&own_lines);
    layout.only = copy.as_ref();
    let mut out = BufWriter::new(io::stdout().lock());
    match args.json {
        true => listing.write_json(&mut out, layout)?,
        false => listing.write_text(&mut out, layout, args.symbols.style(false).colour)?,
    }
    out.flush()?;
    if let Some(copy) = copy.filter(|copy| !copy.ran()) {
        notice(format_args!("{} was not seen to run", copy.name));
    } else if !listing.instructions.iter().any(|it| it.ran()) {
        notice(format_args!("{} was not seen to run", listing.name));
    } else if let Some(caveat) = caveat(&loaded.profile) {
        notice(caveat);
    }
    Ok(ExitCode::SUCCESS)
}

fn width(given: Option<usize>) -> usize {
    let of_terminal = || {
        let size = io::stdout().is_terminal().then(terminal::window_size)?;
        Some(usize::from(size.ok()?.columns)).filter(|&columns| columns != 0)
    };
    let of_environment = || std::env::var("COLUMNS").ok()?.trim().parse().ok();
    match given.or_else(of_terminal).or_else(of_environment) {
        Some(0) => usize::MAX,
        width => width.unwrap_or(DEFAULT_WIDTH),
    }
}
