//! `tracer report` and `tracer script` beside perf's, on branches from look-ahead and from hardware.

pub mod debug_info;
pub mod packaged;
mod repeat;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::cmd;

use super::measure::{self, Cost};
use super::{Bench, table};
use crate::{debian, folders};
use repeat::Recording;

/// Each input holds at least this many branches.
const BRANCHES: u64 = 10_000_000;
/// The large program's input holds at least this many distinct branches.
const DISTINCT: usize = 100_000;
/// A public recording from Intel's LBR: `testdata/test.lbr` of google/autofdo.
const FROM_HARDWARE: &str = "many-mispredicts.data";
const PERF_SCRIPT_FIELDS: &str = "comm,tid,time,ip,sym,brstacksym";

pub fn run(bench: &Bench) -> Result<()> {
    debian::install(bench.sh, &["linux-perf", "gcc"])?;
    let small = figures(bench, &hot_loop(bench)?, 1)?;
    let large = figures(bench, &compiler(bench)?, DISTINCT)?;
    let public = std::env::var_os("TRACER_RECORDINGS").unwrap_or("../shared/recordings".into());
    let path = folders::workspace().join(public).join(FROM_HARDWARE);
    let real = match path.exists() {
        true => figures(bench, &Recording::read(&path)?, 1)?,
        false => {
            println!("LBR is skipped: {} is absent", path.display());
            Vec::new()
        }
    };
    let rows = small.into_iter().zip(large).enumerate();
    let rows = rows.map(|(index, ((name, small), (_, large)))| {
        let real = real.get(index).map(|it| it.1.clone());
        [name.into(), small, large, real.unwrap_or_default()]
    });
    table::print(["", "Hot loop", "rustc", "LBR"], &Vec::from_iter(rows));
    Ok(())
}

fn hot_loop(bench: &Bench) -> Result<Recording> {
    let sh = bench.sh;
    sh.write_file("hot_loop.c", include_str!("hot_loop.c"))?;
    cmd!(sh, "gcc -O2 hot_loop.c -o hot_loop").quiet().run()?;
    capture(bench, "hot_loop.data", "5000", &["./hot_loop"])
}

/// The Rust compiler and LLVM, at work on xtask's dependencies.
fn compiler(bench: &Bench) -> Result<Recording> {
    let scratch = bench.sh.create_temp_dir()?;
    let manifest = folders::workspace().join("Cargo.toml");
    let build = "cargo build --quiet --release --locked --package xtask --jobs 1";
    let paths = [
        format!("--manifest-path={}", manifest.display()),
        format!("--target-dir={}", scratch.path().display()),
    ];
    let command = build.split(' ').chain(paths.iter().map(String::as_str));
    capture(bench, "rustc.data", "40000", &Vec::from_iter(command))
}

fn capture(bench: &Bench, name: &str, samples: &str, command: &[&str]) -> Result<Recording> {
    let Bench { sh, tracer, folder } = bench;
    sh.remove_path(name)?;
    let run = cmd!(
        sh,
        "{tracer} run --lbr --source lookahead -F 2000 --keep-root"
    );
    measure::once(run.args(["-n", samples, "-o", name, "--"]).args(command))?;
    Recording::read(&folder.join(name))
}

fn figures(
    bench: &Bench,
    recording: &Recording,
    least_distinct: usize,
) -> Result<Vec<(&'static str, String)>> {
    let Bench { sh, tracer, folder } = bench;
    let input = folder.join("input.data");
    let playings = BRANCHES.div_ceil(recording.branches);
    let branches = playings * recording.branches;
    recording.write(&input, playings)?;

    let rows = cmd!(sh, "{tracer} report --json {input}").output()?;
    let summary = str::from_utf8(&rows.stderr)?.lines().last();
    let summary: Value = serde_json::from_str(summary.context("report gave no summary")?)?;
    ensure!(
        summary["branches"] == branches,
        "{branches} branches gave {summary}"
    );
    let distinct = str::from_utf8(&rows.stdout)?.lines().count();
    ensure!(
        distinct >= least_distinct,
        "only {distinct} distinct branches were captured"
    );

    let [report, perf_report] = measure::beside(
        cmd!(sh, "{tracer} report {input}"),
        cmd!(sh, "perf report --stdio -i {input}"),
    )?;
    let [script, perf_script] = measure::beside(
        cmd!(sh, "{tracer} script {input}"),
        cmd!(sh, "perf script -F {PERF_SCRIPT_FIELDS} -i {input}"),
    )?;
    recording.write(&input, 10 * playings)?;
    let report_tenfold = measure::once(cmd!(sh, "{tracer} report {input}"))?;
    let script_tenfold = measure::once(cmd!(sh, "{tracer} script {input}"))?;
    sh.remove_path(&input)?;

    let time = |it: &Cost| format!("{:.2} s ({:.2} s)", it.wall_seconds, it.cpu_seconds);
    let speed = |ours: &Cost, perf: &Cost| {
        let wall = perf.wall_seconds / ours.wall_seconds;
        format!("{wall:.1}x ({:.1}x)", perf.cpu_seconds / ours.cpu_seconds)
    };
    let peak = |it: &Cost| format!("{:.1} MiB", it.peak_mib);
    let part = |ours: &Cost, perf: &Cost| {
        format!(
            "{}, {:.0}%",
            peak(ours),
            100.0 * ours.peak_mib / perf.peak_mib
        )
    };
    Ok(vec![
        ("Branches", branches.to_string()),
        ("Distinct branches", distinct.to_string()),
        ("`perf report`: time (CPU time)", time(&perf_report)),
        ("`tracer report`", time(&report)),
        ("Speed-up", speed(&report, &perf_report)),
        ("`perf script`: time (CPU time)", time(&perf_script)),
        ("`tracer script`", time(&script)),
        ("Speed-up", speed(&script, &perf_script)),
        ("`perf report`: peak memory", peak(&perf_report)),
        (
            "`tracer report`, and of perf's",
            part(&report, &perf_report),
        ),
        ("At ten times the input", peak(&report_tenfold)),
        ("`perf script`: peak memory", peak(&perf_script)),
        (
            "`tracer script`, and of perf's",
            part(&script, &perf_script),
        ),
        ("At ten times the input", peak(&script_tenfold)),
    ])
}
