//! What a capture costs a process that it does not trace, and a target that switches or forks
//! often, beside `perf record`.

use std::path::PathBuf;
use std::process::{Child, Command};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::{Bench, table};
use crate::debian;

const TURNS: usize = 25;
/// Without this many of the lowest and of the highest turns, the rest bound the median at 95%.
const OUTER_TURNS: usize = 7;
const SECONDS: &str = "0.2";
const FREQUENCY: &str = "499";

const RECORDERS_CPU: &str = "0";
const OTHER_CPU: &str = "1";

/// What `churn` can do, and its argument for that.
const KINDS: [(&str, &str); 4] = [
    ("maps code", "map"),
    ("starts processes", "process"),
    ("starts threads", "thread"),
    ("switches tasks", "switch"),
];

pub fn run(Bench { sh, tracer, .. }: &Bench) -> Result<()> {
    debian::install(sh, &["linux-perf", "gcc"])?;
    ensure!(
        std::thread::available_parallelism()?.get() > 1,
        "this needs two CPUs"
    );
    sh.write_file("churn.c", include_str!("churn.c"))?;
    cmd!(sh, "gcc -O2 -pthread churn.c -o churn").run()?;
    let tracer = tracer.to_str().context("tracer's path is not UTF-8")?;
    let ours = [tracer, "run", "--keep-root", "--source", "lookahead"];
    let perf = ["perf", "record", "--no-buildid-cache", "-e", "cpu-clock"];
    let with = |recorder: &[&str], target: &[&str]| -> Vec<String> {
        let words = [
            recorder,
            &["-F", FREQUENCY, "-o", "churn.data"],
            target,
            &["--"],
        ];
        words.concat().into_iter().map(String::from).collect()
    };

    // Beside another target, a command is not traced: it only says how long to record.
    let target = BusyTarget::start(sh)?;
    let (pid, cgroup) = (
        target.child.id().to_string(),
        target.cgroup.to_string_lossy(),
    );
    let recorders = [
        with(&ours, &["-p", &pid]),
        with(&ours, &["-G", &cgroup]),
        with(&perf, &["-p", &pid]),
    ];
    let mut rows = Vec::new();
    for (label, kind) in KINDS {
        let [by_pid, by_cgroup, perf] = speeds(sh, kind, OTHER_CPU, &recorders)?;
        rows.push([label.into(), by_pid, by_cgroup, perf]);
    }
    table::print(
        [
            "Speed of a neighbour that",
            "`tracer -p`",
            "`tracer -G`",
            "`perf -p`",
        ],
        &rows,
    );
    drop(target);

    let mut rows = Vec::new();
    for (label, kind) in KINDS {
        let recorders = [with(&ours, &[]), with(&perf, &[])];
        let [ours, perf] = speeds(sh, kind, OTHER_CPU, &recorders)?;
        let [ours_on_one, perf_on_one] = speeds(sh, kind, RECORDERS_CPU, &recorders)?;
        rows.push([label.into(), ours, perf, ours_on_one, perf_on_one]);
    }
    let headings = [
        "Speed of a traced command that",
        "tracer",
        "perf",
        "tracer, on one CPU",
        "perf, on one CPU",
    ];
    table::print(headings, &rows);
    Ok(())
}

/// The median speed of `churn` on `cpu` under each recorder, as a share of its speed alone in the same turn.
fn speeds<const N: usize>(
    sh: &Shell,
    kind: &str,
    cpu: &str,
    recorders: &[Vec<String>; N],
) -> Result<[String; N]> {
    let rate = |recorder: &[String]| -> Result<f64> {
        sh.remove_path("churn.data")?;
        let churn = cmd!(
            sh,
            "taskset -c {RECORDERS_CPU} {recorder...} taskset -c {cpu} ./churn {kind} {SECONDS}"
        );
        Ok(churn.ignore_stderr().read()?.parse()?)
    };
    let mut shares = [(); N].map(|()| Vec::new());
    for _ in 0..TURNS {
        let alone = rate(&[])?;
        for (shares, recorder) in shares.iter_mut().zip(recorders) {
            shares.push(rate(recorder)? / alone);
        }
    }
    Ok(shares.map(|mut shares| {
        shares.sort_by(f64::total_cmp);
        let [low, median, high] =
            [OUTER_TURNS, TURNS / 2, TURNS - 1 - OUTER_TURNS].map(|at| 100.0 * shares[at]);
        format!("{median:.0}% ({low:.0} to {high:.0})")
    }))
}

/// A process that spins on CPU 0, in a cgroup of its own.
struct BusyTarget {
    child: Child,
    cgroup: PathBuf,
}

impl BusyTarget {
    fn start(sh: &Shell) -> Result<Self> {
        let root = cmd!(
            sh,
            "findmnt --first-only --noheadings --types cgroup2 --output TARGET"
        )
        .read()?;
        let cgroup = sh.create_dir(format!("{root}/tracer-bench-{}", std::process::id()))?;
        let spin = ["-c", "0", "sh", "-c", "while :; do :; done"];
        let child = Command::new("taskset").args(spin).spawn()?;
        let target = Self { child, cgroup };
        std::fs::write(
            target.cgroup.join("cgroup.procs"),
            target.child.id().to_string(),
        )?;
        Ok(target)
    }
}

impl Drop for BusyTarget {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        let _ = std::fs::remove_dir(&self.cgroup);
    }
}
