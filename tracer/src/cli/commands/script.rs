//! `tracer script`: prints a recording as `tracer run` would have.

use std::io;
use std::num::NonZeroU64;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::cli::args::filters::FilterArgs;
use crate::cli::args::inputs::Inputs;
use crate::cli::args::selection::SampleArgs;
use crate::cli::args::symbol_options::SymbolOptions;
use crate::cli::args::values;
use crate::cli::{json_notice, limits, notice};
use crate::model::{Event, Quantity};
use crate::render::samples::Printer;
use crate::session::{Counts, Filter, OpenSession, Session};

const FILE_HELP: &str =
    "One recording, which may be .gz or .zst; - is standard input [default: perf.data]";

const EXAMPLES: &str = "\
Examples:
  tracer script app.data
  tracer script app.data -j any_call --dso libc --lines
  tracer script app.data --json | jq -r '.branches[].to.sym'
  tracer script app.data --symfs ./binaries --comm gzip -n 10";

/// Print the samples of a recording, as `run` would have
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("files", |files| files.help(FILE_HELP)))]
pub(crate) struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Print one JSON object for each sample
    #[arg(long)]
    json: bool,
    /// Stop after N samples
    #[arg(short = 'n', long, value_name = "N", value_parser = values::count)]
    samples: Option<u64>,
    #[command(flatten)]
    origin: SampleArgs,
    #[command(flatten)]
    filters: FilterArgs,
    #[command(flatten)]
    symbols: SymbolOptions,
}

#[derive(serde::Serialize)]
struct Summary {
    #[serde(flatten)]
    counts: Counts,
    #[serde(skip_serializing_if = "Option::is_none")]
    lost_records: Option<NonZeroU64>,
}

pub(crate) fn main(args: Args) -> Result<ExitCode> {
    limits::raise_open_files()?;
    let mut filter = args.filters.filter();
    args.origin.narrow(&mut filter);
    let path = [args.inputs.only_path()?];
    crate::cli::args::inputs::refuse_stores(&path, "each sample")?;
    let is_pipe = !path[0].is_file();
    let session = Session::recordings(path, filter.clone()).search(args.symbols.search()?);
    let mut session = session.limit(args.samples).open()?;
    check_events(&session, &filter)?;

    let mut printer = Printer::new(io::stdout().lock(), args.symbols.style(args.json));
    let printed = print_all(&mut session, &mut printer, is_pipe);
    // What came before a damaged record is still printed.
    printer.flush()?;
    session.take_notices().iter().for_each(notice);
    printed?;
    let finished = session.finish()?;
    let (counts, passed_over) = (finished.counts, finished.passed_over);
    if passed_over != 0 && counts.samples + counts.filtered == 0 {
        notice(format_args!(
            "none of the {} is of the tasks and events, and at the times, that were asked for",
            Quantity(passed_over, "sample")
        ));
    }
    finished.notices.iter().for_each(notice);
    if args.json {
        let lost_records = NonZeroU64::new(finished.trust_counts.lost_records());
        json_notice(&Summary {
            counts,
            lost_records,
        })?;
    } else {
        notice(counts);
    }
    Ok(ExitCode::SUCCESS)
}

fn print_all(
    session: &mut OpenSession,
    printer: &mut Printer<impl io::Write>,
    is_pipe: bool,
) -> Result<()> {
    while session.pump(|item, symbolizer| match item.event {
        Event::Sample(sample) => anyhow::Ok(printer.print(sample, symbolizer)?),
        _ => Ok(()),
    })? {
        // The next sample may be long in coming.
        if is_pipe {
            printer.flush()?;
        }
    }
    Ok(())
}

/// Refuses at once a recording that has none of the wanted events.
fn check_events(session: &OpenSession, filter: &Filter) -> Result<()> {
    let events = session.events();
    ensure!(
        events.iter().any(|event| filter.has_event(event)),
        "{} has no event {}; it has {}",
        session.recording_name().unwrap_or_default(),
        filter.events.join(" or "),
        Vec::from_iter(events.iter().map(|event| event.name.as_str())).join(", ")
    );
    Ok(())
}
