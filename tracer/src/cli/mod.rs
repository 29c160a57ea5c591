//! The command line: parses it, wires the stages together, and turns errors into exit statuses.

mod account;
mod args;
mod commands;
mod invoker;
mod limits;
mod live;
mod loading;
mod output;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::model::Printable;
use commands::{agent, annotate, diff, doctor, export, manual, optimize, report, run, script, top};
use output::downloads;

/// Shows which branches a running program takes, with branch-recording hardware or without it.
#[derive(Debug, Parser)]
#[command(name = "tracer", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  sudo tracer doctor
  sudo tracer run --lbr -- gzip -9 -k big.tar
  sudo tracer run --lbr -o app.data -p 1234 -d 10s
  tracer report app.data";

#[derive(Debug, Subcommand)]
enum Command {
    Run(Box<run::Args>),
    Script(Box<script::Args>),
    Report(Box<report::Args>),
    Annotate(Box<annotate::Args>),
    Diff(Box<diff::Args>),
    Export(Box<export::Args>),
    Optimize(Box<optimize::Args>),
    Top(Box<top::Args>),
    Agent(Box<agent::Args>),
    Doctor(doctor::Args),
    #[command(flatten)]
    Manual(manual::Command),
}

const CANNOT_PRINT: &str = "cannot write to stdout";

/// Runs the program.
pub fn main() -> ExitCode {
    // The HTTP client would log requests, which carry a bucket's keys.
    env_logger::Builder::from_env("TRACER_LOG")
        .filter_module("ureq", log::LevelFilter::Off)
        .init();
    let command = Cli::parse().command;
    downloads::enable(matches!(command, Command::Top(_)));
    let outcome = match command {
        Command::Run(args) => run::main(*args),
        Command::Script(args) => script::main(*args),
        Command::Report(args) => report::main(*args),
        Command::Annotate(args) => annotate::main(*args),
        Command::Diff(args) => diff::main(*args),
        Command::Export(args) => export::main(*args),
        Command::Optimize(args) => optimize::main(*args),
        Command::Top(args) => top::main(*args),
        Command::Agent(args) => agent::main(*args),
        Command::Doctor(args) => doctor::main(args),
        Command::Manual(command) => manual::main(command),
    };
    outcome.unwrap_or_else(|error| {
        if is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        notice(format_args!(
            "{:#}",
            limits::name_the_limit(blame_stdout(error))
        ));
        ExitCode::FAILURE
    })
}

/// Whether the reader of our output has gone, as `head` does. That is no failure.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut kinds = error.chain().filter_map(io_error_kind);
    kinds.any(|kind| kind == io::ErrorKind::BrokenPipe)
}

/// Writes to files say which file failed, so a bare lack of room is that of stdout.
fn blame_stdout(error: anyhow::Error) -> anyhow::Error {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    match error.chain().next().and_then(io_error_kind) {
        Some(FileTooLarge | QuotaExceeded | StorageFull) => error.context(CANNOT_PRINT),
        _ => error,
    }
}

fn io_error_kind(error: &(dyn std::error::Error + 'static)) -> Option<io::ErrorKind> {
    let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    kind.or_else(|| error.downcast_ref::<serde_json::Error>()?.io_error_kind())
}

/// Tells the user something in one line on stderr. The message may quote untrusted text.
fn notice(message: impl std::fmt::Display) {
    use io::Write;
    // With stderr gone there is nobody left to tell.
    let _ = writeln!(io::stderr(), "tracer: {}", Printable(&message.to_string()));
}

/// Writes a summary to stderr, as one line of JSON.
fn json_notice(summary: &impl serde::Serialize) -> io::Result<()> {
    use io::Write;
    let mut line = Vec::new();
    crate::render::write_json(&mut line, summary)?;
    line.push(b'\n');
    io::stderr().write_all(&line)
}

/// Ends the program as clap does, for a wrong usage that clap cannot see.
fn usage_error(message: &str) -> ! {
    Cli::command()
        .error(clap::error::ErrorKind::ArgumentConflict, message)
        .exit()
}
