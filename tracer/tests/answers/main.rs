//! The reports that answer one question each: who calls it, unpredictable branches, slow loads, sharing,
//! and what changed.

mod calls;
mod diff;
#[path = "../views/fixtures.rs"]
#[allow(dead_code, reason = "these tests use only its programs")]
mod fixtures;
mod loads;
#[path = "../recordings/scene.rs"]
mod scene;
mod sharing;
#[path = "../support/mod.rs"]
mod support;
mod unpredictable;

use std::path::{Path, PathBuf};
use std::process::Command;

use support::{Finished, succeed};

/// A command line such as `report --json`, on these recordings.
fn tracer(words: &str, recordings: &[&Path]) -> Command {
    let mut command = support::tracer();
    command.args(words.split_whitespace()).args(recordings);
    command
}

#[track_caller]
fn answer(words: &str, recordings: &[&Path]) -> Finished {
    succeed(&mut tracer(words, recordings))
}

/// Records `samples` look-ahead samples of a program, which must run for long enough.
#[track_caller]
fn record(name: &str, flags: &str, samples: u32, program: &Path, arguments: &str) -> PathBuf {
    let recording = program.with_file_name(name);
    let words = format!("run --lbr --source lookahead -F 1000 -n {samples} {flags} -o");
    let mut command = tracer(&words, &[&recording]);
    support::finish(
        command
            .arg("--")
            .arg(program)
            .args(arguments.split_whitespace()),
    );
    assert!(recording.exists(), "{command:?} wrote no recording");
    recording
}

/// Whether look-ahead can run here.
fn can_record() -> bool {
    support::privileged() && support::available(cfg!(target_arch = "x86_64"), "x86-64")
}
