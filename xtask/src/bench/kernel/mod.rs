//! Look-ahead in kernel code: how far its traces reach, and what they cost.

mod debugger;
pub mod exactness;

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use tracer_common::lookahead::DEFAULT_FREQUENCY;
use xshell::cmd;

use super::race::{self, Entrant};
use super::{Bench, json_rows, measure, table};
use crate::{debian, folders};

/// A trace that ends for one of these reasons could not have gone further.
const NATURAL_ENDS: [&str; 4] = ["depth", "kernel_exit", "context_switch", "pause"];

/// Builds the workloads in the benchmark's folder, and returns the script that runs one.
fn prepare(bench: &Bench) -> Result<PathBuf> {
    let workloads = folders::workspace().join("xtask/src/bench/kernel/workloads.sh");
    cmd!(bench.sh, "{workloads} prepare").quiet().run()?;
    Ok(workloads)
}

pub fn run(bench: &Bench) -> Result<()> {
    let (Bench { sh, tracer, folder }, workloads) = (bench, prepare(bench)?);
    debian::install(sh, &["redis-server", "redis-tools"])?;
    let mut rows = Vec::new();
    for name in ["redis", "pipe", "read", "fault"] {
        let record = |levels: &str| {
            let options = "run --source lookahead --json -F 997 -o run.data".split(' ');
            measure::once(cmd!(
                sh,
                "{tracer} {options...} -j {levels} -- {workloads} {name}"
            ))
        };
        let summary: Value =
            serde_json::from_str(record("k")?.stderr.lines().last().unwrap_or(""))?;
        let stops = summary["stops"]
            .as_object()
            .context("there were no traces")?;
        let count = |it: (_, &Value)| it.1.as_f64().unwrap_or(0.0);
        let natural = stops
            .iter()
            .filter(|it| NATURAL_ENDS.contains(&it.0.as_str()));
        let reach = natural.map(count).sum::<f64>() / stops.iter().map(count).sum::<f64>();

        record("u,k")?;
        let samples = json_rows(cmd!(sh, "{tracer} script run.data"))?;
        let explained = samples.iter().filter(|it| it["branches"].get(0).is_some());

        let entrant = |launcher: String| Entrant {
            launcher: launcher.split_whitespace().map(String::from).collect(),
            program: vec![workloads.display().to_string(), name.into()],
        };
        let launchers = [
            String::new(),
            format!(
                "{} run --lbr --source lookahead --keep-root -N -o /dev/null --",
                tracer.display()
            ),
            format!("perf record -q -N -e cpu-clock -F {DEFAULT_FREQUENCY} -o /dev/null --"),
        ];
        let times = race::run(folder, &launchers.map(entrant))?;
        rows.push([
            name.into(),
            format!("{:.1}%", 100.0 * reach),
            format!(
                "{:.1}%",
                100.0 * explained.count() as f64 / samples.len() as f64
            ),
            times[1].excess_over(&times[0]),
            times[2].excess_over(&times[0]),
        ]);
    }
    let headings = [
        "Workload",
        "Kernel traces that are whole",
        "Time explained",
        "More CPU time",
        "perf's",
    ];
    table::print(headings, &rows);
    Ok(())
}
