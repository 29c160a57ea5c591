//! A folder in which a live test builds `errands.c` and traces it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{compile, privileged, succeed, tracer};

pub struct Site(TempDir);

impl Site {
    /// `None` if the test has to be skipped.
    pub fn new() -> Option<Self> {
        privileged().then(|| Self(TempDir::with_prefix("mise en scène").unwrap()))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Builds `errands.c` as `file`, with `function` as the name of the one that spins.
    pub fn build(&self, file: &str, function: &str, flags: &str) -> PathBuf {
        compile(
            &format!("gcc -O1 -DNAME={function} {flags}"),
            "errands.c",
            self.path(file),
        )
    }

    /// A command line, to run in this folder.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new("env");
        command.args(words.split_whitespace()).current_dir(&self.0);
        command
    }

    /// `tracer run`, in this folder.
    pub fn run(&self, words: &str) -> Command {
        let mut command = tracer();
        command
            .args(["run", "--keep-root"])
            .args(words.split_whitespace());
        command.current_dir(&self.0);
        command
    }

    #[track_caller]
    pub fn samples(&self, words: &str) -> Vec<Value> {
        succeed(&mut self.run(&format!("--json {words}"))).json_lines()
    }
}

/// Both ends of every branch.
pub fn ends(samples: &[Value]) -> impl Iterator<Item = &Value> {
    let branches = samples
        .iter()
        .flat_map(|it| it["branches"].as_array().unwrap());
    branches.flat_map(|branch| [&branch["from"], &branch["to"]])
}

/// The symbols that samples landed in, in the files whose paths contain `dso`.
pub fn names<'a>(samples: &'a [Value], dso: &str) -> BTreeSet<&'a str> {
    let ips = samples.iter().map(|sample| &sample["ip"]);
    let inside = ips.filter(|ip| ip["dso"].as_str().is_some_and(|path| path.contains(dso)));
    inside.filter_map(|ip| ip["sym"].as_str()).collect()
}
