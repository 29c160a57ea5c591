//! Look-ahead on arm64: how far traces reach, and the long forms of the tests of exactness.
//!
//! All of it runs under emulation, which says nothing about cost.

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::cmd;

use super::exactness::{figures, rows};
use super::{Bench, table};
use crate::guest::arm64_suite::{self, MODERN_CPU};
use crate::guest::{Series, arm64};
use crate::{debian, folders};

const SAMPLES: &str = "500";

/// Runs the workload `$2` of the script `$1` again and again, until there are `$3` samples.
const CAPTURE: &str = r#"cd /tmp && ln -sf "$(command -v tracer)" binary &&
    tracer run --lbr -e cpu-clock:u -F 50 -n "$3" --json -o /tmp/arm64.data -N -- \
        sh -c 'while "$0" "$1" >/dev/null; do :; done' "$1" "$2" 2>&1 >/dev/null"#;

pub fn run(bench: &Bench) -> Result<()> {
    reach(bench)?;
    exactness(bench)
}

fn reach(bench: &Bench) -> Result<()> {
    let script = folders::workspace().join("tracer-common/workloads/run.sh");
    let script = script.to_string_lossy();
    let machines = [
        (Series::V6_1, "Neoverse N1", "neoverse-n1"),
        (Series::V6_12, "max", MODERN_CPU),
    ];
    let mut rows = Vec::new();
    for (kernel, cpu_name, cpu) in machines {
        for name in ["gzip", "xz", "sqlite3"] {
            let command = ["sh", "-c", CAPTURE, "sh", &script, name, SAMPLES];
            let said = arm64_suite::output(bench.sh, kernel, cpu, &command)?;
            let summary: Value = serde_json::from_str(said.lines().last().unwrap_or_default())?;
            let stops = summary["stops"].as_object().context("no traces")?;
            let count = |stop: &Value| stop.as_u64().unwrap_or(0);
            let total: u64 = stops.values().map(count).sum();
            let early = stops.iter().filter(|(reason, _)| *reason != "depth");
            let commonest = early.max_by_key(|(_, stop)| count(stop));
            rows.push([
                format!("{name}, Linux {}, {cpu_name}", kernel.name()),
                total.to_string(),
                format!(
                    "{:.1}%",
                    100.0 * count(&summary["stops"]["depth"]) as f64 / total as f64
                ),
                commonest.map_or(String::new(), |(reason, _)| reason.clone()),
            ]);
        }
    }
    table::print(
        ["Program", "User samples", "Reach 32", "Commonest early end"],
        &rows,
    );
    Ok(())
}

fn exactness(bench: &Bench) -> Result<()> {
    let sh = bench.sh;
    let _workspace = sh.push_dir(folders::workspace());
    let tests = arm64_suite::set_up(sh)?;
    let command = [&tests, "in_a_hundred_thousand", "--ignored", "--nocapture"];
    let said = arm64_suite::output(sh, Series::V6_12, MODERN_CPU, &command)?;
    table::print(
        ["Single-stepped", "Traces", "Branches, none false"],
        &rows(&said),
    );

    let headings = ["Run in QEMU", "Instruction forms", "Cases, none different"];
    table::print(headings, &figures(bench, "on_far_more_inputs")?);

    // The C library and SQLite are gcc's work, and tracer is rustc's.
    debian::install(sh, &["golang-go"])?;
    let go = bench.folder.join("mixed-go");
    cmd!(sh, "go build -o {go} tracer-common/workloads/mixed.go")
        .env("GOARCH", "arm64")
        .run()?;
    let sqlite = arm64::user_space(sh)?.join("usr/lib/aarch64-linux-gnu/libsqlite3.so.0");
    let binaries = std::env::join_paths([sqlite, go, arm64::build_tracer(sh)?.join("tracer")])?;
    let _binaries = sh.push_env("TRACER_ARM64_BINARIES", binaries);
    let headings = ["Decoded as in objdump", "Instructions", "Not modelled"];
    table::print(headings, &figures(bench, "whole_binaries_decode")?);
    Ok(())
}
