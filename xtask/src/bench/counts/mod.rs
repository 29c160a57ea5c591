//! How near the estimates of executions come to callgrind's exact counts.

pub mod mispredictions;

use std::cmp::Reverse;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::cmd;

use super::pgo::callgrind::{self, Edges};
use super::pgo::overlap::overlap;
use super::{Bench, json_rows, measure, table};
use crate::{debian, folders};

/// Each program, and the file whose branches are compared. The model was fitted to the first five.
const PROGRAMS: [(&str, &str); 10] = [
    ("gzip", "gzip"),
    ("bzip2", "libbz2"),
    ("perl", "perl"),
    ("jq", "libjq"),
    ("index", "index"),
    ("xz", "liblzma"),
    ("zstd", "zstd"),
    ("python3", "python3"),
    ("sqlite3", "libsqlite3"),
    ("objdump", "libopcodes"),
];
const HOTTEST: usize = 100;

/// Makes the programs' inputs in the benchmark's folder, and returns the script that runs one.
pub fn prepare(bench: &Bench) -> Result<PathBuf> {
    debian::install(
        bench.sh,
        &[
            "bzip2", "jq", "perl", "sqlite3", "valgrind", "xz-utils", "zstd",
        ],
    )?;
    let programs = folders::workspace().join("xtask/src/bench/counts/programs.sh");
    cmd!(bench.sh, "{programs} prepare").quiet().run()?;
    Ok(programs)
}

pub fn run(bench: &Bench) -> Result<()> {
    let (Bench { sh, tracer, .. }, programs) = (bench, prepare(bench)?);
    let mut rows = Vec::new();
    for (name, file) in PROGRAMS {
        let counts = format!("{name}.callgrind");
        if !sh.path_exists(&counts) {
            let options = callgrind::OPTIONS.split_whitespace();
            measure::once(cmd!(
                sh,
                "{programs} {name} valgrind {options...} --callgrind-out-file={counts}"
            ))?;
        }
        let exact = callgrind::parse(&sh.read_file(&counts)?, file);
        let exact = exact
            .context("cannot read callgrind's counts")?
            .within_program;
        let five_times = r#"for _ in 1 2 3 4 5; do "$0" "$1"; done"#;
        measure::once(cmd!(
            sh,
            "{tracer} run --lbr -j u -F 2000 -o run.data -- sh -c {five_times} {programs} {name}"
        ))?;
        let report = json_rows(cmd!(sh, "{tracer} report run.data"))?;
        let [seen, estimated] = ["share", "estimated_share"].map(|key| edges(&report, file, key));
        rows.push([
            name.into(),
            format!("{:.2}", overlap(&seen, &exact)),
            format!("{:.2}", overlap(&estimated, &exact)),
            far_off(&seen, &exact),
            far_off(&estimated, &exact),
        ]);
    }
    let headings = [
        "Program",
        "Overlap: counts",
        "estimates",
        "Off by over 3×: counts",
        "estimates",
    ];
    table::print(headings, &rows);
    Ok(())
}

/// The jumps and calls within one file, with their shares in whole numbers.
fn edges(report: &[Value], file: &str, key: &str) -> Edges {
    let address = |end: &Value| {
        end["dso"]
            .as_str()?
            .rsplit('/')
            .next()?
            .strip_prefix(file)?;
        // To callgrind, the PLT is outside the file.
        let is_in_plt = end["sym"].as_str().is_some_and(|it| it.ends_with("@plt"));
        let digits = end["vaddr"]
            .as_str()
            .filter(|_| !is_in_plt)?
            .strip_prefix("0x")?;
        u64::from_str_radix(digits, 16).ok()
    };
    let edge = |row: &Value| {
        let ends = address(&row["from"]).zip(address(&row["to"]))?;
        Some((ends, (row[key].as_f64()? * 1e12) as u64))
    };
    let jumps = report.iter().filter(|row| row["kind"] != "ret");
    jumps.filter_map(edge).collect()
}

/// How many of the hottest branches have a share that is more than 3 times too large or too small.
fn far_off(sampled: &Edges, exact: &Edges) -> String {
    let [all_sampled, all_exact] = [sampled, exact].map(|it| it.values().sum::<u64>() as f64);
    let mut hottest = Vec::from_iter(exact);
    hottest.sort_by_key(|&(ends, count)| Reverse((count, ends)));
    hottest.truncate(HOTTEST);
    let far = hottest.iter().filter(|&&(ends, &count)| {
        let share = sampled.get(ends).map_or(0.0, |&it| it as f64 / all_sampled);
        !(1.0 / 3.0..=3.0).contains(&(share * all_exact / count as f64))
    });
    format!("{} of {}", far.count(), hottest.len())
}
