//! The flags that choose samples, on every command, and the reports by binary, thread and mode.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use tracer::model::*;

use crate::scene::{self, REPEAT, Scene};
use crate::support::{self, fail, installed, public_recordings, succeed};
use crate::{report, report_command, rows, words};

const SECOND: u64 = 1_000_000_000;

/// One sample a second from 1 s on: one of the main thread on CPU 0, two of its `worker` on CPU 1,
/// and four of another process on CPU 2, which are in the kernel.
fn record(scene: &Scene) -> PathBuf {
    let event = scene::event(StackKind::Consecutive);
    let mut events = scene.events(&event, []);
    let task = |pid, tid| Task {
        pid: Pid(pid),
        tid: Tid(tid),
    };
    for (task, name) in [(task(41, 42), "worker"), (task(50, 50), "other")] {
        let (time, name) = (Timestamp(0), name.into());
        events.push(Event::Name(TaskName {
            time,
            task,
            name,
            by_exec: false,
        }));
    }
    let tasks = [task(41, 41), task(41, 42), task(50, 50)];
    for (cpu, second) in [0, 1, 1, 2, 2, 2, 2].into_iter().zip(1..) {
        let (ip, stack) = (scene.at(("spin", 0)), scene.stack(&[REPEAT], |_| 0));
        let mut sample = scene::sample(&event, second * SECOND, ip, stack);
        (sample.task, sample.cpu) = (Some(tasks[cpu]), Some(cpu as u32));
        if cpu == 2 {
            (sample.mode, sample.ip) = (Some(Mode::Kernel), Some(RuntimeAddr(u64::MAX - 99)));
        }
        events.push(Event::Sample(sample));
    }
    scene::write(&scene.path("run"), scene::attr(), &event, &events);
    scene.path("run")
}

fn tracer(command: &str, recording: &Path, flags: &str) -> Command {
    let mut tracer = support::tracer();
    tracer
        .args(command.split(' '))
        .arg(recording)
        .args(flags.split(' '));
    tracer
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn every_command_selects_the_same_samples() {
    let scene = Scene::new();
    let recording = record(&scene);
    for (flags, samples) in [
        ("-p 41", 3),
        ("-t 42", 2),
        ("--comm worker", 2),
        ("-C 0,2", 5),
        ("-e cpu-clock", 7),
        ("--time 2,4", 3),
        ("--time ,2.5", 2),
        ("--time 0%-50%", 3),
        ("--time 2, -p 41", 2),
    ] {
        for command in [
            "script --json",
            "report --json",
            "export --json --format folded -o -",
        ] {
            let finished = succeed(&mut tracer(command, &recording, flags));
            assert_eq!(finished.summary()["samples"], samples, "{command} {flags}");
        }
        let listing = succeed(&mut tracer("annotate -s spin", &recording, flags)).stdout;
        assert!(
            listing.contains(&format!("of {samples} samples")),
            "{flags}: {listing}"
        );
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_selection_that_cannot_be_met_says_why() {
    let scene = Scene::new();
    let recording = record(&scene);
    let said = fail(&mut report_command(&recording, "--time 100,200"));
    assert!(said.contains("left none of 7 samples"), "{said}");
    let mut piped = report_command(Path::new("-"), "--time 10%/2");
    let said = fail(piped.stdin(File::open(&recording).unwrap()));
    assert!(said.contains("give --time in seconds"), "{said}");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn samples_add_up_by_binary_thread_and_mode() {
    let scene = Scene::new();
    let recording = record(&scene);
    let by = |view: &str, keys| rows(&report(&recording, &format!("--json --by {view}")), keys);
    let threads = ["4 50 50 other", "2 41 42 worker", "1 41 41 branchy"];
    assert_eq!(by("thread", &["count", "pid", "tid", "comm"]), threads);
    assert_eq!(by("mode", &["count", "mode"]), ["4 kernel", "3 user"]);
    let binaries = ["4 null".into(), format!("3 {}", scene.binary.display())];
    assert_eq!(by("binary", &["count", "binary"]), binaries);
    let table = words(&report(&recording, "--by thread --limit 1").stdout);
    assert_eq!(
        table,
        ["Share Samples PID TID Name", "57.14% 4 50 50 other"]
    );
}

#[test]
fn times_select_the_samples_that_perf_selects() {
    let Some(folder) = public_recordings().filter(|_| installed(&["perf"])) else {
        return;
    };
    let recording = folder.join("perf.data.raw_callgraph_branch-3.4");
    let times = |selection: &str| {
        let mut perf = Command::new("perf");
        perf.args("script -f -G --ns -F time --time".split(' '));
        let printed = succeed(perf.args([selection, "-i"]).arg(&recording)).stdout;
        words(&printed.replace(':', ""))
    };
    let all = times("0,");
    for selection in [format!("{},{}", all[100], all[300]), format!(",{}", all[7])] {
        let finished = report(&recording, &format!("--json --by mode --time {selection}"));
        assert_eq!(
            finished.summary()["samples"],
            times(&selection).len(),
            "{selection}"
        );
    }
}
