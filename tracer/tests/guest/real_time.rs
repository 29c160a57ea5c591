//! tracer never waits for a CPU that a real-time thread holds.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Process;

use crate::rig;
use crate::support::{compile, tracer};

const HELD_CPU: i32 = 1;
const FREE_CPU: i32 = 0;
/// How much of each second real-time threads may use. -1 leaves nothing to other threads.
const REAL_TIME_SHARE: &str = "/proc/sys/kernel/sched_rt_runtime_us";

/// A process that is killed at the end of its test.
struct Running(Child);

impl Running {
    fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::null()).spawn().unwrap())
    }

    /// Whether it has a thread with this name that last ran on `cpu`.
    fn has_thread_on(&self, name: &str, cpu: i32) -> bool {
        let tasks = Process::new(self.0.id() as i32).unwrap().tasks().unwrap();
        let mut stats = tasks.filter_map(|task| task.ok()?.stat().ok());
        stats.any(|stat| stat.comm == name && stat.processor == Some(cpu))
    }

    #[track_caller]
    fn await_exit(&mut self) -> ExitStatus {
        eventually("tracer exits", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
    }
}

/// Holds [`HELD_CPU`] with a thread of the highest real-time priority, for as long as it lives.
struct Hog {
    _process: Running,
    usual_share: String,
}

impl Hog {
    /// The kernel leaves ordinary threads a twentieth of that CPU, and other real-time threads none.
    fn start() -> Self {
        let usual_share = fs::read_to_string(REAL_TIME_SHARE).unwrap();
        let process = Running::start(on_cpu(HELD_CPU).args([
            "chrt",
            "--fifo",
            "99",
            "sh",
            "-c",
            "while :; do :; done",
        ]));
        eventually("the CPU is held", || process.has_thread_on("sh", HELD_CPU));
        Self {
            _process: process,
            usual_share,
        }
    }

    /// Leaves nothing to ordinary threads either. That can stall the kernel's own RCU, and with it
    /// every `perf_event_open`, so no capture is tested like this.
    fn take_everything(&self) {
        fs::write(REAL_TIME_SHARE, "-1").unwrap();
    }
}

impl Drop for Hog {
    fn drop(&mut self) {
        fs::write(REAL_TIME_SHARE, &self.usual_share).unwrap();
    }
}

fn on_cpu(cpu: i32) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", &cpu.to_string()]);
    command
}

fn lookahead(options: &str) -> Command {
    let mut command = on_cpu(FREE_CPU);
    command.arg(tracer().get_program());
    command.args(format!("run --source lookahead -F 50 {options}").split_whitespace());
    command
}

/// A program whose samples all need a retrace.
fn vector_program() -> PathBuf {
    compile("gcc", "kept_in_vectors.c", "/run/vectors")
}

/// Waits for a condition. The limit only keeps a failure from hanging.
#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let limit = Instant::now() + Duration::from_secs(150);
    while !holds() {
        assert!(Instant::now() < limit, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn a_capture_and_its_report_finish_beside_a_held_cpu() {
    let _pmu = rig::pmu("none");
    let program = vector_program();
    let _ = fs::remove_file(rig::RECORDING);
    let hog = Hog::start();
    let mut capture = lookahead(&format!("-o {} --", rig::RECORDING));
    assert!(Running::start(capture.arg(program)).await_exit().success());
    hog.take_everything();
    let mut report = rig::tracer(&format!("report {}", rig::RECORDING));
    assert!(Running::start(&mut report).await_exit().success());
}

#[test]
fn signals_end_a_capture_whose_preempters_cpu_has_been_taken() {
    let _pmu = rig::pmu("none");
    let repeat = format!("while :; do {}; done", vector_program().display());
    let target = Running::start(on_cpu(HELD_CPU).args(["sh", "-c", &repeat]));
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let mut capture = Running::start(&mut lookahead(&format!("-p {}", target.0.id())));
        eventually("a preempter serves the target", || {
            capture.has_thread_on("preempter", HELD_CPU)
        });
        assert_ne!(aya::programs::loaded_programs().count(), 0);
        let _hog = Hog::start();
        kill(Pid::from_raw(capture.0.id() as i32), signal).unwrap();
        assert_eq!(capture.await_exit().success(), signal == Signal::SIGTERM);
        eventually("no eBPF program is loaded", || {
            aya::programs::loaded_programs().count() == 0
        });
    }
}
