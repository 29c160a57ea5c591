//! Recording at a high rate with every CPU busy, beside `perf record`.

use anyhow::{Context, Result};
use xshell::cmd;

use super::{Bench, measure, table};
use crate::debian;

const SECONDS: u32 = 5;

pub fn run(bench: &Bench) -> Result<()> {
    let Bench { sh, tracer, folder } = bench;
    debian::install(sh, &["linux-perf"])?;
    let cpus = std::thread::available_parallelism()?;
    let spin = format!("timeout {SECONDS} sh -c 'while :; do :; done'");
    let load = format!("for cpu in $(seq {cpus}); do {spin} & done; wait");
    let cap = look_ahead_cap(bench)?;
    let cases = [
        ("tracer", "-e cpu-clock -F 10000 -g".to_owned()),
        ("perf", "-e cpu-clock -F 10000 -g".to_owned()),
        ("tracer", format!("--source lookahead -F {cap}")),
    ];
    let mut rows = Vec::new();
    for (program, flags) in cases {
        sh.remove_path("rate.data")?;
        let recorder = match program {
            "perf" => cmd!(sh, "perf record --no-buildid-cache"),
            _ => cmd!(sh, "{tracer} run --keep-root"),
        };
        let cost = measure::once(recorder.args(flags.split(' ')).args([
            "-o",
            "rate.data",
            "--",
            "sh",
            "-c",
            &load,
        ]))?;
        let replayed = measure::once(cmd!(sh, "{tracer} script --json rate.data"))?.stderr;
        let summary: serde_json::Value =
            serde_json::from_str(replayed.lines().last().context("no summary")?)?;
        rows.push([
            format!("`{program} {flags}`"),
            summary["samples"].to_string(),
            summary["lost"].to_string(),
            summary["throttled"].to_string(),
            format!("{:.1}", cost.peak_mib),
            format!(
                "{:.1}",
                folder.join("rate.data").metadata()?.len() as f64 / 1e6
            ),
        ]);
    }
    let heading = format!("{cpus} busy CPUs for {SECONDS} s");
    table::print(
        [
            &heading,
            "Samples",
            "Lost",
            "Throttled",
            "Peak MiB",
            "File MB",
        ],
        &rows,
    );
    Ok(())
}

/// The highest rate that tracer allows, which it names when it refuses a higher one.
fn look_ahead_cap(Bench { sh, tracer, .. }: &Bench) -> Result<u32> {
    let refusal = cmd!(sh, "{tracer} run --dry-run --source lookahead -F 100000")
        .ignore_status()
        .read_stderr()?;
    let cap = refusal
        .split_once("use -F ")
        .and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    cap.with_context(|| format!("no cap in: {refusal}"))
}
