//! `tracer report`, on recordings whose every count is known and beside perf.

mod bad_input;
#[path = "../recordings/craft.rs"]
mod craft;
mod hardware;
mod merging;
mod open_pipe;
mod public;
mod sample_filters;
#[path = "../recordings/scene.rs"]
mod scene;
mod selection;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
mod trust;
mod views;

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use support::{Finished, succeed, words};

fn report_command(recording: &Path, options: &str) -> Command {
    let mut command = support::tracer();
    command
        .arg("report")
        .arg(recording)
        .args(options.split_whitespace());
    command
}

#[track_caller]
fn report(recording: &Path, options: &str) -> Finished {
    succeed(&mut report_command(recording, options))
}

/// An address of a row, as `spin+9`.
fn spot(end: &Value) -> String {
    format!("{}+{}", end["sym"].as_str().unwrap_or("?"), end["off"])
}

/// Each row as its addresses and then the values of `keys`.
#[track_caller]
fn rows(finished: &Finished, keys: &[&str]) -> Vec<String> {
    let line = |row: &Value| {
        let ends = ["ip", "from", "to", "start", "end"]
            .iter()
            .filter_map(|key| row.get(key));
        let values = keys.iter().map(|key| row[key].to_string().replace('"', ""));
        Vec::from_iter(ends.map(spot).chain(values)).join(" ")
    };
    finished.json_lines().iter().map(line).collect()
}
