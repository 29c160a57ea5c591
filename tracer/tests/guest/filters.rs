//! Each filter keeps the right branches, and acts where the plan says.

use serde_json::json;

use crate::player::{LIBRARY, PLAYER, Player, address};
use crate::rig::{self, Session};
use crate::script::{Branch, Script, branch, stacks};

const KERNEL: u64 = 0xffff_9000_0000_0000;

type Keeps = fn(&Branch) -> bool;

/// The `-j` names that software can stand in for.
const KINDS_AND_LEVELS: [(&str, Keeps); 8] = [
    ("any_call", |it| {
        matches!(it.kind, Some("call" | "ind_call" | "syscall" | "irq"))
    }),
    ("any_ret", |it| {
        matches!(it.kind, Some("ret" | "sysret" | "eret"))
    }),
    ("call", |it| it.kind == Some("call")),
    ("ind_call", |it| it.kind == Some("ind_call")),
    ("ind_jmp", |it| it.kind == Some("ind_jump")),
    ("cond", |it| it.kind == Some("cond")),
    ("u", |it| it.to < KERNEL),
    ("k", |it| it.to >= KERNEL),
];

/// Each kind of branch alone, and then in stacks of five.
fn mixed_stacks() -> Vec<Vec<Branch>> {
    let kinds = [
        "cond", "syscall", "call", "ret", "sysret", "jump", "irq", "ind_call", "eret", "ind_jump",
    ];
    let branches = kinds.into_iter().zip(1..).map(|(kind, n)| {
        let from = 0x1000 * n
            + if matches!(kind, "sysret" | "eret") {
                KERNEL
            } else {
                0
            };
        let to = 0x1000 * n
            + 0x800
            + if matches!(kind, "syscall" | "irq") {
                KERNEL
            } else {
                0
            };
        Branch {
            mispredicted: Some(n % 3 == 0),
            cycles: Some(10 * n as u16),
            ..branch(kind, from, to)
        }
    });
    let branches: Vec<_> = branches.collect();
    branches
        .chunks(1)
        .chain(branches.chunks(5))
        .map(Vec::from)
        .collect()
}

/// Captures with one filter, and checks the output, the counts and the plan against `stage`.
#[track_caller]
fn check(filter: &str, stage: &str, scripted: &[Vec<Branch>], keeps: Keeps) {
    let kept = scripted
        .iter()
        .map(|stack| stack.iter().copied().filter(keeps).collect::<Vec<_>>());
    let kept: Vec<_> = kept.filter(|stack| !stack.is_empty()).collect();
    let dropped = scripted.len() - kept.len();
    assert!(
        dropped > 0 && !kept.is_empty(),
        "the script does not try {filter}"
    );

    let live = rig::capture(filter, &Script::of(scripted));
    assert_eq!(stacks(&live.json_lines()), kept, "{filter}");
    let summary = live.summary();
    let by_ebpf = if stage == "eBPF" {
        scripted.concat().len() - kept.concat().len()
    } else {
        0
    };
    assert_eq!(summary["branches_filtered_in_kernel"], by_ebpf, "{filter}");
    assert_eq!(
        [&summary["filtered"], &summary["filtered_in_kernel"]],
        [dropped; 2],
        "{filter}"
    );
    assert_eq!(summary["seen"], scripted.len(), "{filter}");
    assert_eq!(rig::plan(filter)["filters"][0]["stage"], stage, "{filter}");
}

#[test]
fn ebpf_applies_the_filters_that_no_hardware_has() {
    let _pmu = rig::pmu("intel");
    let scripted = mixed_stacks();
    check("--mispredicted", "eBPF", &scripted, |it| {
        it.mispredicted == Some(true)
    });
    check("--min-cycles 70", "eBPF", &scripted, |it| {
        it.cycles >= Some(70)
    });
    // One branch only ends in the range, one only starts in it, and one is just outside.
    check("--range 0x3800..0x4800", "eBPF", &scripted, |it| {
        matches!(it.from, 0x3000 | 0x4000)
    });
}

