//! A folder with the test program in it, and processes that end with their test.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Finished, compile, privileged, tracer};

/// A working folder that holds `./busy` and that every user can write to.
pub struct Stage(TempDir);

impl Stage {
    /// `None` if the test has to be skipped.
    pub fn new() -> Option<Self> {
        let stage = privileged().then(|| Self(TempDir::with_prefix("café au lait").unwrap()))?;
        fs::set_permissions(stage.0.path(), Permissions::from_mode(0o777)).unwrap();
        compile("gcc -O1 -pthread", "busy.c", stage.path("busy"));
        Some(stage)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `tracer` with these words, in this folder.
    pub fn tracer(&self, words: &str) -> Command {
        let mut command = tracer();
        command.args(words.split_whitespace());
        self.inside(command)
    }

    /// A shell script in this folder, in which `$TRACER` is the binary. `wrapper` starts the shell.
    pub fn script(&self, wrapper: &str, script: &str) -> Command {
        let mut command = Command::new("env");
        command
            .args(wrapper.split_whitespace())
            .args(["bash", "-c", script]);
        command.env("TRACER", tracer().get_program());
        command.envs(crate::support::ISOLATION);
        self.inside(command)
    }

    pub fn busy(&self, words: &str) -> Running {
        Running::start(Command::new(self.path("busy")).args(words.split_whitespace()))
    }

    /// Builds `./crowd` if that is still to do, and returns its path.
    pub fn crowd(&self) -> PathBuf {
        if !self.path("crowd").exists() {
            compile("gcc -O1 -pthread", "crowd.c", self.path("crowd"));
        }
        self.path("crowd")
    }

    fn inside(&self, mut command: Command) -> Command {
        command.current_dir(self.0.path()).env_remove("SUDO_UID");
        command
    }
}

/// A process with pipes for its three streams, which is killed if its test fails.
pub struct Running {
    pub child: Child,
    stdout: BufReader<ChildStdout>,
    read: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let piped = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Self {
            child,
            stdout,
            read: String::new(),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits for one more line on stdout, and returns it.
    pub fn await_line(&mut self) -> &str {
        let start = self.read.len();
        assert_ne!(
            self.stdout.read_line(&mut self.read).unwrap(),
            0,
            "stdout has ended"
        );
        &self.read[start..]
    }

    /// Lets it print a mebibyte that nobody reads without being blocked.
    pub fn widen_stdout(&self) {
        fcntl(self.stdout.get_ref(), FcntlArg::F_SETPIPE_SZ(1 << 20)).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id() as i32), signal).unwrap();
    }

    /// Sends SIGSTOP, and waits until that has taken effect.
    pub fn stop(&self) {
        self.signal(Signal::SIGSTOP);
        let status = || fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        eventually("the process stops", || status().contains("State:\tT"));
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// The CPU time of its first thread.
    pub fn cpu_time(&self) -> Duration {
        let statistics = fs::read_to_string(format!("/proc/{}/schedstat", self.id())).unwrap();
        Duration::from_nanos(statistics.split(' ').next().unwrap().parse().unwrap())
    }

    /// Waits until it has worked for this much longer.
    pub fn await_work(&self, more: Duration) {
        let goal = self.cpu_time() + more;
        eventually("the target gets CPU time", || self.cpu_time() >= goal);
    }

    pub fn finish(mut self) -> Finished {
        let mut stderr = String::new();
        self.stdout.read_to_string(&mut self.read).unwrap();
        self.child
            .stderr
            .take()
            .unwrap()
            .read_to_string(&mut stderr)
            .unwrap();
        let code = self.child.wait().unwrap().code();
        Finished {
            code,
            stdout: std::mem::take(&mut self.read),
            stderr,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Waits for a condition. The limit only keeps a failure from hanging.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let limit = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < limit, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn branches(sample: &Value) -> &[Value] {
    sample["branches"]
        .as_array()
        .expect("`branches` is always there")
}

/// The values that the samples have at a JSON pointer, as text.
pub fn distinct<'a>(
    samples: impl IntoIterator<Item = &'a Value>,
    pointer: &str,
) -> BTreeSet<String> {
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    samples
        .into_iter()
        .filter_map(|sample| sample.pointer(pointer))
        .map(text)
        .collect()
}

pub fn set<const N: usize>(texts: [&str; N]) -> BTreeSet<String> {
    texts.map(str::to_owned).into()
}

/// The samples of a successful `run --json`, once its summary is seen to agree with them.
#[track_caller]
pub fn accounted(run: &Finished) -> Vec<Value> {
    assert_eq!(run.code, Some(0), "{}", run.stderr);
    let (samples, summary) = (run.json_lines(), run.summary());
    let count = |name: &str| summary[name].as_u64().unwrap() as usize;
    assert_eq!(count("samples"), samples.len(), "{summary}");
    assert_eq!(
        count("branches"),
        samples.iter().map(|it| branches(it).len()).sum::<usize>()
    );
    assert_eq!(
        count("seen"),
        count("filtered") + count("samples") + count("lost"),
        "{summary}"
    );
    samples
}
