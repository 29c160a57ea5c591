//! What the agent costs beside SQLite, and its memory over half an hour of processes that come and go.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use aya::sys::{Stats, enable_stats};
use xshell::cmd;

use super::endurance::CHURN;
use super::pgo::sqlite::Sources;
use super::{Bench, table};
use crate::background::Background;
use crate::debian;

/// The agent's default.
const WINDOW: Duration = Duration::from_secs(300);
/// The recorders have started by this time, so their start-up is not in the cost.
const SETTLING: Duration = Duration::from_secs(10);
const CHURN_WINDOWS: u32 = 6;
/// It has the length that the `fleet` benchmark replaces.
pub const HOST: &str = "host-00000";

pub fn run(bench: &Bench) -> Result<()> {
    debian::install(bench.sh, &["clang-19", "linux-perf"])?;
    let Bench { sh, tracer, .. } = bench;
    Sources::fetch(sh)?.build_plain(sh, "workload")?;
    let scratch = sh.create_temp_dir()?;
    let mut churn = std::process::Command::from(cmd!(sh, "sh -c {CHURN}"));
    churn.current_dir(scratch.path());
    let churn = Background::start(churn)?;
    let (pid, store) = (churn.0.id().to_string(), scratch.path().join("store"));
    let agent = Background::start(cmd!(sh, "{tracer} agent --store {store} -p {pid}"))?;
    let (mut rows, started) = (Vec::new(), Instant::now());
    for window in 1..=CHURN_WINDOWS {
        match window {
            1 => cost(bench)?,
            _ => sleep(WINDOW),
        }
        let elapsed = started.elapsed().as_secs_f64();
        rows.push([
            format!("{:.0}", elapsed / 60.0),
            sh.read_file(scratch.path().join("rounds"))?.trim().into(),
            agent.footprint()?,
            format!("{:.1} MiB", agent.mebibytes("VmHWM")?),
            format!("{:.2}%", 100.0 * Times::of(&agent)?.cpu / elapsed),
        ]);
    }
    table::print(
        ["Minute", "Binaries so far", "Agent", "Peak", "Of a core"],
        &rows,
    );
    Ok(())
}

/// The store that this benchmark leaves: one window of SQLite.
pub fn sqlite_store(benchmarks: &Path) -> PathBuf {
    benchmarks.join("agent/store")
}

/// The agent and perf watch SQLite at the agent's rate, for one window.
fn cost(Bench { sh, tracer, .. }: &Bench) -> Result<()> {
    for earlier in ["store", "tracer.data", "perf.data"] {
        sh.remove_path(earlier)?;
    }
    let _timing = enable_stats(Stats::RunTime)?;
    let sqlite = Background::start(cmd!(sh, "./workload 1 1000000"))?;
    let pid = sqlite.0.id().to_string();
    let recorders = [
        cmd!(
            sh,
            "{tracer} agent --keep-root --store store --host {HOST} -p {pid}"
        ),
        cmd!(
            sh,
            "perf record -N -e cpu-clock -F 19 -o perf.data -p {pid}"
        ),
    ];
    let [agent, perf] = recorders.map(Background::start);
    let processes = [sqlite, agent?, perf?];
    sleep(SETTLING);
    let times = || Result::<Vec<_>>::from_iter(processes.iter().map(Times::of));
    let before = times()?;
    sleep(WINDOW);
    let after = times()?;
    let busy = after[0].cpu - before[0].cpu;
    let share = |seconds: f64| format!("{:.3}%", 100.0 * seconds / busy);
    let row = |name: &str, index: usize, bytes: u64| {
        let (cpu, ebpf) = (
            after[index].cpu - before[index].cpu,
            after[index].ebpf - before[index].ebpf,
        );
        let a_day = bytes as f64 / 1e6 * 86_400.0 / busy;
        anyhow::Ok([
            name.into(),
            share(cpu),
            share(ebpf),
            share(cpu + ebpf),
            format!("{:.1} MiB", processes[index].mebibytes("VmHWM")?),
            format!("{a_day:.1}"),
        ])
    };
    let files = cmd!(sh, "find store -name *.parquet -printf '%s\n'").read()?;
    let window_bytes = files.lines().flat_map(str::parse::<u64>).sum();
    let perf_bytes = sh.current_dir().join("perf.data").metadata()?.len();
    table::print(
        [
            "Share of SQLite's CPU time",
            "Own threads",
            "eBPF",
            "Both",
            "Peak memory",
            "MB a day",
        ],
        &[
            row("`tracer agent`", 1, window_bytes)?,
            row("`perf record`, without branches", 2, perf_bytes)?,
        ],
    );
    println!(
        "\nSQLite ran for {busy:.0} of {} seconds.",
        WINDOW.as_secs()
    );
    Ok(())
}

/// A process's seconds so far.
pub struct Times {
    pub cpu: f64,
    /// In its eBPF programs, which run on the time of the tasks that they interrupt.
    pub ebpf: f64,
}

impl Times {
    pub fn of(process: &Background) -> Result<Self> {
        let sum = |folder: &str, file: &str, read: fn(&str) -> Option<&str>| {
            let entries = fs::read_dir(format!("/proc/{}/{folder}", process.0.id()));
            let paths = entries.context("a process has ended early")?.flatten();
            let texts =
                paths.flat_map(|it| fs::read_to_string(format!("{}{file}", it.path().display())));
            let nanoseconds = texts.filter_map(|text| read(&text)?.parse::<f64>().ok());
            anyhow::Ok(nanoseconds.sum::<f64>() / 1e9)
        };
        Ok(Self {
            cpu: sum("task", "/schedstat", |text| text.split(' ').next())?,
            ebpf: sum("fdinfo", "", |text| {
                text.split_once("run_time_ns:")?.1.split_whitespace().next()
            })?,
        })
    }
}
