//! tracer keeps the rules of the real PMU drivers, which the test PMU's personalities enforce.

use std::fs;

use crate::rig::{self, assert_refused};
use crate::script::{Script, branch, stacks};
use crate::support::{json, succeed};

#[test]
fn an_lbr_that_does_not_freeze_records_only_user_branches() {
    let user = branch("cond", 0x1000, 0x2000);
    let kernel = branch("syscall", 0x1000, u64::MAX - 9);
    let script = Script::of(&[[user, kernel]]);
    let targets = |run: &crate::support::Finished| -> Vec<u64> {
        let stack = &stacks(&run.json_lines())[0];
        stack.iter().map(|it| it.to).collect()
    };
    {
        let _pmu = rig::pmu("zen4");
        let run = rig::capture("--source hardware", &script);
        assert_eq!(targets(&run), [user.to, kernel.to]);
        assert!(!run.stderr.contains("freeze"), "{}", run.stderr);
    }
    let _pmu = rig::pmu("zen4-no-freeze");
    let run = rig::capture("--source hardware", &script);
    assert_eq!(targets(&run), [user.to]);
    assert!(run.stderr.contains("only user branches"), "{}", run.stderr);
    assert_refused("-j any,u,k", "drop `k` from -j");
    assert_refused("--lbr -e cycles:k", "does not freeze its LBR");
    let doctor = succeed(&mut rig::tracer("doctor")).stdout;
    assert!(doctor.contains("only user branches"), "{doctor}");
}

#[test]
fn precise_events_on_amd_open_only_without_branches() {
    let _pmu = rig::pmu("zen4");
    let script = Script::of(&[[branch("cond", 0x1000, 0x2000)]]);
    let samples = rig::capture("-e cycles:p", &script).json_lines();
    assert_eq!(samples[0]["event"], "cycles:p");
    assert_refused("--lbr -e cycles:p", "IBS");
    assert_refused("-e cycles:up", "drop `u` or `k`");
}

#[test]
fn doctor_names_the_kernel_option_that_a_zen3_needs() {
    let _pmu = rig::pmu("zen3-no-driver");
    let found = json(&succeed(&mut rig::tracer("doctor --json")).stdout);
    assert_eq!(found["source"], "lookahead");
    for advice in [
        &found["branch_hardware"]["detail"],
        &found["plan"]["reason"],
    ] {
        let advice = advice.as_str().unwrap();
        assert!(advice.contains("CONFIG_PERF_EVENTS_AMD_BRS"), "{advice}");
        assert!(!advice.contains("Zen 3"), "{advice}");
    }
}

#[test]
fn a_locked_ring_is_tried_again_and_is_not_called_full() {
    let _pmu = rig::pmu("contended");
    let scripted = [1, 2, 3].map(|n| [branch("call", n, n + 1)]);
    let capture_with_locked_writes = |count: &str| {
        fs::write("/sys/module/testpmu/parameters/locked_writes", count).unwrap();
        rig::capture("--lbr", &Script::of(&scripted))
    };

    let run = capture_with_locked_writes("10");
    assert_eq!(stacks(&run.json_lines()), scripted);
    assert_eq!(run.summary()["lost"], 0);

    let run = capture_with_locked_writes("1000000");
    let summary = run.summary();
    assert_eq!([&summary["lost"], &summary["lost_to_contention"]], [3, 3]);
    assert!(run.stderr.contains("other CPUs"), "{}", run.stderr);
    assert!(!run.stderr.contains("--buffer-size"), "{}", run.stderr);
}
