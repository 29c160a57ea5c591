//! How many of the samples in real programs reach their depth, and how long the kernel takes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use aya::sys::{Stats, enable_stats};
use tracer_common::lookahead::DEFAULT_FREQUENCY;
use xshell::cmd;

use crate::bench::{Bench, measure, table};
use crate::{debian, folders};

const PROGRAMS: &str = "gzip xz sqlite3 python3 cc1 hashmap hashmap-large node perl sort objdump \
    go java numpy libm zstd ripgrep redis";
const PACKAGES: [&str; 8] = [
    "default-jdk-headless",
    "golang-go",
    "perl",
    "python3-numpy",
    "redis-server",
    "redis-tools",
    "ripgrep",
    "zstd",
];

/// Runs a workload for three seconds at most, then saves what the kernel says of tracer's programs.
const WRAPPER: &str = r#"timeout 3 "$0" "$1" >/dev/null; cat /proc/$PPID/fdinfo/* >programs; true"#;

/// Builds the workloads in the benchmark's folder, and returns the script that runs one.
pub fn prepare(bench: &Bench) -> Result<PathBuf> {
    debian::install(bench.sh, &PACKAGES)?;
    let workloads = folders::workspace().join("tracer-common/workloads/run.sh");
    for part in ["prepare", "prepare-more"] {
        cmd!(bench.sh, "{workloads} {part}").quiet().run()?;
    }
    Ok(workloads)
}

pub fn run(bench: &Bench) -> Result<()> {
    let (sh, workloads, released) = (bench.sh, prepare(bench)?, bench.released()?);
    let _timing = enable_stats(Stats::RunTime)?;
    let (mut rows, mut work_rows) = (Vec::new(), Vec::new());
    for name in PROGRAMS.split_whitespace() {
        let trace = |tracer: &Path, option: &str| -> Result<Traces> {
            let command = cmd!(
                sh,
                "{tracer} run --lbr --source lookahead --json --keep-root"
            )
            .args([option, "--", "sh", "-c", WRAPPER])
            .env("TRACER_LOG", "tracer::capture=debug");
            let stderr = measure::once(command.arg(&workloads).arg(name))?.stderr;
            Traces::of(&stderr, &sh.read_file("programs")?)
        };
        let pair = |option| anyhow::Ok((trace(&bench.tracer, option)?, trace(&released, option)?));
        let ((deep, deep_before), (usual, usual_before)) =
            (pair("--depth=128")?, pair("--depth=32")?);
        let with_accesses = trace(&bench.tracer, "--mem")?;
        let ratio = |a: &Traces, b: &Traces| {
            format!("{:.2}", a.nanoseconds_a_branch() / b.nanoseconds_a_branch())
        };
        let both =
            |show: fn(&Traces) -> String, now, before| format!("{} ({})", show(now), show(before));
        rows.push([
            name.to_owned(),
            usual.count.to_string(),
            both(Traces::reach, &usual, &usual_before),
            both(Traces::reach, &deep, &deep_before),
            both(Traces::share_of_time, &usual, &usual_before),
            format!("{:.0}", deep.nanoseconds_a_branch()),
            ratio(&deep, &deep_before),
            ratio(&with_accesses, &usual),
        ]);
        work_rows.push(deep.work_row(name)?);
    }
    let headings = [
        "Program (release)",
        "Traces",
        "Reach 32",
        "Reach 128",
        "eBPF time at 32",
        "ns a branch at 128",
        "Of the release's",
        "With `--mem`, of without",
    ];
    table::print(headings, &rows);
    let headings = [
        "For each branch at 128",
        "Reads",
        "Walks of page tables",
        "Walks of mappings",
        "Blocks not in the cache",
        "Translations",
        "Fully interpreted",
    ];
    table::print(headings, &work_rows);
    Ok(())
}

/// Which instructions end traces. The interpreter's tests count that on stopped threads.
pub fn census(bench: &Bench) -> Result<()> {
    prepare(bench)?;
    let _workspace = bench.sh.push_dir(folders::workspace());
    let test = cmd!(
        bench.sh,
        "cargo test --quiet --locked --package tracer-common --lib what_ends_traces"
    );
    let output = test
        .args(["--", "--ignored", "--nocapture"])
        .env(
            "WORKLOADS",
            Vec::from_iter(PROGRAMS.split_whitespace()).join(" "),
        )
        .env("WORKLOADS_FOLDER", &bench.folder)
        .read()?;
    let row = |line: &str| {
        let cells = line
            .split_once("census ")?
            .1
            .splitn(3, ' ')
            .map(String::from);
        Vec::from_iter(cells).try_into().ok()
    };
    table::print(
        ["Program", "Traces", "Early ends"],
        &Vec::from_iter(output.lines().filter_map(row)),
    );
    Ok(())
}

struct Traces {
    count: u64,
    complete: u64,
    at_system_calls: u64,
    branches: u64,
    /// The time of all of tracer's programs. It includes the little that they spend on other tasks.
    nanoseconds: u64,
    /// The counts of [`tracer_common::lookahead::Work`], in the order of its fields.
    work: Vec<f64>,
}

impl Traces {
    fn of(stderr: &str, fdinfo: &str) -> Result<Self> {
        let summary = super::summary(stderr)?;
        let work = stderr.lines().filter_map(|line| line.split_once("Work {"));
        let stops = summary["stops"]
            .as_object()
            .context("there were no traces")?;
        let ending = |name: &str| stops.get(name).and_then(|it| it.as_u64()).unwrap_or(0);
        let times = fdinfo
            .lines()
            .filter_map(|line| line.strip_prefix("run_time_ns:"));
        Ok(Self {
            count: stops.keys().map(|name| ending(name)).sum(),
            complete: ending("depth"),
            at_system_calls: ending("syscall"),
            branches: summary["branches"]
                .as_u64()
                .context("no count of branches")?,
            nanoseconds: times
                .filter_map(|time| time.trim().parse::<u64>().ok())
                .sum(),
            work: work
                .flat_map(|(_, counts)| counts.split([' ', ',']).flat_map(str::parse))
                .collect(),
        })
    }

    fn work_row(&self, name: &str) -> Result<[String; 7]> {
        let each = |count: &f64| format!("{:.2}", count / self.branches as f64);
        let cells = [name.into()].into_iter().chain(self.work.iter().map(each));
        let row = Vec::from_iter(cells).try_into().ok();
        row.context("tracer did not log its work")
    }

    /// Traces that end at a system call are not counted.
    fn reach(&self) -> String {
        format!(
            "{:.1}%",
            100.0 * self.complete as f64 / (self.count - self.at_system_calls) as f64
        )
    }

    /// Each trace stands for one sampling period of the target's time.
    fn share_of_time(&self) -> String {
        let seconds = self.count as f64 / f64::from(DEFAULT_FREQUENCY);
        format!("{:.2}%", self.nanoseconds as f64 / 1e7 / seconds)
    }

    fn nanoseconds_a_branch(&self) -> f64 {
        self.nanoseconds as f64 / self.branches as f64
    }
}
