//! Where the hardware gives no type, the kind comes from the code.

use crate::player::{LIBRARY, address};
use crate::rig;
use crate::script::{Branch, Script, Taken, branch, stacks};

fn at(label: &str) -> u64 {
    address(&LIBRARY, label)
}

#[test]
fn entries_without_types_get_their_kinds_from_the_instructions() {
    let (start, kernel) = (at("_start"), 0xffff_9000_0000_0000);
    let mut stack = ["cond", "jump", "ind_jump", "call", "ind_call", "ret"]
        .map(|kind| branch(kind, at(kind), start))
        .to_vec();
    stack.extend([
        branch("cond", at("loop"), start),
        branch("call", at("zero_call"), at("ind_call")),
        branch("syscall", at("syscall"), kernel),
        branch("irq", at("fused"), kernel),
    ]);
    let unreadable = branch("cond", 0x1000, 0x2000);
    let script = Script::of(&[[&stack[..], &[unreadable]].concat()]);
    stack.push(Branch {
        kind: None,
        ..unreadable
    });
    for personality in ["skylake", "zen3"] {
        let _pmu = rig::pmu(personality);
        assert_eq!(
            stacks(&rig::record("--lbr", &script).json_lines()),
            [&stack[..]],
            "{personality}"
        );
    }
}

#[test]
fn a_fused_pairs_address_moves_to_its_branch() {
    let _pmu = rig::pmu("zen4");
    let jump = Branch {
        spec: Some("spec_correct_path"),
        ..branch("cond", at("fused_jump"), at("_start"))
    };
    let fused = Taken {
        fused_bytes: (at("fused_jump") - at("fused")) as u8,
        ..jump.into()
    };
    let script = Script::of(&[[fused, jump.into()]]);
    assert_eq!(
        stacks(&rig::record("--lbr", &script).json_lines()),
        [[jump; 2]]
    );
    // With a filter the driver corrects the address, which must not move again.
    assert_eq!(
        stacks(&rig::capture("-j cond", &script).json_lines()),
        [[jump; 2]]
    );

    rig::perf_record(&script);
    let raw = rig::perf_script("ip,brstack");
    assert!(
        raw.contains(&format!("{:#x}/", at("fused"))),
        "the PMU fused nothing: {raw}"
    );
    assert_eq!(
        stacks(&rig::read_back("script --json").json_lines()),
        [[jump; 2]]
    );
}
