//! Look-ahead passes each kernel's verifier, and works there. The host's tests prove it exact.

use serde_json::Value;

use crate::player::Player;
use crate::rig::{self, Session};
use crate::script::{Branch, stacks};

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
