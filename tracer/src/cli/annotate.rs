//! `tracer annotate`: one function's code, with the profile's figures beside it.

use std::cmp::Reverse;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};
use clap::builder::NonEmptyStringValueParser;

use super::inputs::Inputs;
use super::notice;
use super::recordings::{Loaded, Loading};
use super::selection::SampleArgs;
use super::source_options::SourceOptions;
use super::symbol_options::SymbolOptions;
use crate::analysis::annotate::{
    Annotator, Candidate, Found, Function, Listing, caveat, find, rank_functions,
};
use crate::analysis::predictability::Predictability;
use crate::analysis::report::Sort;
use crate::profile::{Aggregator, PathCounts};
use crate::refine::FilterTarget;
use crate::refine::names_file;
use crate::render::listing::Detail;
use crate::render::{Column, Table};

/// How many candidates are listed.
const MAX_CANDIDATES: usize = 20;

const ARGUMENTS_HELP: &str = "Recordings, which may be .gz or .zst and are merged by build ID; \
- is standard input [default: perf.data]. Last comes SYMBOL: the function's name, or an address in \
it as reports print it. Part of a name lists the candidates [default: the hottest function]";

const EXAMPLES: &str = "\
Examples:
  tracer annotate app.data
  tracer annotate app.data main
  tracer annotate app.data 'Parser::next(int)' --hot
  tracer annotate app.data gzip+0x4308
  tracer annotate app.data main --json | jq 'select(.branch.taken_rate > 0.9)'";

/// Show a function's code with its counts, cycles, taken rates and branch targets
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("lines", |lines| lines.hide(true)))]
#[command(override_usage = "tracer annotate [OPTIONS] [FILE]... [SYMBOL]")]
#[command(mut_arg("files", |files| files.help(ARGUMENTS_HELP)))]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Another way to give SYMBOL, as in perf
    #[arg(short, long, value_name = "SYMBOL", value_parser = NonEmptyStringValueParser::new())]
    symbol: Option<String>,
    /// Look for the function only in this executable or library
    #[arg(long, value_name = "NAME")]
    dso: Option<String>,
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

pub fn main(mut args: Args) -> Result<ExitCode> {
    let wanted = args.symbol.take().or_else(|| args.inputs.take_function());
    let files = args.inputs.existing_paths()?;
    let mut annotator = args.source.annotator()?;
    let search = args.symbols.search()?;
    let loading = Loading::of_samples(args.samples.clone());
    let (aggregator, mut paths) = (Aggregator::default(), PathCounts::default());
    let target = FilterTarget::Branches;
    let loaded = loading.load_observed(&files, search, aggregator, target, &mut paths)?;
    let estimates = Predictability::new(&paths);
    let listing = listing(
        wanted.as_deref(),
        args.dso.as_deref(),
        &loaded,
        &mut annotator,
    )
    .inspect_err(|_| loaded.tell_of_binaries())?;

    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        listing.write_json_with(&mut out, &estimates)?;
    } else {
        let detail = if args.hot { Detail::Hot } else { Detail::All };
        listing.write_text_with(
            &mut out,
            &estimates,
            detail,
            args.symbols.style(false).colour,
        )?;
    }
    out.flush()?;
    if !listing.instructions.iter().any(|it| it.ran()) {
        notice(format_args!("{} was not seen to run", listing.name));
    } else if let Some(caveat) = caveat(&loaded.profile) {
        notice(caveat);
    }
    Ok(ExitCode::SUCCESS)
}

/// The listing of the function that the user named, or else of the hottest one.
fn listing(
    wanted: Option<&str>,
    dso: Option<&str>,
    loaded: &Loaded,
    annotator: &mut Annotator,
) -> Result<Listing> {
    if let Some(dso) = dso {
        let mut binaries = loaded.symbolizer.binaries();
        let is_mapped = binaries.any(|binary| names_file(dso, binary.name()));
        ensure!(is_mapped, "--dso {dso} matched no mapped file");
    }
    let Some(wanted) = wanted else {
        return hottest_listing(dso, loaded, annotator);
    };
    let function = choose(wanted.trim(), dso, loaded)?;
    annotator.listing(&loaded.profile, &loaded.symbolizer, function)
}

/// The listing of the function with the most samples, of those whose code is at hand.
fn hottest_listing(
    dso: Option<&str>,
    loaded: &Loaded,
    annotator: &mut Annotator,
) -> Result<Listing> {
    let (profile, symbolizer) = (&loaded.profile, &loaded.symbolizer);
    let mut ranking = rank_functions(profile, symbolizer, Sort::Count);
    ranking.sort_by_key(|it| Reverse(it.samples));
    let places = ranking.iter().filter_map(|it| it.site.place());
    let places = places.filter(|place| {
        dso.is_none_or(|dso| names_file(dso, symbolizer.binary(place.binary).name()))
    });
    let mut first_failure = None;
    for function in places.filter_map(|place| Function::at(symbolizer, place)) {
        match annotator.listing(profile, symbolizer, function) {
            Ok(listing) => {
                match first_failure {
                    None => notice(format_args!(
                        "showing {}, the hottest function",
                        listing.name
                    )),
                    Some(error) => notice(format_args!(
                        "{error:#}; showing {}, the hottest function whose code is at hand",
                        listing.name
                    )),
                }
                return Ok(listing);
            }
            Err(error) => first_failure = first_failure.or(Some(error)),
        }
    }
    Err(first_failure.unwrap_or_else(|| anyhow!("no sample or branch is in a known function")))
}

/// The function that the user means. If several could be meant, they are listed.
fn choose(wanted: &str, dso: Option<&str>, loaded: &Loaded) -> Result<Function> {
    ensure!(!wanted.is_empty(), "the function's name is empty");
    match find(&loaded.profile, &loaded.symbolizer, wanted, dso) {
        Found::Exact(all) if all.len() == 1 => Ok(all[0].function),
        Found::Exact(all) if all[0].ran() && !all[1].ran() => {
            notice(format_args!(
                "{} functions are called {wanted}; showing the only one that ran",
                all.len()
            ));
            list(&all)?;
            Ok(all[0].function)
        }
        Found::Exact(all) => {
            list(&all)?;
            bail!(
                "{wanted} is ambiguous: give the address of one of these {} functions",
                all.len()
            )
        }
        Found::Partial(all) if all.is_empty() => {
            bail!("no function matches {wanted}; `tracer report` shows those that ran")
        }
        Found::Partial(all) => {
            list(&all)?;
            bail!("no function is called {wanted}: give the whole name or the address of one above")
        }
    }
}

fn list(candidates: &[Candidate]) -> io::Result<()> {
    let (mut table, some) = (Table::default(), |count| (count != 0).then_some(count));
    for candidate in candidates.iter().take(MAX_CANDIDATES) {
        table.cell(Column::number("Branches"), some(candidate.branches));
        table.cell(Column::number("Samples"), some(candidate.samples));
        table.cell(Column::text("Address"), Some(&candidate.address));
        table.cell(Column::name("Function"), Some(&candidate.name));
        table.end_row();
    }
    let mut out = BufWriter::new(io::stderr().lock());
    table.write(&mut out, false)?;
    if let more @ 1.. = candidates.len().saturating_sub(MAX_CANDIDATES) {
        writeln!(out, "and {more} more")?;
    }
    out.flush()
}
