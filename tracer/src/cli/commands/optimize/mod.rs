//! `tracer optimize`: from a workload to a faster program, or to a compiler's profile.

mod output;
mod program;
mod record;
mod workload;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::export_extras::Extras;
use crate::binary::Search;
use crate::capture::StopHandle;
use crate::cli::args::inputs::Inputs;
use crate::cli::args::selection::SampleArgs;
use crate::cli::args::symbol_options::SymbolOptions;
use crate::cli::args::values;
use crate::cli::invoker::{Launcher, OwnerArgs};
use crate::cli::live::{Signals, SourceChoice};
use crate::cli::loading::{Loaded, Loading, NewAggregator};
use crate::cli::{notice, usage_error};
use crate::model::{Printable, Quantity};
use crate::optimize::{Job, Optimizer, Profiles};
use crate::profile::Aggregator;
use crate::refine::FilterTarget;
use crate::session::Filter;
use crate::store::Store;
use output::Output;
use program::Program;
use workload::{Rerun, Workload};

const EXAMPLES: &str = "\
Examples:
  sudo tracer optimize -o app.fast -- ./app input.txt
  sudo tracer optimize -o app.fast --compare 10 -- ./app input.txt
  sudo tracer optimize -o server.fast -p 1234 -d 60s
  tracer optimize -o app.fast --binary app monday.data tuesday.data
  tracer optimize -o app.fast --binary app profiles --since 7d
  sudo tracer optimize --with go -o default.pgo -- ./app";

/// Make a program faster with BOLT, or write the profile that its compiler takes
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Where to write the faster program, or the compiler's profile
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// What makes the faster program
    #[arg(long, value_enum, ignore_case = true, default_value = "bolt")]
    with: With,
    /// The program or library to optimize, as a file or as reports name it [default: the command's
    /// or the process's program, or the busiest in the recordings]
    #[arg(long, value_name = "ELF")]
    binary: Option<PathBuf>,
    /// Then run the command N times with each program, check that they agree, and time them
    #[arg(long, value_name = "N", requires = "command", value_parser = |text: &str| values::number_in::<usize>(text, 2..=10_000))]
    compare: Option<usize>,
    /// The llvm-bolt or llvm-profgen to run [default: the one on PATH, or else the newest version]
    #[arg(long, value_name = "PATH")]
    tool: Option<PathBuf>,
    /// Pass this flag on to that tool
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    tool_flag: Vec<OsString>,
    #[command(flatten)]
    sudo: OwnerArgs,
    /// Stop recording after this long, such as 10s or 2min
    #[arg(short, long, value_name = "TIME", value_parser = values::duration, help_heading = "Recording")]
    duration: Option<Duration>,
    /// Samples for each second of CPU time [default: 1009 for a command, 263 for a process]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = values::frequency, help_heading = "Recording")]
    freq: Option<u64>,
    /// Where branches come from [default: auto, which is hardware where there is some]
    #[arg(long, ignore_case = true, help_heading = "Recording")]
    source: Option<SourceChoice>,
    /// The workload to run and record, with its arguments
    #[arg(value_name = "COMMAND", last = true, conflicts_with_all = ["files", "input", "pid", "tid"], value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    samples: SampleArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum With {
    /// Rewrite the linked program with llvm-bolt
    Bolt,
    /// A profile for clang -fprofile-sample-use
    #[value(alias = "clang++", alias = "llvm")]
    Clang,
    /// A profile for rustc -Zprofile-sample-use
    #[value(alias = "rust", alias = "cargo")]
    Rustc,
    /// A profile for gcc -fauto-profile, from GCC 12
    #[value(alias = "g++")]
    Gcc,
    /// A profile for go build -pgo
    #[value(alias = "golang")]
    Go,
}

