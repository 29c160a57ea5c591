//! What tracer's profile is worth to BOLT and clang on SQLite, beside perf's and an exact one.

mod callgrind;
pub mod sqlite;

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use super::{Bench, measure, table};
use crate::debian;
use callgrind::Edges;
use sqlite::Sources;

/// Profiles are taken on one set of data, and builds are judged on another.
const TRAINING_SEED: &str = "1";
const JUDGING_SEED: &str = "2";
/// How many rounds of the workload are sampled. All are alike, so exact counts need only one.
const TRAINING_ROUNDS: &str = "100";
/// The default depth and the largest. A deeper trace depends less on where the timer started it.
const DEPTHS: [&str; 2] = ["32", "128"];
const TIMED_ROUNDS: &str = "2";
const TIMED_PAIRS: usize = 31;

const REORDER: [&str; 2] = ["-reorder-blocks=ext-tsp", "-reorder-functions=cdsort"];
const SPLIT: [&str; 2] = ["-split-functions", "-split-all-cold"];
/// Debian's BOLT looks for its runtime library beside the path that it was called by.
const BOLT: &str = "/usr/lib/llvm-19/bin/llvm-bolt";

/// Each build's file and description.
const BUILDS: [(&str, &str); 7] = [
    ("plain", "plain"),
    ("bolt-perf", "BOLT, perf without LBR"),
    ("bolt-perf-whole", "BOLT, perf without LBR, no splitting"),
    ("bolt-32", "BOLT, tracer at depth 32"),
    ("bolt-128", "BOLT, tracer at depth 128"),
    ("bolt-exact", "BOLT, instrumentation"),
    ("clang-128", "clang, tracer at depth 128"),
];

pub fn run(bench: &Bench) -> Result<()> {
    let sh = bench.sh;
    let packages = [
        "bolt-19",
        "clang-19",
        "libbolt-19-dev",
        "linux-perf",
        "llvm-19",
        "valgrind",
    ];
    debian::install(sh, &packages)?;
    let sources = Sources::fetch(sh)?;
    sources.build_plain(sh, "plain")?;
    bolt_with_perf(sh)?;
    bolt_with_instrumentation(sh)?;
    for depth in DEPTHS {
        bolt_with_tracer(bench, depth)?;
    }
    clang_with_tracer(bench, &sources)?;

    let checksum = |program| cmd!(sh, "./{program} {JUDGING_SEED} 1").read();
    let mut taken = Vec::new();
    for (program, _) in BUILDS {
        let is_right = checksum(program)? == checksum("plain")?;
        ensure!(is_right, "{program} gives other results than plain");
        taken.push(callgrind::count(sh, program, [JUDGING_SEED, "1"])?.total as f64);
    }
    print_builds(&taken, &paired_times(sh)?);
    print_targets(bench, &taken)
}

fn bolt(sh: &Shell, profile: &str, flags: &[&str], output: &str) -> Result<()> {
    let profile = profile.split(' ');
    let command = cmd!(
        sh,
        "{BOLT} plain {profile...} {REORDER...} {flags...} -o {output}"
    );
    measure::once(command).map(drop)
}

fn bolt_with_perf(sh: &Shell) -> Result<()> {
    measure::once(cmd!(
        sh,
        "perf record -N -e cpu-clock:u -o perf.data ./plain {TRAINING_SEED} {TRAINING_ROUNDS}"
    ))?;
    let convert = cmd!(sh, "perf2bolt-19 plain -nl -p perf.data -o perf.fdata");
    // perf2bolt is a link to BOLT, which converts a profile only if it is called by exactly this name.
    let converted = Command::from(convert).arg0("perf2bolt").output()?;
    ensure!(converted.status.success(), "perf2bolt: {converted:?}");
    bolt(sh, "-data=perf.fdata", &SPLIT, "bolt-perf")?;
    // A profile without branches marks much warm code as cold, so it is also tried without splitting.
    bolt(sh, "-data=perf.fdata", &[], "bolt-perf-whole")
}

fn bolt_with_instrumentation(sh: &Shell) -> Result<()> {
    measure::once(cmd!(
        sh,
        "{BOLT} plain -instrument -instrumentation-file=exact.fdata -o instrumented"
    ))?;
    measure::once(cmd!(sh, "./instrumented {TRAINING_SEED} 1"))?;
    bolt(sh, "-data=exact.fdata", &SPLIT, "bolt-exact")
}

fn bolt_with_tracer(Bench { sh, tracer, .. }: &Bench, depth: &str) -> Result<()> {
    let recorded = measure::once(cmd!(
        sh,
        "{tracer} run --lbr --source lookahead --depth {depth} -o {depth}.data
         -- ./plain {TRAINING_SEED} {TRAINING_ROUNDS}"
    ))?;
    let (seconds, summary) = (recorded.cpu_seconds, recorded.stderr);
    println!("\nDepth {depth}, {seconds:.0} s of CPU time:\n{summary}");
    measure::once(cmd!(
        sh,
        "{tracer} export {depth}.data --format bolt --binary plain -o tracer.bolt"
    ))?;
    bolt(sh, "-pa -p tracer.bolt", &SPLIT, &format!("bolt-{depth}"))
}

