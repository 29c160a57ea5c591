//! Targets with very many threads, children or mapped files.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::Command;

use serde_json::Value;

use crate::stage::{Running, Stage, accounted, distinct, eventually, set};
use crate::support::{Finished, finish};

/// Attaches to `crowd` with these words after `set_up` has run in tracer's shell, and then lets the
/// crowd finish.
fn attach(stage: &Stage, words: &str, set_up: &str) -> Finished {
    let mut target = Running::start(Command::new(stage.crowd()).args(words.split(' ')));
    target.await_line();
    // The command starts once sampling has, and lasts until tracer's stdin closes.
    let script = format!(
        "{set_up}; exec $TRACER run --json -e cpu-clock -F 5000 -p {} -- sh -c ': >attached; read x'",
        target.id()
    );
    let mut tracer = Running::start(&mut stage.script("", &script));
    eventually("tracer has attached", || {
        fs::remove_file(stage.path("attached")).is_ok() || !tracer.is_running()
    });
    target.child.stdin.take();
    tracer.finish()
}

fn finishers(samples: &[Value]) -> usize {
    let named = |it: &&Value| it["comm"] == "finisher" && it["ip"]["sym"] == "work";
    distinct(samples.iter().filter(named), "/tid").len()
}

#[test]
fn five_thousand_threads_are_covered_whatever_the_descriptor_limit() {
    let Some(stage) = Stage::new() else { return };
    for (set_up, must_be_told) in [("ulimit -Sn 1024", false), ("ulimit -n 1024", true)] {
        let run = attach(&stage, "sleepers 5000", set_up);
        // A thread works for three periods, and the kernel may have all of them now and then.
        assert!(finishers(&accounted(&run)) > 4900, "{}", run.stderr);
        assert!(
            !must_be_told || run.stderr.contains("ulimit -n is 1024"),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn no_thread_is_missed_that_starts_while_tracer_attaches() {
    let Some(stage) = Stage::new() else { return };
    for lifetime_us in [100, 3_000, 50_000, 400_000] {
        let run = attach(&stage, &format!("relay 16 {lifetime_us}"), "true");
        assert_eq!(
            finishers(&accounted(&run)),
            16,
            "{lifetime_us}: {}",
            run.stderr
        );
    }
}

#[test]
fn children_that_live_for_less_than_a_period_are_sampled_at_the_full_rate() {
    let Some(stage) = Stage::new() else { return };
    stage.crowd();
    // The children work for a second in all, and each for a quarter of a period.
    // On a busy machine they start at scheduler ticks, so the rate must not be in step with those.
    let script =
        "ulimit -n 200; $TRACER run --json -e cpu-clock -F 523 -- ./crowd brief-children 2000 500";
    let samples = accounted(&finish(&mut stage.script("", script)));
    let at_work = samples
        .iter()
        .filter(|it| it["ip"]["sym"] == "work")
        .count();
    // A busy machine can add samples, since the clock runs on during interrupts. But the children
    // take turns, so they cannot have many more than there were periods.
    let time = |sample: Option<&serde_json::Value>| sample.unwrap()["time_ns"].as_f64().unwrap();
    let periods = 523.0 * (time(samples.last()) - time(samples.first())) / 1e9;
    let most = (1.33 * periods) as usize;
    assert!(
        (350..most).contains(&at_work),
        "{at_work} samples in {periods} periods"
    );
}

#[test]
fn a_set_user_id_program_stays_traced() {
    let Some(stage) = Stage::new() else { return };
    let program = stage.path("privileged");
    fs::copy(stage.path("busy"), &program).unwrap();
    chown(&program, Some(65534), None).unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o4700)).unwrap();
    let mut tracer = stage.tracer("run --json -e cpu-clock -- sh -c");
    let samples = accounted(&finish(
        tracer.arg("./privileged spin 500; ./privileged spin 100"),
    ));
    let in_loop = samples.iter().filter(|it| it["ip"]["sym"] == "relay");
    assert_eq!(distinct(in_loop.clone(), "/comm"), set(["privileged"]));
    assert_eq!(distinct(in_loop, "/pid").len(), 2);
}

#[test]
fn more_mapped_files_than_descriptors_name_the_limit_and_end_nothing() {
    let Some(stage) = Stage::new() else { return };
    stage.crowd();
    let script = "ulimit -n 300; $TRACER run --json -e cpu-clock -- ./crowd files 600";
    let run = finish(&mut stage.script("", script));
    assert!(distinct(&accounted(&run), "/ip/sym").contains("work"));
    assert_eq!(
        run.stderr.matches("RLIMIT_NOFILE is 300").count(),
        1,
        "{}",
        run.stderr
    );
}
