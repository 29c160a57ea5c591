//! Whether `diff` keeps quiet about two runs of SQLite, and finds a regression that is planted in it.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;
use xshell::cmd;

use super::pgo::sqlite::{CRATE_VERSION, Sources};
use super::{Bench, table};
use crate::debian;

/// The page cache's hash table starts small and grows late, so its chains get long. The last two
/// edits move every line and all code, as other work on a program would.
const REGRESSION: [(&str, &str); 4] = [
    (
        "if( nNew<256 ){\n    nNew = 256;",
        "if( nNew<16 ){\n    nNew = 16;",
    ),
    (
        "if( pCache->nPage>=pCache->nHash ) pcache1ResizeHash",
        "if( pCache->nPage>=pCache->nHash*32 ) pcache1ResizeHash",
    ),
    (
        "Step 1: Search the hash table",
        "Step 1:\n\n\n Search the hash table",
    ),
    (
        "#define SQLITE_CORE 1\n",
        "#define SQLITE_CORE 1\n__asm__(\".text; .skip 12352\");\n",
    ),
];
const RUNS: usize = 4;

pub fn run(bench: &Bench) -> Result<()> {
    let Bench { sh, tracer, .. } = bench;
    debian::install(sh, &["gcc"])?;
    let Sources(headers) = Sources::fetch(sh)?;
    let mut source = sh.read_file(headers.join("sqlite3.c"))?;
    build(bench, "old", &source, &headers)?;
    for (before, after) in REGRESSION {
        ensure!(source.contains(before), "SQLite no longer has `{before}`");
        source = source.replacen(before, after, 1);
    }
    build(bench, "new", &source, &headers)?;

    let record = |build: &str, run: usize| {
        let recording = format!("{build}-{run}.data");
        sh.remove_path(&recording)?;
        let options = ["--lbr", "--source=lookahead", "--keep-root", "-F", "1000"];
        cmd!(
            sh,
            "{tracer} run {options...} -o {recording} -- {build}/workload 1 8"
        )
        .quiet()
        .read()?;
        anyhow::Ok(recording)
    };
    let runs = (0..RUNS).map(|run| record("old", run));
    let (runs, regressed) = (runs.collect::<Result<Vec<_>>>()?, record("new", 0)?);
    let mut rows = Vec::new();
    for (index, old) in runs.iter().enumerate() {
        for new in runs[index + 1..].iter().chain([&regressed]) {
            let [functions, branches] =
                ["function", "branch"].map(|by| significant(bench, by, old, new));
            rows.push([format!("{old}, {new}"), functions?, branches?]);
        }
    }
    table::print(
        [
            "Recordings",
            "Significant functions",
            "Significant branches",
        ],
        &rows,
    );
    let old = &runs[0];
    println!("\n{}", cmd!(sh, "{tracer} diff {old} {regressed}").read()?);
    Ok(())
}

/// Builds `FOLDER/workload`. SQLite is compiled only the first time.
fn build(bench: &Bench, folder: &str, source: &str, headers: &Path) -> Result<()> {
    let (sh, object) = (bench.sh, format!("{folder}/sqlite3-{CRATE_VERSION}.o"));
    let path = format!("{folder}/sqlite3.c");
    if !sh.path_exists(&object) || sh.read_file(&path)? != source {
        sh.write_file(&path, source)?;
        cmd!(sh, "gcc -O2 -g -c {path} -o {object}").run()?;
    }
    Ok(cmd!(
        sh,
        "gcc -O2 -g -I {headers} workload.c {object} -lm -o {folder}/workload"
    )
    .run()?)
}

/// How many rows are significant, as `3 of 2000`.
fn significant(bench: &Bench, by: &str, old: &str, new: &str) -> Result<String> {
    let Bench { sh, tracer, .. } = bench;
    let diff = cmd!(sh, "{tracer} diff --json --by {by} {old} {new}");
    let text = diff.quiet().ignore_stderr().read()?;
    let rows = text.lines().map(serde_json::from_str);
    let rows = rows.collect::<Result<Vec<Value>, _>>()?;
    let found = rows.iter().filter(|row| row["significant"] == true);
    Ok(format!("{} of {}", found.count(), rows.len()))
}
