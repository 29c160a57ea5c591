//! What a command costs in time and memory.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use xshell::Shell;

use crate::debian;

/// The cost of one run, its children included.
#[derive(Clone, Debug)]
pub struct Cost {
    pub wall_seconds: f64,
    /// User and system time.
    pub cpu_seconds: f64,
    /// The largest resident size of any one process.
    pub peak_mib: f64,
    /// What the command wrote there, such as tracer's summary.
    pub stderr: String,
}

/// Runs a command that must succeed, and discards its stdout.
pub fn once(command: impl Into<Command>) -> Result<Cost> {
    median(1, command)
}

/// Runs a command `runs` times, and returns the run with the median wall time.
pub fn median(runs: usize, command: impl Into<Command>) -> Result<Cost> {
    debian::install(&Shell::new()?, &["time"])?;
    let command = command.into();
    let mut costs = (0..runs)
        .map(|_| run(&command))
        .collect::<Result<Vec<_>>>()?;
    costs.sort_by(|a, b| a.wall_seconds.total_cmp(&b.wall_seconds));
    Ok(costs.swap_remove(runs / 2))
}

fn run(command: &Command) -> Result<Cost> {
    // A child of ours would start with our own peak as its peak. GNU time's is tiny.
    let peak = tempfile::NamedTempFile::new()?;
    let mut timed = Command::new("/usr/bin/time");
    timed.args(["--format=%M", "--output"]).arg(peak.path());
    timed.arg(command.get_program()).args(command.get_args());
    timed.envs(
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    timed.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));

    let (start, cpu_before) = (Instant::now(), children_cpu_seconds()?);
    let output = timed.stdout(Stdio::null()).output()?;
    let wall_seconds = start.elapsed().as_secs_f64();
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(output.status.success(), "{command:?} failed:\n{stderr}");
    let kib = std::fs::read_to_string(peak)?.trim().parse::<f64>();
    Ok(Cost {
        wall_seconds,
        cpu_seconds: children_cpu_seconds()? - cpu_before,
        peak_mib: kib.context("time gave no peak size")? / 1024.0,
        stderr,
    })
}

fn children_cpu_seconds() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}
