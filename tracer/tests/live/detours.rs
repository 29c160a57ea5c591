//! No trace goes on past a fault, or reads what it has changed through another address.

use crate::stage::{Stage, accounted, branches, distinct};
use crate::support::{Finished, compile, finish, hazards, skip, succeed};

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
        ("clock-trap", "fault"),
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
    ends_before_the_detour(&[("key-write", "protected"), ("key-access", "protected")]);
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

/// Traces `NAME.c` to its end, with these options and arguments.
fn trace_program(stage: &Stage, name: &str, options: &str, arguments: &str) -> Finished {
    compile("gcc -O2 -pthread", &format!("{name}.c"), stage.path(name));
    let sampling = "--source lookahead -e cpu-clock:u --json -F 1000";
    succeed(&mut stage.tracer(&format!("run {sampling} {options} -- ./{name} {arguments}")))
}

#[test]
fn pages_that_come_and_go_give_no_made_up_value() {
    const KINDS: &str = "copied unmapped";
    let Some(stage) = Stage::new() else { return };
    let run = trace_program(&stage, "memory_kinds", "", KINDS);
    hazards::assert_no_value_was_made_up(&accounted(&run), KINDS);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_replaced_thread_pointer_is_known_to_a_retrace_and_to_no_other_trace() {
    let Some(stage) = Stage::new() else { return };
    for (options, is_known) in [("", true), ("--no-retrace", false)] {
        let samples = accounted(&trace_program(&stage, "fibers", options, ""));
        hazards::assert_no_fiber_was_mistaken(&samples);
        let deep = samples
            .iter()
            .filter(|it| it["ip"]["sym"] == "run_fiber" && branches(it).len() == 32);
        assert_eq!(deep.count() > 0, is_known, "{options}");
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn tracer_aborts_no_restartable_sequence() {
    /// An abort that tracer caused would follow its sample within this many nanoseconds.
    const SOON: u64 = 100_000;
    let Some(stage) = Stage::new() else { return };
    let run = trace_program(&stage, "restartable", "", "");
    let aborts = run
        .stderr
        .lines()
        .filter_map(|it| it.strip_prefix("aborted ")?.parse().ok());
    let aborts: Vec<u64> = aborts.collect();
    let mut samples = accounted(&run);
    samples.retain(|it| {
        branches(it)
            .iter()
            .any(|branch| branch["to"]["sym"] == "committed")
    });
    let was_aborted = |sample: &&serde_json::Value| {
        let time = sample["time_ns"].as_u64().unwrap();
        aborts.iter().any(|at| (time..time + SOON).contains(at))
    };
    // The scheduler's own preemptions fall that close to a few samples.
    let (aborted, all) = (samples.iter().filter(was_aborted).count(), samples.len());
    assert!(all >= 100 && aborted * 4 < all, "{aborted} of {all}");
}
