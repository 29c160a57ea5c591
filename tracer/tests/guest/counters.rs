//! Branch counters, which need Linux 6.8.

use serde_json::{Value, json};

use crate::player::{PLAYER, address};
use crate::rig::{self, assert_refused};
use crate::script::{Branch, Script, Taken, branch};

const OPTION: &str = "--branch-counters branch-misses,instructions";

/// A loop's back edge, after so many branch misses and instructions.
fn counted(misses: u8, instructions: u8) -> Taken {
    let play = address(&PLAYER, "play");
    let edge = Branch {
        mispredicted: Some(misses > 0),
        ..branch("cond", play + 8, play)
    };
    Taken {
        occurred: [0, instructions, 0, 0, 0, misses, 0],
        ..edge.into()
    }
}

fn counts(sample: &Value) -> Value {
    let pair = |it: &Value| {
        json!([
            it["counters"]["branch-misses"],
            it["counters"]["instructions"]
        ])
    };
    sample["branches"]
        .as_array()
        .unwrap()
        .iter()
        .map(pair)
        .collect()
}

#[test]
fn counters_stay_with_their_branches_or_an_old_kernel_is_named() {
    let _pmu = rig::pmu("intel");
    if nix::sys::utsname::uname()
        .unwrap()
        .release()
        .to_string_lossy()
        .starts_with("6.1.")
    {
        return assert_refused(OPTION, "Linux 6.8");
    }
    let script = Script::of(&[[counted(0, 2), counted(1, 9), counted(0, 0), counted(2, 1)]]);

    let sample = &rig::record(OPTION, &script).json_lines()[0];
    assert_eq!(counts(sample), json!([[0, 2], [1, 3], [0, 0], [2, 1]]));
    assert_eq!(sample["branches"][1]["saturated"], json!(["instructions"]));
    let text = rig::read_back("script").stdout;
    assert!(
        text.contains("instructions=3+") && text.contains("branch-misses=2"),
        "{text}"
    );
    // The oldest entry's counts belong to a block whose start is not known.
    let block = &rig::read_back("report --by block --json").json_lines()[0]["counters"];
    assert_eq!(
        [
            &block["branch-misses"]["total"],
            &block["instructions"]["total"]
        ],
        [1, 5]
    );
    assert_eq!(block["instructions"]["saturated"], 1);

    // The sampled event's privilege level must not give the group a second LBR configuration.
    let user_only = rig::capture(&format!("{OPTION} -e cycles:u"), &script);
    assert_eq!(counts(&user_only.json_lines()[0]), counts(sample));

    let filtered = rig::record(&format!("{OPTION} --mispredicted"), &script);
    assert_eq!(counts(&filtered.json_lines()[0]), json!([[1, 3], [2, 1]]));
    assert_eq!(filtered.summary()["branches_filtered_in_kernel"], 2);

    assert_refused(
        &format!("{OPTION} -j stack"),
        "call-stack mode has no branch counters",
    );
    assert_refused(
        &format!("{OPTION},cycles,branches,cache-misses"),
        "counts 4 events",
    );
}
