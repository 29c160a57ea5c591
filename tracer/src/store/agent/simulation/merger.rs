//! The shipped merge on DuckDB, a statement at a time.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs, io};

const DUCKDB: &str = "TRACER_TEST_DUCKDB";

/// Says that the test is skipped if not, which CI does not allow.
pub(super) fn is_installed() -> bool {
    let is_named = env::var_os(DUCKDB).is_some();
    if !is_named {
        assert!(env::var_os("CI").is_none(), "CI must have DuckDB");
        writeln!(
            io::stderr(),
            "SKIPPED the simulation of merges: needs DuckDB"
        )
        .unwrap();
    }
    is_named
}

/// Dropping it kills it.
pub(super) struct Merger {
    duckdb: Child,
    steps: VecDeque<String>,
    merges: PathBuf,
}

impl Merger {
    /// It has listed the store's files when this returns.
    pub(super) fn open(store: &Path) -> Self {
        let mut duckdb = Command::new(env::var_os(DUCKDB).unwrap());
        duckdb.args(["-list", "-noheader"]).env("STORE", store);
        duckdb
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let save = shipped("duckdb-save");
        let mut merger = Self {
            duckdb: duckdb.spawn().unwrap(),
            steps: save.split_inclusive(";\n").map(String::from).collect(),
            merges: store.join("merged/merges"),
        };
        let offline = "SET autoinstall_known_extensions = false;\n";
        merger.ask(&[offline, &shipped("duckdb-open"), &shipped("merge")].concat());
        merger
    }

    /// Runs statements, and returns what they print.
    pub(super) fn ask(&mut self, statements: &str) -> String {
        writeln!(
            self.duckdb.stdin.as_ref().unwrap(),
            "{statements}\nSELECT 'done';"
        )
        .unwrap();
        let lines = BufReader::new(self.duckdb.stdout.as_mut().unwrap()).lines();
        lines
            .map(Result::unwrap)
            .take_while(|it| it != "done")
            .collect()
    }

    pub(super) fn steps_left(&self) -> usize {
        self.steps.len()
    }

    pub(super) fn run(&mut self, steps: usize) {
        fs::create_dir_all(self.merges.parent().unwrap()).unwrap();
        let statements = String::from_iter(self.steps.drain(..steps));
        self.ask(&statements);
    }

    /// DuckDB goes on after a statement that fails.
    pub(super) fn skip_one(&mut self) {
        self.steps.pop_front();
    }

    /// Returns whether the merge counts.
    pub(super) fn finish(mut self) -> bool {
        let finished = |merges: &Path| fs::read_dir(merges).map_or(0, Iterator::count);
        let before = finished(&self.merges);
        self.run(self.steps.len());
        finished(&self.merges) > before
    }
}

impl Drop for Merger {
    fn drop(&mut self) {
        let _ = self.duckdb.kill().and_then(|()| self.duckdb.wait());
    }
}

fn shipped(name: &str) -> String {
    fs::read_to_string(format!(
        "{}/../fleet/sql/{name}.sql",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}