#[test]
fn hardware_applies_the_filters_that_it_has() {
    let _pmu = rig::pmu("intel");
    let mut scripted = mixed_stacks();
    for (name, keeps) in KINDS_AND_LEVELS {
        check(
            &format!("-j {}", name.to_uppercase()),
            "hardware",
            &scripted,
            keeps,
        );
    }
    scripted[0][0].in_tx = true;
    scripted[10][3].abort = true;
    check("-j in_tx", "hardware", &scripted, |it| it.in_tx);
    check("-j no_tx", "hardware", &scripted, |it| !it.in_tx);
    check("-j abort_tx", "hardware", &scripted, |it| it.abort);
}

#[test]
fn ebpf_stands_in_where_hardware_gives_types_but_no_filter() {
    let _pmu = rig::pmu("generic");
    let scripted = mixed_stacks();
    for (name, keeps) in KINDS_AND_LEVELS {
        // Without types, nothing could say what these made-up branches are.
        check(&format!("-j {name},save_type"), "eBPF", &scripted, keeps);
    }
}

#[test]
fn user_space_is_the_last_resort_where_there_are_no_types() {
    let _pmu = rig::pmu("zen3");
    let at = |name| address(&LIBRARY, name);
    let [cond, call, ret] =
        ["cond", "call", "ret"].map(|kind| branch(kind, at(kind), at("_start")));
    let live = rig::record(
        "-j call,u",
        &Script::of(&[vec![cond, call, ret], vec![ret]]),
    );
    assert_eq!(stacks(&live.json_lines()), [[call]]);
    assert_eq!(
        [
            &live.summary()["filtered"],
            &live.summary()["filtered_in_kernel"]
        ],
        [1, 0]
    );
    assert_eq!(
        rig::plan("-j call,u")["filters"],
        json!([{"filter": "-j call", "stage": "user space"}, {"filter": "-j u", "stage": "hardware"}])
    );
}

#[test]
fn filters_combine_and_the_recording_says_that_it_is_filtered() {
    let _pmu = rig::pmu("intel");
    let scripted = mixed_stacks();
    let live = rig::record(
        "-j any_call,u --mispredicted --min-cycles 20",
        &Script::of(&scripted),
    );
    let samples = live.json_lines();
    assert_eq!(stacks(&samples), [[scripted[2][0]]; 2]);
    assert_eq!(samples[0]["stack"], "filtered");
    assert!(live.stderr.contains("not consecutive"), "{}", live.stderr);
}

/// Plays `wanted` until tracer has seen all mappings so far, then plays it with `unwanted`.
fn check_named_code(session: &mut Session, player: &mut Player, wanted: Branch, unwanted: Branch) {
    for _ in 0..2 {
        player.play(&Script::of(&[[wanted]]));
        assert_eq!(stacks(&[session.next_sample()]), [[wanted]]);
    }
    player.play(&Script::of(&[
        vec![unwanted],
        vec![unwanted, wanted, unwanted],
    ]));
    assert_eq!(stacks(&[session.next_sample()]), [[wanted]]);
}

#[test]
fn dso_acts_in_the_kernel_and_follows_dlopen() {
    let _pmu = rig::pmu("intel");
    let mut player = Player::start();
    let (play, library) = (address(&PLAYER, "play"), address(&LIBRARY, "_start"));
    let mut session = Session::start(&format!("--dso libkinds.so -p {}", player.pid()));
    // This sample has no branch to keep, and shows that the capture has begun.
    player.play(&Script::of::<Branch>(&[[]]));
    player.load_library();
    check_named_code(
        &mut session,
        &mut player,
        branch("call", play, library),
        branch("cond", play, play),
    );
    let summary = session.interrupt().summary();
    assert_eq!(
        [
            &summary["filtered_in_kernel"],
            &summary["branches_filtered_in_kernel"]
        ],
        [2, 3]
    );
}

#[test]
fn symbol_acts_in_the_kernel_and_follows_exec() {
    let _pmu = rig::pmu("intel");
    let mut first = Player::start();
    let (play, main) = (address(&PLAYER, "play"), address(&PLAYER, "main"));
    let (wanted, unwanted) = (branch("call", main, play), branch("cond", main, main));
    let mut session = Session::start("--symbol play --comm player");
    check_named_code(&mut session, &mut first, wanted, unwanted);
    check_named_code(&mut session, &mut Player::start(), wanted, unwanted);
    let summary = session.interrupt().summary();
    assert_eq!(
        [
            &summary["filtered_in_kernel"],
            &summary["branches_filtered_in_kernel"]
        ],
        [2, 6]
    );
}
