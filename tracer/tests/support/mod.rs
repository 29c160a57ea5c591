//! What the integration tests share: the binary, test programs, and honest skipping.

#![allow(dead_code, reason = "each test binary uses its own part of this")]

pub mod hazards;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

/// Keeps tracer away from the user's caches and from debuginfod servers.
pub const ISOLATION: [(&str, &str); 3] = [
    ("PERF_BUILDID_DIR", "/dev/null"),
    ("DEBUGINFOD_CACHE_PATH", "/dev/null"),
    ("DEBUGINFOD_URLS", ""),
];

/// The built `tracer`.
pub fn tracer() -> Command {
    let Some(program) = option_env!("CARGO_BIN_EXE_tracer") else {
        panic!("Cargo builds the program only for the tests outside the library");
    };
    let mut command = Command::new(program);
    command.envs(ISOLATION);
    command
}

/// What a finished command said.
#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Finished {
    /// Stdout as JSON Lines.
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(json).collect()
    }

    /// The JSON summary: the last line of stderr.
    pub fn summary(&self) -> Value {
        json(self.stderr.lines().last().expect("stderr is empty"))
    }
}

/// Parses one line of JSON.
pub fn json(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))
}

/// The number in a JSON string such as `"0x1f"`.
pub fn hex(value: &Value) -> u64 {
    let digits = value.as_str().and_then(|text| text.strip_prefix("0x"));
    u64::from_str_radix(digits.unwrap_or_else(|| panic!("{value} is not hex")), 16).unwrap()
}

/// A table's lines, with one space between their words.
pub fn words(text: &str) -> Vec<String> {
    let line = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    text.lines().map(line).collect()
}

/// Runs a command to its end.
#[track_caller]
pub fn finish(command: &mut Command) -> Finished {
    command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"))
        .into()
}

/// Runs a command that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> Finished {
    let finished = finish(command);
    assert_eq!(finished.code, Some(0), "{command:?}\n{}", finished.stderr);
    finished
}

/// Runs a command that must fail with status 1, and returns its stderr.
#[track_caller]
pub fn fail(command: &mut Command) -> String {
    let finished = finish(command);
    assert_eq!(finished.code, Some(1), "{command:?}\n{}", finished.stderr);
    finished.stderr
}

/// A source file under `tests/programs`.
pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/programs")
        .join(name)
}

/// Builds `tests/programs/NAME` into `output`. `compiler` is a command line such as `gcc -O2`.
#[track_caller]
pub fn compile(compiler: &str, name: &str, output: impl Into<PathBuf>) -> PathBuf {
    let output = output.into();
    let mut words = compiler.split_whitespace();
    let program = words.next().expect("no compiler named");
    succeed(
        Command::new(program)
            .arg(source(name))
            .args(words)
            .arg("-o")
            .arg(&output),
    );
    output
}

/// Says that the current test was skipped, past the harness's capture of its output.
pub fn skip(why: &str) {
    let thread = std::thread::current();
    let line = format!("SKIPPED {}: {why}\n", thread.name().unwrap_or("test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Whether a test that needs something can run. If not it is skipped, which CI does not allow.
pub fn available(present: bool, what: &str) -> bool {
    if !present {
        assert!(std::env::var_os("CI").is_none(), "CI must have {what}");
        skip(&format!("needs {what}"));
    }
    present
}

/// Whether a test can load eBPF programs.
pub fn privileged() -> bool {
    available(nix::unistd::geteuid().is_root(), "root")
}

/// Whether these programs are all on `PATH`.
pub fn installed(programs: &[&str]) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = |name: &str| std::env::split_paths(&path).any(|dir| dir.join(name).is_file());
    programs.iter().all(|name| available(found(name), name))
}

/// The folder of public recordings from real hardware, which is not part of the project.
pub fn public_recordings() -> Option<PathBuf> {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/recordings");
    let folder = std::env::var_os("TRACER_RECORDINGS").map_or_else(beside, PathBuf::from);
    if !folder.join("expected.tsv").is_file() {
        skip("needs the public recordings; set TRACER_RECORDINGS to their folder");
        return None;
    }
    Some(folder)
}
