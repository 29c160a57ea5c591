//! `tracer run`: captures, and prints or records.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use nix::sys::stat::{FileStat, SFlag, fstat, stat};

use crate::cli::args::symbol_options::SymbolOptions;
use crate::cli::live::{Live, LiveArgs};
use crate::cli::output::build_id_cache::Saver;
use crate::cli::output::output_file::{self, Change, Content};
use crate::cli::output::plan;
use crate::cli::{CANNOT_PRINT, is_closed_pipe, notice, usage_error};
use crate::model::{Event, StackKind};
use crate::perfdata::{Host, WriteOptions, Writer};
use crate::pmu::{Kernel, Machine, Plan, offered_registers};
use crate::render::samples::Printer;
use crate::session::OpenSession;

/// Capture the branches of a command, of running tasks, or of the whole system
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Print one JSON object for each sample
    #[arg(long)]
    json: bool,
    /// Record to a perf.data file, and print samples only with --json; - is stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Compress the recording with zstd, as `perf record -z` does
    #[arg(short = 'z', long, requires = "output")]
    compress: bool,

    /// Do not save the sampled binaries in the build-ID cache
    #[arg(short = 'N', long)]
    no_buildid_cache: bool,

    /// Print the plan, and capture nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    live: LiveArgs,
    #[command(flatten)]
    symbols: SymbolOptions,
}

const EXAMPLES: &str = "\
Examples:
  sudo tracer run --lbr -- gzip -9 -k big.tar
  sudo tracer run --lbr -p 1234 --json | jq .branches[0]
  sudo tracer run --lbr -o app.data -p 1234 -d 10s
  sudo tracer run -j ind_call --dso libsqlite3.so.0 --comm sqlite3
  sudo tracer run -g --user-regs ax,di -- ./app";

pub(crate) fn main(args: Args) -> Result<ExitCode> {
    if args.json && args.output.as_deref().is_some_and(is_stdout) {
        usage_error("--json and -o both want stdout: give -o a file of its own");
    }
    let plan = args.live.plan()?;
    if !args.live.sampling.register_questions().is_empty() {
        list_registers(&args, &plan, &Machine::detect()?)?;
    } else if args.dry_run {
        let (target, command) = (args.live.options().target, &args.live.command.words);
        plan::print(&plan, &target, command, args.json)?;
    } else {
        return capture(&args, &plan);
    }
    Ok(ExitCode::SUCCESS)
}

fn list_registers(args: &Args, plan: &Plan, machine: &Machine) -> io::Result<()> {
    let sets = args.live.sampling.register_questions().into_iter();
    let mut lists = sets.map(|set| offered_registers(plan, set, machine, &Kernel));
    lists.try_for_each(|names| match args.json {
        true => writeln!(io::stdout(), "{}", serde_json::json!(names)),
        false => writeln!(io::stdout(), "{}", names.join(" ")),
    })
}

