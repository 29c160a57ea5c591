//! `tracer optimize`: from a workload to a faster program, or to a compiler's profile.

mod output;
mod program;
mod record;
mod rerun;
mod spare;
mod steps;
mod substitute;
mod workload;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::binary::Compiler;
use crate::cli::args::inputs::Inputs;
use crate::cli::args::selection::SampleArgs;
use crate::cli::args::values;
use crate::cli::invoker::{Launcher, OwnerArgs, home_of};
use crate::cli::live::SourceChoice;
use crate::cli::loading::NewAggregator;
use crate::cli::usage_error;
use crate::optimize::{Cargo, Optimizer};
use crate::profile::Aggregator;
use crate::session::Filter;
use steps::Optimization;
use workload::Workload;

const EXAMPLES: &str = "\
Examples:
  sudo tracer optimize -o app.fast -- ./app input.txt
  sudo tracer optimize -o app.fast --compare 10 -- ./app input.txt
  sudo tracer optimize -o server.fast -p 1234 -d 60s
  tracer optimize -o app.fast --binary app monday.data tuesday.data
  tracer optimize -o app.fast --binary next-release/app profiles --since 7d
  sudo tracer optimize --with cargo -o app.fast -- app input.txt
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
    /// The program or library to optimize, as a file or as reports name it. It may be a later
    /// build than the recorded one [default: the command's or the process's program, or the
    /// busiest in the recordings]
    #[arg(long, value_name = "ELF")]
    binary: Option<PathBuf>,
    /// The build that was recorded, from before it was stripped [default: the file that ran]
    #[arg(long, value_name = "ELF")]
    recorded: Option<PathBuf>,
    /// Then run the command N times with each program, check that they agree, and time them
    #[arg(long, value_name = "N", requires = "command", value_parser = |text: &str| values::number_in::<usize>(text, 2..=10_000))]
    compare: Option<usize>,
    /// The llvm-bolt or llvm-profgen to run [default: the one on PATH, or else the newest version]
    #[arg(long, value_name = "PATH")]
    tool: Option<PathBuf>,
    /// Pass this flag on to that tool
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    tool_flag: Vec<OsString>,
    /// Pass this flag on to `cargo build`, such as --features=simd or --package=server
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    cargo_flag: Vec<OsString>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum With {
    /// Rewrite the linked program with llvm-bolt
    Bolt,
    /// A profile for clang -fprofile-sample-use
    #[value(alias = "clang++", alias = "llvm")]
    Clang,
    /// A profile for rustc -Zprofile-sample-use
    #[value(alias = "rust")]
    Rustc,
    /// Build the cargo project in this folder with such a profile
    Cargo,
    /// A profile for gcc -fauto-profile, from GCC 12 on
    #[value(alias = "g++")]
    Gcc,
    /// A profile for go build -pgo
    #[value(alias = "golang")]
    Go,
}

pub(crate) fn main(args: Args) -> Result<ExitCode> {
    let workload = args.workload()?;
    let launcher = Launcher::new(args.sudo.owner())?;
    let home = launcher.owner.as_ref().and_then(|it| home_of(Some(it)));
    let cargo = Cargo::new(&launcher, home.as_deref(), &args.cargo_flag);
    Optimization::new(&args, &launcher, &cargo)?.run(workload)?;
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn optimizer(&self) -> Optimizer {
        match self.with {
            With::Bolt => Optimizer::Bolt,
            With::Clang => Optimizer::Compiler(Compiler::Clang),
            With::Rustc | With::Cargo => Optimizer::Compiler(Compiler::Rustc),
            With::Gcc => Optimizer::Compiler(Compiler::Gcc),
            With::Go => Optimizer::Compiler(Compiler::Go),
        }
    }

    /// With recordings, `-p` selects among their samples. Without any, it names what to record.
    fn workload(&self) -> Result<Workload> {
        if self.compare.is_some() && !matches!(self.with, With::Bolt | With::Cargo) {
            usage_error(
                "--compare needs BOLT or --with cargo: with a compiler, the second build is yours to make",
            );
        }
        if !self.cargo_flag.is_empty() && self.with != With::Cargo {
            usage_error("--cargo-flag needs --with cargo");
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

    fn aggregator(&self) -> NewAggregator {
        match self.with {
            With::Go => Aggregator::with_stacks,
            _ => Aggregator::default,
        }
    }
}