pub(crate) fn main(args: Args) -> Result<ExitCode> {
    let workload = args.workload()?;
    let launcher = Launcher::new(args.sudo.owner())?;
    let tool = (args.optimizer()).find_tool(args.tool.as_deref(), &launcher)?;
    let output = Output::new(&args.output, args.optimizer(), launcher.owner.as_ref())?;
    let new_job = |binary: &Path| {
        let job = Job::new(args.optimizer(), tool.clone(), binary)?;
        output.ensure_spares(binary)?;
        anyhow::Ok(job.with_tool_flags(args.tool_flag.clone()))
    };
    // A store has binaries of its own, which --binary can name.
    let has_store = args.inputs.paths().iter().any(|it| Store::is_at(it));
    let job = match &args.binary {
        Some(binary) if has_store && !binary.exists() => None,
        Some(binary) => Some(new_job(binary)?),
        None => workload.job_for_program(new_job)?,
    };
    let mut extras = Extras::new(
        job.as_ref()
            .map_or(args.optimizer() == Optimizer::Clang, Job::needs_contexts),
    );
    let (mut rerun, mut program) = (None, None);
    let (job, loaded, signals) = match (&workload, job) {
        (Workload::Recordings(files), job) => {
            let loaded = args.load(files, job.as_ref(), &mut extras)?;
            let find = || {
                let found = Program::find(
                    &loaded,
                    args.binary.as_deref(),
                    args.optimizer(),
                    launcher.owner.as_ref(),
                )?;
                new_job(&program.insert(found).path)
            };
            let job = job.map_or_else(find, Ok)?;
            (job, loaded, Signals::listen(StopHandle::default())?)
        }
        (Workload::Live { command, filter }, job) => {
            let job = job.context("name the program to optimize with --binary")?;
            let prepare = |runs| Rerun::new(command, &job, runs);
            rerun = args.compare.map(prepare).transpose()?;
            let (loaded, signals) = args.record(&job, filter, &launcher, &mut extras)?;
            (job, loaded, signals)
        }
    };
    // A signal must not end the program while there are temporary files to remove.
    signals.only_note();
    let profiles = Profiles {
        profile: &loaded.profile,
        symbolizer: &loaded.symbolizer,
        contexts: &extras.contexts,
        span: extras.span(),
    };
    let product = job.make(profiles, &launcher);
    ensure!(!signals.has_come(), "interrupted, so nothing was written");
    // What other binaries lack is of no interest, unless it may explain a failure.
    let product = product.inspect_err(|_| loaded.tell_of_binaries())?;
    loaded.tell_of_trust();
    product.warnings.iter().for_each(notice);
    let change = output.write(&product.file, &job)?;
    if let Some(rerun) = rerun {
        let compared = rerun.compare(&args.output, &launcher, &signals);
        compared.with_context(|| format!("{} was not kept", args.output.display()))?;
    }
    change.keep();
    notice(format_args!(
        "wrote {}, from {} in {}",
        args.output.display(),
        Quantity(product.samples, "sample"),
        program
            .as_ref()
            .map_or(&job.binary().path, |it| &it.recorded_path)
            .display()
    ));
    print_build_flags(&job, &args.output)?;
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn optimizer(&self) -> Optimizer {
        match self.with {
            With::Bolt => Optimizer::Bolt,
            With::Clang => Optimizer::Clang,
            With::Rustc => Optimizer::Rustc,
            With::Gcc => Optimizer::Gcc,
            With::Go => Optimizer::Go,
        }
    }

    /// With recordings, `-p` selects among their samples. Without any, it names what to record.
    fn workload(&self) -> Result<Workload> {
        if self.compare.is_some() && self.optimizer() != Optimizer::Bolt {
            usage_error("--compare needs BOLT: with a compiler, the second build is yours to make");
        }
        let filter = self.filter();
        let is_live =
            !self.command.is_empty() || !filter.pids.is_empty() || !filter.tids.is_empty();
        if is_live && self.inputs.count() == 0 {
            let has_times = filter.time.is_some() || filter.since.or(filter.until).is_some();
            if has_times || !filter.conditions.is_empty() || filter.events.len() > 1 {
                usage_error(
                    "--time, --since, --until, --where and a second -e select from recordings, \
                     and there are none",
                );
            }
            return Ok(Workload::Live {
                command: self.command.clone(),
                filter: Box::new(filter),
            });
        }
        if self.duration.is_some() || self.freq.is_some() || self.source.is_some() {
            usage_error("-d, -F and --source are for recording: give -p PID, or -- COMMAND");
        }
        let hint = "name a workload: -- COMMAND, -p PID, or recordings";
        let files = self.inputs.existing_paths().context(hint)?;
        for file in &files {
            ensure!(
                crate::binary::identify(file).is_err(),
                "{} is a program: to run it, put -- before it",
                file.display()
            );
        }
        Ok(Workload::Recordings(files))
    }

    fn filter(&self) -> Filter {
        let mut filter = Filter::default();
        self.samples.narrow(&mut filter);
        filter
    }

    fn load(&self, files: &[PathBuf], job: Option<&Job>, extras: &mut Extras) -> Result<Loaded> {
        let loading = Loading::of_samples(self.samples.clone());
        let (search, aggregator) = (search(job)?, self.aggregator());
        loading.load(files, search, aggregator, FilterTarget::Branches, extras)
    }

    fn aggregator(&self) -> NewAggregator {
        match self.optimizer() {
            Optimizer::Go => Aggregator::with_stacks,
            _ => Aggregator::default,
        }
    }
}

fn search(job: Option<&Job>) -> Result<Search> {
    let mut search = SymbolOptions::default().search()?;
    let binary = job.map(Job::binary).into_iter();
    let paths = binary.flat_map(|it| [it.path.clone(), it.real_path.clone()]);
    search.files.extend(paths);
    Ok(search)
}

fn print_build_flags(job: &Job, profile: &Path) -> Result<()> {
    if let Some(flags) = job.build_flags(&std::path::absolute(profile)?) {
        let [recorded, optimized] = [&flags.recorded, &flags.optimized].map(|it| Printable(it));
        writeln!(
            io::stdout(),
            "The build to record:\n    {recorded}\nThe build that uses the profile:\n    {optimized}"
        )?;
    }
    Ok(())
}