fn capture(args: &Args, plan: &Plan) -> Result<ExitCode> {
    let prints = args.json || args.output.is_none();
    let saves = args.output.is_some() && !args.no_buildid_cache;
    let search = match saves {
        true => args.symbols.search_while_saving()?,
        false => args.symbols.search()?,
    };
    let mut command = args.live.command.command()?;
    // Opening a named pipe waits for its reader, and Ctrl-C must still be able to end that.
    let output = args.output.as_deref().map(|path| open_output(path, args));
    let (output, change) = output.transpose()?.unzip();
    let to_stdout = args.output.as_deref().is_some_and(is_stdout);
    if let Some(command) = &mut command
        && (prints || to_stdout)
    {
        command.stdout(io::stderr());
    }
    let shares_stderr = command.is_some();
    let session = args.live.session(plan, command);
    let mut live = args.live.open(session.search(search).bulk(!prints))?;
    let recording = output.map(|file| start_recording(file, to_stdout, args.compress, plan, &live));
    let mut recording = recording.transpose()?;
    let owner = args.live.command.sudo.owner();
    let cache = args
        .symbols
        .build_id_cache(owner.as_ref())
        .filter(|_| saves);
    let mut saver = cache.map(|cache| Saver::start(cache, owner)).transpose()?;
    live.start()?;
    change.into_iter().for_each(Change::keep);
    let printer = prints.then(|| Printer::new(io::stdout(), args.symbols.style(args.json)));
    let delivered = deliver(
        &mut live.session,
        printer,
        recording.as_mut(),
        saver.as_mut(),
    );
    let summary = live.finish();
    // A closed stdout must not cost the recording its end.
    let recorded = recording.map_or(Ok(()), |writer| anyhow::Ok(writer.finish()?));
    drop(saver);
    let summary = match (recorded.and(delivered), summary) {
        (Err(error), Ok(summary)) if is_closed_pipe(&error) => {
            return Ok(summary.unread_exit_code());
        }
        (written, summary) => written.and(summary)?,
    };
    // The command may have left a line open, and the summary must have one to itself.
    let line_end = if args.json && shares_stderr { "\n" } else { "" };
    let told = write!(io::stderr(), "{line_end}").map_err(Into::into);
    match told.and_then(|()| summary.print(args.json)) {
        Err(error) if is_closed_pipe(&error) => Ok(summary.unread_exit_code()),
        told => told.map(|()| summary.exit_code()),
    }
}

fn deliver(
    session: &mut OpenSession,
    mut printer: Option<Printer<io::Stdout>>,
    mut writer: Option<&mut Writer>,
    mut saver: Option<&mut Saver>,
) -> Result<()> {
    while session.pump(|item, symbolizer| {
        writer
            .iter_mut()
            .try_for_each(|writer| writer.event(item.event))?;
        if let Event::Sample(sample) = item.event {
            if let Some(printer) = &mut printer {
                printer.print(sample, symbolizer).context(CANNOT_PRINT)?;
            }
            if let Some(saver) = &mut saver {
                saver.add(sample, symbolizer);
            }
        }
        anyhow::Ok(())
    })? {
        writer.iter_mut().try_for_each(|writer| writer.flush())?;
        printer
            .iter_mut()
            .try_for_each(Printer::flush)
            .context(CANNOT_PRINT)?;
        session.take_notices().iter().for_each(notice);
    }
    Ok(())
}

fn open_output(path: &Path, args: &Args) -> Result<(File, Change)> {
    let path = if is_stdout(path) {
        Path::new("-")
    } else {
        path
    };
    let owner = args.live.command.sudo.owner();
    let (file, change) = output_file::open(path, Content::Recording, owner.as_ref())?;
    ensure!(
        !file.is_terminal(),
        "a recording is binary: give -o a file, or pipe it on"
    );
    Ok((file, change))
}

fn start_recording(
    file: File,
    is_stdout: bool,
    compress: bool,
    plan: &Plan,
    live: &Live,
) -> Result<Writer> {
    let mut options = WriteOptions::default();
    (options.compress, options.host) = (compress, Host::current());
    let (attr, event) = (plan.recorded, live.event());
    let writer = match file.metadata()?.is_file() && !is_stdout {
        true => Writer::file(file, attr, event, options)?,
        false => Writer::pipe(file, attr, event, options)?,
    };
    if plan.info.stack == StackKind::Filtered {
        notice(
            "the recorded stacks are filtered, so their entries are not consecutive: other \
             tools, such as perf2bolt, will not know and will infer false fall-through ranges",
        );
    }
    Ok(writer)
}

/// Whether `path` is `-`, or another name of the file or pipe behind stdout.
fn is_stdout(path: &Path) -> bool {
    let identity = |status: nix::Result<FileStat>| {
        // Any number of writers can share /dev/null.
        let is_device = |it: &FileStat| it.st_mode & SFlag::S_IFMT.bits() == SFlag::S_IFCHR.bits();
        let status = status.ok().filter(|it| !is_device(it))?;
        Some((status.st_dev, status.st_ino))
    };
    let stdout = identity(fstat(io::stdout()));
    path == Path::new("-") || stdout.is_some() && stdout == identity(stat(path))
}
