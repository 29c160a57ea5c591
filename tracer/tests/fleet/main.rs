//! The agent, the store and the SQL: against the same samples in perf.data, MinIO and DuckDB.

mod access;
mod agent;
mod bucket;
mod damage;
mod engine;
mod fetched;
mod foreign;
mod functions;
mod gate;
mod keeping;
mod reading;
mod replay;
#[path = "../recordings/scene.rs"]
mod scene;
#[path = "../live/stage.rs"]
#[allow(dead_code, reason = "the tests of live capture use the rest")]
mod stage;
#[path = "../support/mod.rs"]
mod support;
mod twins;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use support::succeed;

const TABLES: [&str; 4] = ["branches", "ranges", "samples", "windows"];

/// A command line such as `report --json`, on these inputs.
fn tracer(words: &str, inputs: &[&Path]) -> Command {
    let mut command = support::tracer();
    command.args(words.split_whitespace()).args(inputs);
    command
}

/// The rows of a command that is given `--json`.
#[track_caller]
fn rows(words: &str, inputs: &[&Path]) -> Vec<Value> {
    succeed(tracer(words, inputs).arg("--json")).json_lines()
}

/// How many samples `report` finds with these flags.
#[track_caller]
fn samples(flags: &str, store: &Path) -> u64 {
    let report = succeed(&mut tracer(&format!("report --json {flags}"), &[store]));
    report.summary()["samples"].as_u64().unwrap()
}

/// The Parquet files below a folder, in order.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.path() {
            path if path.extension().is_some_and(|it| it == "parquet") => files.push(path),
            path => files.extend(files_in(&path)),
        }
    }
    files.sort();
    files
}

/// Copies the store that commit a7506d5 wrote. Its merge has two of its three windows.
fn copy_released_store(to: &Path) {
    let released = project_file("tracer/tests/released/merged-store");
    succeed(Command::new("cp").arg("-r").arg(released).arg(to));
}

fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}
