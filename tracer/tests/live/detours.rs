//! No trace goes on past a fault, or reads what it has changed through another address.

use crate::stage::{Stage, accounted, branches, distinct};
use crate::support::{Finished, compile, finish, skip};

fn trace(stage: &Stage, mode: &str) -> Finished {
    let words =
        format!("run --source lookahead -e cpu-clock:u --json -F 2000 -n 150 -- ./detours {mode}");
    finish(&mut stage.tracer(&words))
}

fn ends_before_the_detour(cases: &[(&str, &str)]) {
    let Some(stage) = Stage::new() else { return };
    compile("gcc -O2 -lm", "detours.c", stage.path("detours"));
    for (mode, reason) in cases {
        let run = trace(&stage, mode);
        let targets = distinct(accounted(&run).iter().flat_map(branches), "/to/sym");
        assert!(!targets.contains("unreached"), "{mode}: {}", run.stderr);
        assert!(
            run.summary()["stops"][reason].as_u64() > Some(5),
            "{mode}: {}",
            run.stderr
        );
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_trace_ends_at_an_alias() {
    ends_before_the_detour(&[("code-alias", "aliased"), ("data-alias", "aliased")]);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_trace_ends_at_a_fault() {
    ends_before_the_detour(&[
        ("read-only", "protected"),
        ("no-access", "page_not_present"),
        ("no-execute", "protected"),
        ("misaligned", "fault"),
    ]);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_trace_ends_at_a_floating_point_trap() {
    ends_before_the_detour(&[("overflow", "float_trap"), ("x87-overflow", "float_trap")]);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_trace_ends_at_a_protection_key() {
    if !std::fs::read_to_string("/proc/cpuinfo")
        .unwrap()
        .contains(" ospke")
    {
        return skip("needs a CPU with protection keys");
    }
    ends_before_the_detour(&[
        ("key-write", "protected"),
        ("key-access", "page_not_present"),
    ]);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_thread_that_polls_the_clock_is_not_preempted() {
    let Some(stage) = Stage::new() else { return };
    compile("gcc -O2 -lm", "detours.c", stage.path("detours"));
    let script = "./detours clock & $TRACER run --source lookahead --json -F 2000 -n 400 -p $! >/dev/null & \
        tracer=$!; most=0; \
        while now=$(cat $(grep -l preempt /proc/$tracer/task/*/comm | sed s/comm$/status/) /dev/null | \
            awk '/^voluntary/ { sum += $2 } END { print sum + 0 }') && kill -0 $tracer; \
        do most=$((now > most ? now : most)); sleep 0.02; done 2>/dev/null; kill %1; echo $most";
    let run = finish(&mut stage.script("", script));
    let wakeups: u32 = run.stdout.trim().parse().unwrap();
    assert!((1..60).contains(&wakeups), "{wakeups} {}", run.stderr);
}
