//! `tracer annotate`: one function's code, with the profile's figures beside it.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser;

use super::notice;
use super::recordings::{Loaded, Loading};
use super::source_options::SourceOptions;
use super::symbol_options::SymbolOptions;
use crate::analysis::annotate::{Candidate, Found, Function, caveat, find};
use crate::profile::Aggregator;
use crate::render::listing::Detail;
use crate::render::{Column, Table};
use crate::symbols::names_file;

/// How many candidates are listed.
const MAX_CANDIDATES: usize = 20;

const EXAMPLES: &str = "\
Examples:
  tracer annotate app.data main
  tracer annotate app.data 'Parser::next(int)' --hot
  tracer annotate app.data gzip+0x4308
  tracer annotate app.data main --json | jq 'select(.branch.taken_rate > 0.9)'";

/// Show a function's code with its counts, cycles, taken rates and branch targets
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("lines", |lines| lines.hide(true)))]
pub struct Args {
    /// perf.data files, which are merged by build ID; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The function's name, or an address in it as reports print it. Part of a name lists the
    /// candidates
    #[arg(value_name = "SYMBOL", value_parser = NonEmptyStringValueParser::new())]
    function: String,
    /// Look for the function only in this executable or library
    #[arg(long, value_name = "NAME")]
    dso: Option<String>,
    /// Count only the samples of these events
    #[arg(short, long, value_name = "NAME")]
    event: Vec<String>,
    /// Fold the code that was not seen to run
    #[arg(long, conflicts_with = "json")]
    hot: bool,
    /// Print one JSON object for each instruction
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceOptions,
    #[command(flatten)]
    symbols: SymbolOptions,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let mut annotator = args.source.annotator()?;
    let search = args.symbols.search()?;
    let loading = Loading::of_events(args.event.clone());
    let loaded = loading.load(&args.files, search, Aggregator::default())?;
    let Loaded {
        profile,
        symbolizer,
        ..
    } = &loaded;
    let listing = choose(&args, &loaded)
        .and_then(|function| annotator.listing(profile, symbolizer, function))
        .inspect_err(|_| loaded.tell_of_binaries())?;

    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        listing.write_json(&mut out)?;
    } else {
        let detail = if args.hot { Detail::Hot } else { Detail::All };
        listing.write_text(&mut out, detail, args.symbols.style(false).colour)?;
    }
    out.flush()?;
    if !listing.instructions.iter().any(|it| it.ran()) {
        notice(format_args!("{} was not seen to run", listing.name));
    } else if let Some(caveat) = caveat(profile) {
        notice(caveat);
    }
    Ok(ExitCode::SUCCESS)
}

/// The function that the user means. If that is not plain, the candidates are listed.
fn choose(args: &Args, loaded: &Loaded) -> Result<Function> {
    let (wanted, dso) = (args.function.trim(), args.dso.as_deref());
    if let Some(dso) = dso {
        let mut binaries = loaded.symbolizer.binaries();
        let is_mapped = binaries.any(|binary| names_file(dso, binary.name()));
        ensure!(is_mapped, "--dso {dso} matched no mapped file");
    }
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
