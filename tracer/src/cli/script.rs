//! `tracer script`: prints a recording as `tracer run` would have.

use std::collections::BTreeSet;
use std::io::{self, StdoutLock};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::filters::FilterArgs;
use super::live::values::{self, Ids};
use super::recordings::names_event;
use super::symbol_options::SymbolOptions;
use super::{json_notice, notice};
use crate::model::{Event, EventInfo, Sample, Task};
use crate::render::samples::{Counts, Printer};
use crate::perfdata::Reader;
use crate::pmu::Cpu;
use crate::symbols::{Refiner, Symbolizer};

const EXAMPLES: &str = "\
Examples:
  tracer script app.data
  tracer script app.data -j any_call --dso libc --lines
  tracer script app.data --json | jq -r '.branches[].to.sym'
  tracer script app.data --symfs ./binaries --comm gzip -n 10";

/// Print the samples of a recording, as `run` would have
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A perf.data file; - is standard input
    file: PathBuf,
    /// Print one JSON object for each sample
    #[arg(long)]
    json: bool,
    /// Stop after N samples
    #[arg(short = 'n', long, value_name = "N", value_parser = values::count)]
    samples: Option<u64>,
    #[command(flatten)]
    wanted: Wanted,
    #[command(flatten)]
    filters: FilterArgs,
    #[command(flatten)]
    symbols: SymbolOptions,
}

/// Whose samples to print. As with a live target, the others do not count as seen.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Samples")]
struct Wanted {
    /// Only these processes
    #[arg(short, long, value_name = "LIST", value_parser = values::ids)]
    pid: Vec<Ids>,
    /// Only these threads
    #[arg(short, long, value_name = "LIST", value_parser = values::ids)]
    tid: Vec<Ids>,
    /// Only threads or processes of this name
    #[arg(long, value_name = "NAME")]
    comm: Option<String>,
    /// Only on these CPUs, such as 0,4-7
    #[arg(short = 'C', long, value_name = "LIST", value_parser = values::cpus)]
    cpu: Option<BTreeSet<Cpu>>,
    /// Only these events
    #[arg(short, long, value_name = "NAME")]
    event: Vec<String>,
}

impl Wanted {
    fn has_event(&self, event: &EventInfo) -> bool {
        let mut names = self.event.iter();
        self.event.is_empty() || names.any(|name| names_event(name, &event.name))
    }

    fn has(&self, sample: &Sample, symbolizer: &Symbolizer) -> bool {
        let holds = |lists: &[Ids], id| lists.iter().any(|list| list.0.contains(&id));
        let is_listed = (self.pid.is_empty() && self.tid.is_empty())
            || sample
                .task
                .is_some_and(|task| holds(&self.pid, task.pid.0) || holds(&self.tid, task.tid.0));
        // The kernel keeps 15 bytes of a name.
        let is_named = self.comm.as_ref().is_none_or(|wanted| {
            let tasks = sample
                .task
                .into_iter()
                .flat_map(|it| [it, Task::leader(it.pid)]);
            let mut names = tasks.filter_map(|task| symbolizer.comm(task));
            names.any(|comm| comm == wanted || comm.len() == 15 && wanted.starts_with(comm))
        });
        let is_on_cpu = (self.cpu.as_ref())
            .is_none_or(|cpus| sample.cpu.is_some_and(|cpu| cpus.contains(&Cpu(cpu))));
        is_listed && is_named && is_on_cpu && self.has_event(&sample.event)
    }
}

pub fn main(args: Args) -> Result<ExitCode> {
    let refiner = Refiner::new(args.symbols.for_recordings()?, args.filters.selection());
    let reader = Reader::open(&args.file)?;
    check_request(&args, reader.name(), reader.events())?;

    let mut pass = Pass {
        wanted: &args.wanted,
        refiner,
        printer: Printer::new(io::stdout().lock(), args.symbols.style(args.json)),
        counts: Counts::default(),
        passed_over: 0,
    };
    let mut notices = Vec::new();
    let read = pass.read(reader, args.samples, &mut notices);
    // What came before a damaged record is still printed.
    pass.printer.flush()?;
    notices.iter().for_each(notice);
    let symbolizer = pass.refiner.symbolizer();
    symbolizer.take_notices().iter().for_each(notice);
    read?;
    if pass.passed_over != 0 && pass.counts.samples + pass.counts.filtered == 0 {
        notice(format_args!(
            "none of the {} samples is of the tasks and events that were asked for",
            pass.passed_over
        ));
    }
    pass.refiner.unmatched_names().iter().for_each(notice);
    if args.json {
        json_notice(&pass.counts)?;
    } else {
        notice(pass.counts);
    }
    Ok(ExitCode::SUCCESS)
}

struct Pass<'a> {
    wanted: &'a Wanted,
    refiner: Refiner,
    printer: Printer<StdoutLock<'static>>,
    counts: Counts,
    passed_over: u64,
}

impl Pass<'_> {
    /// Prints up to `limit` samples. The reader's notices go to `notices`, on an error too.
    fn read(
        &mut self,
        mut reader: Reader,
        limit: Option<u64>,
        notices: &mut Vec<String>,
    ) -> Result<()> {
        // Reading ahead would hold back what a pipe has brought so far, and go past a limit.
        let is_file = reader.progress().1.is_some();
        if is_file && limit.is_none() {
            return reader.read_all(notices, |events, _| {
                events.iter_mut().try_for_each(|it| self.take(it))
            });
        }
        let outcome = self.read_in_step(&mut reader, limit);
        notices.extend(reader.take_notices());
        outcome
    }

    fn read_in_step(&mut self, reader: &mut Reader, limit: Option<u64>) -> Result<()> {
        while Some(self.counts.samples) != limit
            && let Some(event) = reader.next_event()?
        {
            self.take(event)?;
        }
        Ok(())
    }

    fn take(&mut self, event: &mut Event) -> Result<()> {
        if let Event::Sample(sample) = event
            && !self.wanted.has(sample, self.refiner.symbolizer())
        {
            self.passed_over += 1;
            return Ok(());
        }
        let stays = self.refiner.refine(event);
        self.counts.add(event, stays);
        if let (Event::Sample(sample), true) = (event, stays) {
            self.printer.print(sample, self.refiner.symbolizer())?;
        }
        Ok(())
    }
}

/// Refuses filters that ask about what the recording cannot hold.
fn check_request(args: &Args, name: &str, mut events: Vec<Arc<EventInfo>>) -> Result<()> {
    let listed = Vec::from_iter(events.iter().map(|event| event.name.as_str())).join(", ");
    events.retain(|event| args.wanted.has_event(event));
    ensure!(
        !events.is_empty(),
        "{name} has no event {}; it has {listed}",
        args.wanted.event.join(" or ")
    );
    args.filters.check(name, &events)
}
