//! Chooses the test PMU, and runs tracer and perf on it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::player::{LIBRARY, PLAYER};
use crate::script::Script;
use crate::support::{self, Finished, fail, json, succeed};

/// Where `record` leaves its recording.
pub const RECORDING: &str = "/run/tmp/recording.data";

/// Gives the guest this PMU, and keeps other tests waiting until the result is dropped.
pub fn pmu(personality: &str) -> MutexGuard<'static, String> {
    static CURRENT: Mutex<String> = Mutex::new(String::new());
    let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
    assert!(
        fs::exists("/run/rig").unwrap(),
        "run these tests with `cargo xtask test guest`"
    );
    if *current != personality {
        succeed(Command::new("use-pmu").arg(personality));
        *current = personality.into();
    }
    current
}

/// `tracer` with these arguments, which spaces separate.
pub fn tracer(arguments: &str) -> Command {
    let mut command = support::tracer();
    command.args(arguments.split_whitespace());
    command
}

/// The plan for `tracer run OPTIONS`.
#[track_caller]
pub fn plan(options: &str) -> Value {
    json(&succeed(&mut tracer(&format!("run --dry-run --json {options}"))).stdout)
}

/// Checks that `tracer run OPTIONS` is refused, with these words and no error number.
#[track_caller]
pub fn assert_refused(options: &str, words: &str) {
    let message = fail(&mut tracer(&format!("run {options} -- /bin/true")));
    assert!(message.contains(words), "{options}: {message}");
    assert!(
        !message.contains("os error") && !message.contains("EINVAL"),
        "{options}: {message}"
    );
}

/// Runs the player under `command`, which is tracer or perf.
#[track_caller]
fn play_under(mut command: Command, script: &Script) -> Finished {
    let letters = "/run/tmp/letters";
    fs::write(letters, "lp").unwrap();
    command.arg("--").args([&*PLAYER, &*LIBRARY]);
    script.load();
    succeed(command.stdin(File::open(letters).unwrap()))
}

/// Plays a script under `tracer run --json OPTIONS`.
#[track_caller]
pub fn capture(options: &str, script: &Script) -> Finished {
    play_under(tracer(&format!("run --json {options}")), script)
}

/// Plays a script under `tracer agent OPTIONS`.
#[track_caller]
pub fn agent(options: &str, script: &Script) -> Finished {
    play_under(tracer(&format!("agent {options}")), script)
}

/// Captures into `RECORDING` too, and checks that the recording prints as the capture did.
#[track_caller]
pub fn record(options: &str, script: &Script) -> Finished {
    let _ = fs::remove_file(RECORDING);
    let live = capture(&format!("-o {RECORDING} {options}"), script);
    assert_eq!(
        read_back("script --json").json_lines(),
        live.json_lines(),
        "{options}"
    );
    live
}

/// Plays a script under `perf record -b`, into `RECORDING`.
#[track_caller]
pub fn perf_record(script: &Script) {
    let mut perf = Command::new("perf");
    perf.args([
        "record",
        "-b",
        // perf's default event is precise, and on AMD that leaves the branch stacks empty.
        "--event=cycles",
        "--no-buildid",
        "--no-bpf-event",
        "-o",
        RECORDING,
    ]);
    play_under(perf, script);
}

/// Runs a subcommand on `RECORDING`.
#[track_caller]
pub fn read_back(arguments: &str) -> Finished {
    succeed(tracer(arguments).arg(RECORDING))
}

/// What perf prints of `RECORDING`, a line for each sample.
#[track_caller]
pub fn perf_script(fields: &str) -> String {
    succeed(Command::new("perf").args(["script", "-i", RECORDING, "-F", fields])).stdout
}

/// A `tracer run --json` that goes on while the test acts.
pub struct Session {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Session {
    const STDERR: &str = "/run/tmp/stderr";

    pub fn start(options: &str) -> Self {
        // The duration only ends a test that waits in vain.
        let mut command = tracer(&format!("run --json -d 150s {options}"));
        command
            .stdout(Stdio::piped())
            .stderr(File::create(Self::STDERR).unwrap());
        let mut child = command.spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, lines }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    #[track_caller]
    pub fn next_sample(&mut self) -> Value {
        let Some(line) = self.lines.next() else {
            panic!(
                "tracer ended: {}",
                fs::read_to_string(Self::STDERR).unwrap()
            );
        };
        json(&line.unwrap())
    }

    /// Presses Ctrl-C, and returns what has not been read yet.
    #[track_caller]
    pub fn interrupt(self) -> Finished {
        kill(Pid::from_raw(self.pid() as i32), Signal::SIGINT).unwrap();
        self.wait()
    }

    /// Waits for tracer to end by itself, and returns what has not been read yet.
    #[track_caller]
    pub fn wait(mut self) -> Finished {
        let stdout = self
            .lines
            .by_ref()
            .map(|line| line.unwrap() + "\n")
            .collect();
        let code = self.child.wait().unwrap().code();
        let stderr = fs::read_to_string(Self::STDERR).unwrap();
        assert_eq!(code, Some(0), "{stderr}");
        Finished {
            code,
            stdout,
            stderr,
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
