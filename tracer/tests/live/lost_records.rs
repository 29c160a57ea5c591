//! A target maps more than the perf buffers hold while tracer is stopped, and then runs another
//! program at the same addresses.

use std::fs;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::stage::{Running, Stage, accounted, distinct, eventually, set};
use crate::support::{Finished, compile, succeed};

/// Returns the live run and the replay of its recording. Only a `survivor` still runs afterwards.
fn overflow(stage: &Stage, is_survivor: bool) -> [Finished; 2] {
    compile("gcc -O1 -pthread -no-pie", "crowd.c", stage.path("first"));
    compile("gcc -O1 -pthread -no-pie", "busy.c", stage.path("second"));
    // On one CPU, no record comes after the loss, so the kernel writes no LOST record.
    let mut target = Command::new("taskset");
    target.args([
        "-c", "0", "./first", "mappings", "30000", "./second", "spin", "60000",
    ]);
    let mut target = Running::start(target.current_dir(stage.path("")));
    target.await_line();
    let mut tracer = stage.tracer(&format!(
        "run --json -e cpu-clock -o lossy.data -p {}",
        target.id()
    ));
    let mut tracer = Running::start(tracer.args(["--", "sh", "-c", ": >attached; read x"]));
    eventually("tracer has attached", || stage.path("attached").exists());

    tracer.stop();
    target.child.stdin.take();
    let comm = format!("/proc/{}/comm", target.id());
    eventually("the second program runs", || {
        fs::read_to_string(&comm).unwrap() == "second\n"
    });
    target.await_work(Duration::from_millis(100));
    if is_survivor {
        tracer.signal(Signal::SIGCONT);
        while !tracer.await_line().contains("/second") {}
    } else {
        target.signal(Signal::SIGKILL);
        target.child.wait().unwrap();
        tracer.signal(Signal::SIGCONT);
    }
    drop(target);
    [
        tracer.finish(),
        succeed(&mut stage.tracer("script --json lossy.data")),
    ]
}

fn in_a_program(sample: &&Value) -> bool {
    let address = sample["ip"]["addr"].as_str().unwrap();
    address.len() == "0x401000".len()
}

#[test]
fn samples_after_a_loss_have_the_right_names_or_none_and_the_loss_is_told() {
    let Some(stage) = Stage::new() else { return };
    for is_survivor in [false, true] {
        let _ = fs::remove_file(stage.path("attached"));
        let [live, replayed] = overflow(&stage, is_survivor);
        for run in [&live, &replayed] {
            let samples = accounted(run);
            let in_programs: Vec<_> = samples.iter().filter(in_a_program).collect();
            let is_unnamed = |it: &&Value| it["ip"]["dso"].is_null();
            let first_unnamed = in_programs.iter().position(is_unnamed).unwrap();
            let (unnamed, named): (Vec<_>, Vec<_>) = in_programs[first_unnamed..]
                .iter()
                .copied()
                .partition(is_unnamed);
            assert!(unnamed.len() > 50, "{}", run.stderr);
            assert!(!distinct(unnamed, "/comm").contains("first"));
            let second = stage.path("second");
            let expected = if is_survivor {
                set([second.to_str().unwrap()])
            } else {
                set([])
            };
            assert_eq!(distinct(named, "/ip/dso"), expected);
            assert!(
                run.stderr
                    .contains("records of tasks and mappings were lost"),
                "{}",
                run.stderr
            );
        }
        assert!(live.summary()["lost_records"].as_u64() > Some(10_000));
        for count in ["seen", "samples", "lost", "lost_records"] {
            assert_eq!(live.summary()[count], replayed.summary()[count], "{count}");
        }
    }
}
