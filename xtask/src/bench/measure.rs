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
    /// What the command wrote to stderr, such as tracer's summary.
    pub stderr: String,
}

/// Runs a command that must succeed, and discards its stdout.
pub fn once(command: impl Into<Command>) -> Result<Cost> {
    debian::install(&Shell::new()?, &["time"])?;
    run(&command.into())
}

/// Runs a command and its peer several times, and returns each one's run with the median wall time.
/// They take turns, since a VM's speed drifts.
pub fn beside(ours: impl Into<Command>, peer: impl Into<Command>) -> Result<[Cost; 2]> {
    const TURNS: usize = 5;
    const OURS_A_TURN: usize = 3;
    debian::install(&Shell::new()?, &["time"])?;
    let (ours, peer) = (ours.into(), peer.into());
    let (mut our_costs, mut peer_costs) = (Vec::new(), Vec::new());
    for _ in 0..TURNS {
        for _ in 0..OURS_A_TURN {
            our_costs.push(run(&ours)?);
        }
        peer_costs.push(run(&peer)?);
    }
    Ok([our_costs, peer_costs].map(|mut costs| {
        costs.sort_by(|a, b| a.wall_seconds.total_cmp(&b.wall_seconds));
        costs.swap_remove(costs.len() / 2)
    }))
}

fn run(command: &Command) -> Result<Cost> {
    // A child inherits its parent's peak memory. GNU time is tiny, so it starts the command.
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
