//! The time that a traced program loses, as that program itself measures it.

use anyhow::{Context, Result};
use tracer_common::lookahead::{
    DEFAULT_FREQUENCY, MAX_INSTRUCTIONS_PER_SECOND, instruction_budget,
};
use xshell::{Cmd, cmd};

use crate::bench::{Bench, measure, table};

const RUNS: usize = 3;

struct Run {
    /// The share of its time that the program spent in gaps.
    lost: f64,
    cpu_seconds: f64,
    /// The 99.9th percentile of the gaps, and the longest, in seconds.
    stalls: [f64; 2],
    stderr: String,
}

pub fn run(bench: &Bench) -> Result<()> {
    let (sh, tracer) = (bench.sh, &bench.tracer);
    sh.write_file("gaps.c", include_str!("gaps.c"))?;
    cmd!(sh, "gcc -O2 gaps.c -o gaps").quiet().run()?;
    let usual = u64::from(DEFAULT_FREQUENCY);
    let cap = MAX_INSTRUCTIONS_PER_SECOND / u64::from(instruction_budget(32));
    let (mut rows, released) = (Vec::new(), &bench.released()?);
    for (code, work) in [
        ("3 instructions a branch", "tight"),
        ("15 instructions a branch", "wide"),
        ("retraces", "vector"),
    ] {
        let alone = median(|| cmd!(sh, "./gaps {work}"))?;
        let mut add = |tool: &str, rate: u64, run: Run| {
            let lost = run.lost - alone.lost;
            let branches = super::summary(&run.stderr)
                .ok()
                .and_then(|it| it["branches"].as_f64());
            rows.push([
                format!("{code}, {tool}"),
                rate.to_string(),
                format!("{:.2}%", lost * 100.0),
                format!("{:.1}", lost * 1e6 / rate as f64),
                branches.map_or("none".into(), |count| {
                    format!("{:.0}", count / run.cpu_seconds)
                }),
                format!("{:.0}, {:.0}", run.stalls[0] * 1e6, run.stalls[1] * 1e6),
            ]);
        };
        let hertz = usual.to_string();
        let perf = || {
            cmd!(
                sh,
                "perf record -q -N -e cpu-clock -F {hertz} -o perf.data ./gaps {work}"
            )
        };
        add("`perf record -e cpu-clock`", usual, median(perf)?);
        for (tool, tracer, rate, depth) in [
            ("defaults", tracer, usual, "32"),
            ("release", released, usual, "32"),
            ("`--depth 128`", tracer, usual, "128"),
            ("at the cap", tracer, cap, "32"),
        ] {
            let hertz = rate.to_string();
            let traced = || {
                cmd!(
                    sh,
                    "{tracer} run --lbr --source lookahead --json -F {hertz} --depth {depth}"
                )
                .args(["--", "./gaps", work])
            };
            add(tool, rate, median(traced)?);
        }
    }
    table::print(
        [
            "Cost",
            "Hz",
            "Time lost",
            "µs a sample",
            "Branches a CPU second",
            "Stall in µs: 99.9%, worst",
        ],
        &rows,
    );
    Ok(())
}

fn median<'a>(command: impl Fn() -> Cmd<'a>) -> Result<Run> {
    let mut runs = Vec::new();
    for _ in 0..RUNS {
        let stderr = measure::once(command())?.stderr;
        let line = stderr.lines().find_map(|line| line.strip_prefix("gaps "));
        let figures = line
            .context("gaps printed nothing")?
            .split(' ')
            .map(str::parse);
        let figures: Vec<f64> = figures.collect::<Result<_, _>>()?;
        runs.push(Run {
            lost: figures[1] / figures[0],
            cpu_seconds: figures[2],
            stalls: [figures[3], figures[4]],
            stderr,
        });
    }
    runs.sort_by(|a, b| a.lost.total_cmp(&b.lost));
    Ok(runs.swap_remove(RUNS / 2))
}
