//! Look-ahead passes each kernel's verifier, and works there. The host's tests prove it exact.

use serde_json::Value;
use tracer_common::lookahead::{BURST, MAX_INSTRUCTIONS_PER_SECOND, instruction_budget};

use crate::player::Player;
use crate::rig::{self, Session};
use crate::script::{Branch, stacks};
use crate::support::{compile, succeed};

#[test]
fn lookahead_traces_the_players_loop() {
    let _pmu = rig::pmu("intel");
    // Each option brings more of the program before the verifier.
    let all_options =
        "--depth 128 --mem -j cond,u --symbol play --range 0..ffffffff --regs ax --user-regs ip -g";
    for (options, depth) in [("", 32), (all_options, 128)] {
        let player = Player::start();
        player.spin();
        let sampling = "--source lookahead -e cpu-clock:u -F 50";
        let mut session = Session::start(&format!("{sampling} -p {} {options}", player.pid()));
        let goes_round = |sample: &Value| {
            assert_eq!(sample["source"], "lookahead");
            let stack = &stacks(std::slice::from_ref(sample))[0];
            let is_back_edge =
                |it: &Branch| it.kind == Some("cond") && it.to < it.from && *it == stack[0];
            sample["ip"]["sym"] == "play" && stack.len() == depth && stack.iter().all(is_back_edge)
        };
        // The others land in or near the system calls between two loops.
        let samples = (0..100).map(|_| session.next_sample());
        assert_eq!(samples.filter(goes_round).take(5).count(), 5, "{options}");
        session.interrupt();
    }
}

#[test]
fn a_retrace_finds_the_vector_registers_that_this_kernel_saved() {
    let _pmu = rig::pmu("intel");
    let program = compile("gcc", "kept_in_vectors.c", "/run/vectors");
    let options = "run --json --mem -F 50 -n 16 -j any_call,u --user-regs bx --call-graph dwarf --";
    let run = succeed(rig::tracer(options).arg(program).arg("long"));
    let is_complete = |sample: &&Value| {
        let calls = sample["branches"].as_array().unwrap();
        sample["ip"]["sym"] == "count_up" && calls.iter().any(|it| it["to"]["sym"] == "eighth")
    };
    let complete = run.json_lines().iter().filter(is_complete).count();
    assert!(complete >= 2, "{}", run.stderr);
    assert!(
        run.summary()["retraced"].as_u64() >= Some(2),
        "{}",
        run.stderr
    );
}

#[test]
fn this_kernels_page_tables_and_thread_state_end_traces() {
    let _pmu = rig::pmu("intel");
    let program = compile("gcc -O2 -lm", "detours.c", "/run/detours");
    for (mode, reason) in [
        ("data-alias", "aliased"),
        ("x87-overflow", "float_trap"),
        ("key-access", "protected"),
        ("clock-trap", "fault"),
    ] {
        // Where each round ends in a signal, few of the samples land before the detour.
        let options = "run --source lookahead -e cpu-clock:u --json -F 200 -n 300 --";
        let run = succeed(rig::tracer(options).arg(&program).arg(mode));
        assert!(!run.stdout.contains("unreached"), "{mode}");
        assert!(
            run.summary()["stops"][reason].as_u64() > Some(0),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn lookahead_samples_on_a_pmus_events_within_its_cost_cap() {
    let _pmu = rig::pmu("no-branches-nmi");
    let program = compile("gcc", "kept_in_vectors.c", "/run/vectors");

    // A count ends this, since the first trace alone can take a third of a second under emulation.
    let options = "run --lbr --json -e branches:u -F 50 -n 12 --";
    let by_branches = succeed(rig::tracer(options).arg(program).arg("long"));
    let samples = by_branches.json_lines();
    let whole = samples
        .iter()
        .filter(|it| it["event"] == "branches:u" && it["branches"].as_array().unwrap().len() == 32);
    assert!(whole.count() >= 2, "{}", by_branches.stderr);
    assert!(
        by_branches.summary()["stops"]["cost_cap"]
            .as_u64()
            .unwrap_or(0)
            == 0
    );

    // The test PMU then fires every 0.3 ms, and the cap allows a trace of this depth every 0.8 ms.
    // Emulation makes most traces slower than that, so they must end at once.
    let spinner = compile("gcc -O2 -lm", "detours.c", "/run/detours");
    let options = "run --lbr --json -e instructions:u -c 1000 --depth 128 --no-retrace -n 600 --";
    let too_often = succeed(rig::tracer(options).arg(spinner).arg("pause")).summary();
    let refused = too_often["stops"]["cost_cap"].as_u64().unwrap_or(0);
    let traces = too_often["seen"].as_u64().unwrap() - refused;
    let interval = u64::from(instruction_budget(128)) * 1_000_000_000 / MAX_INSTRUCTIONS_PER_SECOND;
    let allowed = too_often["duration_ns"].as_u64().unwrap() / interval + 2 * BURST;
    assert!(traces <= allowed, "{too_often}");

    rig::assert_refused("--lbr -e cycles:p", "drop `:p`");
    rig::assert_refused("--lbr -e page-faults", "leave out -e");
}
