//! Look-ahead passes each kernel's verifier, and works there. The host's tests prove it exact.

use serde_json::Value;

use crate::player::Player;
use crate::rig::{self, Session};
use crate::script::{Branch, stacks};
use crate::support::{compile, succeed};

#[test]
fn lookahead_traces_the_players_loop() {
    let _pmu = rig::pmu("intel");
    // Each option brings more of the program before the verifier.
    let all_options =
        "--depth 128 -j cond,u --symbol play --range 0..ffffffff --regs ax --user-regs ip -g";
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
    let options = "--source lookahead -F 50 -j any_call --user-regs bx --call-graph dwarf";
    let run = succeed(rig::tracer(&format!("run --json {options} --")).arg(program));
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
