//! `tracer export`, with the real consumers reading what it writes.

mod cargo;
mod compilers;
mod contexts;
mod firefox;
mod live;
mod optimize;
mod optimizers;
mod refusals;
mod releases;
#[path = "../recordings/scene.rs"]
mod scene;
mod shipping;
mod stacks;
#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use scene::Scene;
use support::{Finished, succeed};
use tracer::model::{Branch, BranchFlags, StackKind};

/// These would send a test's cargo to another folder, or mask its project's flags.
const CARGO_SETTINGS: [&str; 3] = ["CARGO_TARGET_DIR", "RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS"];

/// A command line, run in `folder`, which is also its home.
fn command(folder: &Path, line: &str) -> Command {
    let mut command = cargo_command(folder, line);
    command.env("HOME", folder);
    command
}

/// Like [`command`], in the home that has the Rust toolchain.
fn cargo_command(folder: &Path, line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = match words.next().unwrap() {
        "tracer" => support::tracer(),
        "perf2bolt" => {
            let mut command = Command::new("perf2bolt-19");
            // Under any other name it optimizes the binary.
            command.arg0("perf2bolt");
            command
        }
        program => Command::new(program),
    };
    command.args(words).current_dir(folder);
    for name in CARGO_SETTINGS {
        command.env_remove(name);
    }
    command
}

/// Runs a script that must succeed in `folder`.
#[track_caller]
fn shell(folder: &Path, script: &str) -> Finished {
    succeed(cargo_command(folder, "sh -ec").arg(script))
}

/// Runs a command line that must succeed in `folder`, and returns its stdout.
#[track_caller]
fn run(folder: &Path, line: &str) -> String {
    succeed(&mut command(folder, line)).stdout
}

fn sorted_lines(path: impl AsRef<Path>) -> Vec<String> {
    let text = fs::read_to_string(path).unwrap();
    let mut lines = Vec::from_iter(text.lines().map(str::to_owned));
    lines.sort();
    lines
}

/// One run of `spin`, in which only the skipping branch is mispredicted.
fn one_run(scene: &Scene) -> Vec<Branch> {
    let path = scene::path_through(["leaf", "other", "leaf", "leaf"]);
    scene.stack(&path, |ends| match ends {
        scene::SKIP => BranchFlags::MISPREDICTED,
        _ => BranchFlags::PREDICTED,
    })
}

/// Records `runs` runs of `spin`.
fn record(scene: &Scene, name: &str, runs: usize) -> PathBuf {
    let event = scene::event(StackKind::Consecutive);
    scene.record(name, &event, vec![one_run(scene); runs])
}
