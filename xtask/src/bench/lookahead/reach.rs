//! How many of the samples in real programs reach their depth, and how long the kernel takes.

use anyhow::{Context, Result};
use aya::sys::{Stats, enable_stats};
use xshell::cmd;

use crate::bench::{Bench, measure, table};
use crate::{debian, folders};

const PROGRAMS: [&str; 11] = [
    "gzip",
    "xz",
    "sqlite3",
    "python3",
    "cc1",
    "hashmap",
    "hashmap-large",
    "node",
    "perl",
    "sort",
    "objdump",
];

/// Runs a workload for three seconds at most, then saves what the kernel says of tracer's programs.
const WRAPPER: &str = r#"timeout 3 "$0" "$1" >/dev/null; cat /proc/$PPID/fdinfo/* >programs; true"#;

pub fn run(bench: &Bench) -> Result<()> {
    debian::install(bench.sh, &["perl"])?;
    let workloads = folders::workspace().join("tracer-common/workloads/run.sh");
    let (sh, tracer) = (bench.sh, &bench.tracer);
    cmd!(sh, "{workloads} prepare").quiet().run()?;
    let _timing = enable_stats(Stats::RunTime)?;
    let mut rows = Vec::new();
    for name in PROGRAMS {
        let trace = |depth: &str| -> Result<_> {
            let command = cmd!(
                sh,
                "{tracer} run --lbr --source lookahead --json --keep-root"
            )
            .args(["--depth", depth, "--", "sh", "-c", WRAPPER]);
            let summary =
                super::summary(&measure::once(command.arg(&workloads).arg(name))?.stderr)?;
            Ok(Endings::of(&summary["stops"]))
        };
        let (deep, usual) = (trace("128")?, trace("32")?);
        let nanoseconds = run_time(&sh.read_file("programs")?)?;
        rows.push([
            name.to_owned(),
            usual.samples.to_string(),
            usual.share(usual.complete),
            deep.share(deep.complete),
            format!("{:.1}", nanoseconds as f64 / 1e3 / usual.samples as f64),
            usual
                .commonest
                .as_ref()
                .map_or("none".into(), |(count, why)| {
                    format!("{why} {}", usual.share(*count))
                }),
        ]);
    }
    let headings = [
        "Reach",
        "User samples",
        "Reach 32",
        "Reach 128",
        "eBPF µs at 32",
        "Commonest early end at 32",
    ];
    table::print(headings, &rows);
    Ok(())
}

struct Endings {
    samples: u64,
    complete: u64,
    commonest: Option<(u64, String)>,
}

impl Endings {
    fn of(stops: &serde_json::Value) -> Self {
        let stops = stops.as_object().into_iter().flatten();
        let counts = stops.filter_map(|(why, count)| Some((count.as_u64()?, why.clone())));
        let (complete, early): (Vec<_>, Vec<_>) = counts.partition(|(_, why)| why == "depth");
        let sum = |counts: &[(u64, String)]| counts.iter().map(|it| it.0).sum::<u64>();
        Self {
            samples: sum(&complete) + sum(&early),
            complete: sum(&complete),
            commonest: early.into_iter().max().filter(|it| it.0 > 0),
        }
    }

    fn share(&self, count: u64) -> String {
        format!("{:.1}%", count as f64 * 100.0 / self.samples as f64)
    }
}

/// The time of all of tracer's programs. It includes the little that they spend on other tasks.
fn run_time(fdinfo: &str) -> Result<u64> {
    let times = fdinfo
        .lines()
        .filter_map(|line| line.strip_prefix("run_time_ns:"));
    times
        .filter_map(|time| time.trim().parse().ok())
        .reduce(|sum: u64, time| sum + time)
        .context("the kernel timed no program")
}
