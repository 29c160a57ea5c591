//! Look-ahead passes each kernel's verifier, and works there. The host's tests prove it exact.

use crate::rig;
use crate::script::{Branch, Script, stacks};

#[test]
fn lookahead_traces_the_players_loop() {
    let _pmu = rig::pmu("intel");
    // Nothing samples on the PMU, so the player waits in its loop until tracer ends it.
    let endless = Script::of::<Branch>(&[[]]);
    // Each option brings more of the program before the verifier.
    let all_options = "--depth 128 -F 200 -j cond,u --symbol play --range 0..ffffffff --regs ax --user-regs ip -g";
    for (options, depth) in [("", 32), (all_options, 128)] {
        let samples =
            rig::capture(&format!("--source lookahead -n 100 {options}"), &endless).json_lines();
        assert!(samples.iter().all(|it| it["source"] == "lookahead"));
        let in_play: Vec<_> = samples
            .into_iter()
            .filter(|it| it["ip"]["sym"] == "play")
            .collect();
        let goes_round = |stack: &&Vec<Branch>| {
            let is_back_edge =
                |it: &Branch| it.kind == Some("cond") && it.to < it.from && *it == stack[0];
            stack.len() == depth && stack.iter().all(is_back_edge)
        };
        let rounds = stacks(&in_play).iter().filter(goes_round).count();
        assert!(
            rounds > in_play.len() / 2,
            "{rounds} of {} samples: {options}",
            in_play.len()
        );
    }
}
