//! How many of SQLite's sampled loads and stores `report --by type` finds a type for.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::cmd;

use super::measure::{self, Cost};
use super::pgo::sqlite::{CRATE_VERSION, Sources};
use super::{Bench, table};
use crate::debian;

const WORKLOAD: [&str; 3] = ["./workload", "1", "8"];

pub fn run(bench: &Bench) -> Result<()> {
    let Bench { sh, tracer, .. } = bench;
    debian::install(sh, &["gcc", "libc6-dbg", "linux-perf"])?;
    let Sources(folder) = Sources::fetch(sh)?;
    let object = format!("sqlite3-{CRATE_VERSION}.o");
    if !sh.path_exists(&object) {
        cmd!(sh, "gcc -O2 -g -c {folder}/sqlite3.c -o {object}").run()?;
    }
    cmd!(
        sh,
        "gcc -O2 -g -I {folder} workload.c {object} -lm -o workload"
    )
    .run()?;

    let perf = cmd!(sh, "perf record --no-buildid-cache -e cpu-clock:u");
    let ours = cmd!(
        sh,
        "{tracer} run --lbr --source lookahead --keep-root -e cpu-clock:u"
    );
    let [perf, ours] = [perf, ours].map(|recorder| {
        sh.remove_path("sqlite.data")?;
        measure::once(
            recorder
                .args(["-F", "2000", "-o", "sqlite.data", "--"])
                .args(WORKLOAD),
        )?;
        Outcome::of(measure::once(cmd!(
            sh,
            "{tracer} report sqlite.data --by type --json"
        ))?)
    });
    let outcomes = [perf?, ours?];

    let row = |name: &str, figure: &dyn Fn(&Outcome) -> String| {
        [name.into(), figure(&outcomes[0]), figure(&outcomes[1])]
    };
    let mut rows = vec![
        row("Samples", &|it| it.summary["samples"].to_string()),
        row("Less those at no load or store", &|it| {
            it.candidates.to_string()
        }),
        row("Of those, resolved", &|it| {
            it.share(&it.summary["data_types"]["resolved"])
        }),
    ];
    let unknown = outcomes.iter().filter_map(|it| it.unknown().as_object());
    for reason in BTreeSet::from_iter(unknown.flat_map(|reasons| reasons.keys())) {
        rows.push(row(&format!("Unknown: `{reason}`"), &|it| {
            it.share(&it.unknown()[reason])
        }));
    }
    rows.push(row("Time of the report", &|it| {
        format!("{:.2} s", it.cost.wall_seconds)
    }));
    rows.push(row("Its peak memory", &|it| {
        format!("{:.0} MiB", it.cost.peak_mib)
    }));
    table::print(
        ["SQLite, `gcc -O2 -g`", "`perf record`", "`tracer run`"],
        &rows,
    );
    Ok(())
}

/// The report on one recording.
struct Outcome {
    summary: Value,
    /// The samples that are, or may be, at a load or store.
    candidates: u64,
    cost: Cost,
}

impl Outcome {
    fn of(cost: Cost) -> Result<Self> {
        let summary: Value = serde_json::from_str(cost.stderr.lines().last().unwrap_or_default())?;
        let count = |value: &Value| value.as_u64().context("the summary lacks a count");
        let candidates = count(&summary["samples"])? - count(&summary["data_types"]["no_access"])?;
        Ok(Self {
            summary,
            candidates,
            cost,
        })
    }

    fn unknown(&self) -> &Value {
        &self.summary["data_types"]["unknown"]
    }

    fn share(&self, count: &Value) -> String {
        let share = count.as_f64().unwrap_or(0.0) / self.candidates as f64;
        format!("{:.1}%", 100.0 * share)
    }
}