fn clang_with_tracer(Bench { sh, tracer, .. }: &Bench, sources: &Sources) -> Result<()> {
    measure::once(cmd!(
        sh,
        "{tracer} export 128.data --format llvm --binary plain -o tracer.llvm"
    ))?;
    measure::once(cmd!(
        sh,
        "llvm-profgen-19 --binary plain --unsymbolized-profile tracer.llvm --output tracer.prof"
    ))?;
    sources.build_with_profile(sh, "clang-128", "tracer.prof")
}

/// For each build, its CPU times as ratios to plain's in the same pass, in order of size. A pass
/// runs every build once in a shuffled order, so that a slow spell of the machine hits all alike.
fn paired_times(sh: &Shell) -> Result<Vec<Vec<f64>>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut order = Vec::from_iter(0..BUILDS.len());
    let mut ratios = vec![Vec::new(); BUILDS.len()];
    for _ in 0..TIMED_PAIRS {
        random.shuffle(&mut order);
        let mut seconds = [0.0; BUILDS.len()];
        for &index in &order {
            let program = BUILDS[index].0;
            let command = cmd!(sh, "./{program} {JUDGING_SEED} {TIMED_ROUNDS}");
            seconds[index] = measure::once(command)?.cpu_seconds;
        }
        for (ratios, own) in ratios.iter_mut().zip(seconds) {
            ratios.push(own / seconds[0]);
        }
    }
    ratios.iter_mut().for_each(|it| it.sort_by(f64::total_cmp));
    Ok(ratios)
}

fn print_builds(taken: &[f64], times: &[Vec<f64>]) {
    let row = |index: usize| {
        let quartile = |nth: usize| times[index][nth * TIMED_PAIRS / 4];
        [
            BUILDS[index].1.into(),
            format!("{:.2} M", taken[index] / 1e6),
            format!("{:.3}", taken[index] / taken[0]),
            format!("{:.3}", quartile(2)),
            format!("{:.3} to {:.3}", quartile(1), quartile(3)),
        ]
    };
    table::print(
        [
            "Build and profile",
            "Taken branches",
            "of plain",
            "Time, of plain",
            "Middle half",
        ],
        &Vec::from_iter((0..BUILDS.len()).map(row)),
    );
}

fn print_targets(bench: &Bench, taken: &[f64]) -> Result<()> {
    let counted = callgrind::count(bench.sh, "plain", [TRAINING_SEED, "1"])?.within_program;
    let &[plain, perf, perf_whole, shallow, deep, exact, _] = taken else {
        unreachable!("there is a count for each build");
    };
    let won = |build: f64| format!("{:.1}%", 100.0 * (plain - build) / (plain - exact));
    let mut rows = vec![["Target", "0.80", "90%"].map(String::from)];
    for (depth, build) in DEPTHS.into_iter().zip([shallow, deep]) {
        let overlap = overlap(&sampled_edges(bench, depth)?, &counted);
        let name = format!("tracer at depth {depth}");
        rows.push([name, format!("{overlap:.3}"), won(build)]);
    }
    let name = "perf without LBR, the better build".into();
    rows.push([name, String::new(), won(perf.min(perf_whole))]);
    let headings = ["Profile", "Overlap", "Share of instrumentation's gain"];
    table::print(headings, &rows);
    Ok(())
}

/// The recorded jumps and calls within the program. To callgrind, the PLT is outside it.
fn sampled_edges(Bench { sh, tracer, .. }: &Bench, depth: &str) -> Result<Edges> {
    let address = |end: &Value| {
        end["dso"].as_str().filter(|it| it.ends_with("/plain"))?;
        end["sym"].as_str().filter(|it| !it.ends_with("@plt"))?;
        u64::from_str_radix(end["vaddr"].as_str()?.strip_prefix("0x")?, 16).ok()
    };
    let report = cmd!(sh, "{tracer} report {depth}.data --json").ignore_stderr();
    let mut edges = Edges::new();
    for line in report.read()?.lines() {
        let row: Value = serde_json::from_str(line)?;
        if let Some(ends) = address(&row["from"]).zip(address(&row["to"]))
            && row["kind"] != "ret"
        {
            edges.insert(ends, row["count"].as_u64().context("a row has no count")?);
        }
    }
    Ok(edges)
}

/// How alike two profiles are: the sum, over all branches, of the smaller of their two shares.
fn overlap(a: &Edges, b: &Edges) -> f64 {
    let [all_a, all_b] = [a, b].map(|edges| edges.values().sum::<u64>() as f64);
    let smaller = |(ends, &count): (_, &u64)| {
        Some(f64::min(count as f64 / all_a, *b.get(ends)? as f64 / all_b))
    };
    a.iter().filter_map(smaller).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlap_compares_shares_and_not_counts() {
        let a = Edges::from([((1, 2), 3), ((3, 4), 1)]);
        let b = Edges::from([((1, 2), 50), ((3, 4), 40), ((5, 6), 10)]);
        assert_eq!([overlap(&a, &b), overlap(&b, &a)], [0.75; 2]);
    }
}
