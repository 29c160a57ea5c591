//! Call stacks from the LBR's call-stack mode, and from frame pointers beside branches.

use serde_json::Value;

use crate::player::{LIBRARY, address};
use crate::rig;
use crate::script::{Script, branch, stacks};
use crate::support::{finish, hex};

fn frames(sample: &Value) -> &[Value] {
    sample["call_stack"].as_array().expect("a call stack")
}

#[test]
fn call_stack_mode_gives_the_open_calls_and_no_executed_branches() {
    let _pmu = rig::pmu("intel");
    let at = |label| address(&LIBRARY, label);
    let [call, ind_call, ret, cond] =
        ["call", "ind_call", "ret", "cond"].map(|kind| branch(kind, at(kind), at("_start")));
    let samples = rig::record(
        "--call-graph lbr",
        &Script::of(&[[cond, ind_call, ret, call, call]]),
    )
    .json_lines();
    assert_eq!(samples[0]["stack"], "calls");
    assert_eq!(stacks(&samples), [[ind_call, call]]);
    let frames = frames(&samples[0]);
    assert_eq!(frames[0]["sym"], "play");
    let returns_to: Vec<_> = frames[1..]
        .iter()
        .map(|frame| hex(&frame["addr"]))
        .collect();
    // These labels follow the two calls.
    assert_eq!(returns_to, [at("ret"), at("zero_call")]);
    let report = finish(rig::tracer("report --json").arg(rig::RECORDING));
    assert_eq!(report.summary()["branches"], 0, "{report:?}");
}

#[test]
fn frame_pointers_and_dwarf_lead_from_the_kernel_to_main() {
    let _pmu = rig::pmu("intel");
    let stack = [branch("cond", 0x1000, 0x2000)];
    for mode in ["fp", "dwarf"] {
        let script = Script::of(&[stack]).then_in_kernel(&stack);
        let samples = rig::record(&format!("--lbr --call-graph {mode}"), &script).json_lines();
        assert_eq!(stacks(&samples), [stack; 2]);
        for sample in &samples {
            assert_eq!(frames(sample)[0]["addr"], sample["ip"]["addr"]);
            let own = frames(sample)
                .iter()
                .filter(|frame| frame["dso"] == "/run/player");
            let names: Vec<_> = own.map(|frame| &frame["sym"]).take(2).collect();
            assert_eq!(names, ["play", "main"], "{mode}: {sample}");
        }
    }
}
