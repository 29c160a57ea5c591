//! Which tasks are traced: all that were asked for, and no others.

use std::fs;

use serde_json::Value;

use crate::stage::{Running, Stage, accounted, branches, distinct, eventually, set};
use crate::support::{compile, finish};

const RUN: &str = "run --source lookahead --json";
const OWN_NAMESPACE: &str = "unshare --pid --fork --kill-child --mount-proc";

fn in_user_mode(samples: &[Value]) -> impl Iterator<Item = &Value> {
    samples.iter().filter(|sample| sample["mode"] == "user")
}

/// Checks that the loop of the build of `busy.c` called `name` was found in that build's file.
#[track_caller]
fn assert_loops_in_its_own_file(stage: &Stage, samples: &[Value], name: &str) {
    let in_loop = samples
        .iter()
        .filter(|it| it["comm"] == name)
        .flat_map(branches)
        .filter(|it| it["to"]["sym"] == "third");
    assert_eq!(
        distinct(in_loop, "/to/dso"),
        set([stage.path(name).to_str().unwrap()])
    );
}

#[test]
fn a_process_is_covered_with_its_later_threads_and_children_until_it_ends() {
    let Some(stage) = Stage::new() else { return };
    let (mut target, _bystander) = (stage.busy("family"), stage.busy("spin 60000"));
    target.await_line();
    let mut tracer = Running::start(&mut stage.tracer(&format!("{RUN} -p {}", target.id())));
    tracer.await_line();
    target.child.stdin.take();
    let samples = accounted(&tracer.finish());
    assert!(distinct(&samples, "/comm").is_superset(&set(["early", "late", "child"])));
    assert_eq!(distinct(&samples, "/pid").len(), 2);
    let of_child = samples.iter().filter(|sample| sample["comm"] == "child");
    assert!(distinct(of_child.flat_map(branches), "/to/sym").contains("third"));
}

#[test]
fn a_thread_is_traced_alone() {
    let Some(stage) = Stage::new() else { return };
    let mut target = stage.busy("family");
    target.await_line();
    let tasks = fs::read_dir(format!("/proc/{}/task", target.id())).unwrap();
    let early = tasks
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .find(|it| *it != target.id().to_string())
        .unwrap();
    let mut tracer = Running::start(&mut stage.tracer(&format!("{RUN} -t {early}")));
    tracer.await_line();
    target.child.stdin.take();
    assert_eq!(
        distinct(&accounted(&tracer.finish()), "/tid"),
        set([&early])
    );
}

#[test]
fn a_command_is_covered_from_its_first_instruction() {
    let Some(stage) = Stage::new() else { return };
    compile("gcc -O1 -pthread", "busy.c", stage.path("other"));
    // The dynamic loader's first page fault is on its entry point.
    let samples = accounted(&finish(
        &mut stage.tracer("run --json -e page-faults:u -c 1 -- ./other rounds 1"),
    ));
    assert!(
        samples[0]["ip"]["dso"]
            .as_str()
            .unwrap()
            .contains("ld-linux"),
        "{}",
        samples[0]
    );
    let loader = fs::read(samples[0]["ip"]["dso"].as_str().unwrap()).unwrap();
    let entry = u64::from_le_bytes(loader[24..32].try_into().unwrap());
    assert_eq!(samples[0]["ip"]["vaddr"], format!("{entry:#x}"));
    assert_eq!(distinct(&samples, "/comm"), set(["other"]));
}

#[test]
fn a_thousand_threads_that_start_at_once_are_all_covered() {
    let Some(stage) = Stage::new() else { return };
    let script = "ulimit -n 200; $TRACER run --json -e cpu-clock -F 5000 -- ./busy threads 1000";
    let run = finish(&mut stage.script("", script));
    let samples = accounted(&run);
    assert_eq!(
        distinct(samples.iter().filter(|it| it["tid"] != it["pid"]), "/tid").len(),
        1000
    );
    assert_eq!(
        (&run.summary()["lost"], &run.summary()["lost_records"]),
        (&0.into(), &0.into())
    );
}

#[test]
fn thousands_of_short_processes_all_resolve() {
    let Some(stage) = Stage::new() else { return };
    let script = "$TRACER run --source lookahead --json --depth 2 -F 2000 -- sh -c 'yes 100000 | head -2000 | xargs -P 8 -n 1 ./busy rounds'";
    let run = finish(&mut stage.script("", script));
    let samples = accounted(&run);
    assert!(distinct(&samples, "/pid").len() > 1500, "{}", run.stderr);
    assert_eq!(
        in_user_mode(&samples).find(|it| it["ip"]["vaddr"].is_null()),
        None
    );
    assert_eq!(run.summary()["lost_records"], 0);
}

#[test]
fn an_exec_from_a_thread_is_followed() {
    let Some(stage) = Stage::new() else { return };
    compile(
        "gcc -O1 -pthread -no-pie",
        "busy.c",
        stage.path("successor"),
    );
    let samples = accounted(&finish(&mut stage.tracer(&format!(
        "{RUN} -F 1000 -- ./busy exec ./successor spin 100"
    ))));
    assert_eq!(distinct(&samples, "/pid").len(), 1);
    for name in ["busy", "successor"] {
        assert_loops_in_its_own_file(&stage, &samples, name);
    }
}

#[test]
fn inside_a_pid_namespace_ids_are_its_own_and_a_reused_one_is_a_new_process() {
    let Some(stage) = Stage::new() else { return };
    compile("gcc -O1 -pthread -no-pie", "busy.c", stage.path("heir"));
    // tracer starts a thread just after the command, and that must not take the ID.
    let script = "$TRACER run --source lookahead --json -- sh -c \
        'sleep 1; for name in busy heir; do echo 499 > /proc/sys/kernel/ns_last_pid; ./$name spin 100; done'";
    let samples = accounted(&finish(&mut stage.script(OWN_NAMESPACE, script)));
    for name in ["busy", "heir"] {
        let own = samples.iter().filter(|it| it["comm"] == name);
        assert_eq!(distinct(own, "/pid"), set(["500"]));
        assert_loops_in_its_own_file(&stage, &samples, name);
    }
}

#[test]
fn a_stranger_that_gets_the_targets_id_is_not_traced() {
    let Some(stage) = Stage::new() else { return };
    let script = "cp busy stranger
        echo 499 > /proc/sys/kernel/ns_last_pid; ./busy spin 60000 &
        sleep 60 & keeper=$!
        $TRACER run --source lookahead --json -p 500,$keeper & tracer=$!
        read; kill 500; wait 500
        echo 499 > /proc/sys/kernel/ns_last_pid; ./stranger spin 100 &
        echo $! > reused; wait $!
        kill $keeper; wait $tracer";
    let mut running = Running::start(&mut stage.script(OWN_NAMESPACE, script));
    running.await_line();
    running.child.stdin.take();
    let samples = accounted(&running.finish());
    assert_eq!(fs::read_to_string(stage.path("reused")).unwrap(), "500\n");
    assert!(!distinct(&samples, "/comm").contains("stranger"));
}

#[test]
fn a_process_whose_parent_has_not_reaped_it_counts_as_ended() {
    let Some(stage) = Stage::new() else { return };
    let target = stage.busy("spin 60000");
    let mut tracer =
        Running::start(&mut stage.tracer(&format!("{RUN} --depth 1 -F 50 -p {}", target.id())));
    tracer.await_line();
    target.signal(nix::sys::signal::SIGKILL);
    eventually("tracer ends", || !tracer.is_running());
    assert!(!accounted(&tracer.finish()).is_empty());
}
