//! Registers, which the player fills with known values.

use tracer::capture::{Options, Target};
use tracer::model::{Event, Pid};
use tracer::pmu::{BranchRequest, Request};
use tracer::session::{self, Session};

use crate::player::{PLAYER, Player, address};
use crate::rig::{self, assert_refused};
use crate::script::{Script, branch};
use crate::support::{hex, succeed};

const R12: &str = "0x1122334455667788";
const XMM7: &str = "0xfedcba98765432100123456789abcdef";

fn offered(option: &str) -> String {
    succeed(&mut rig::tracer(&format!("run {option} ?"))).stdout
}

#[test]
fn general_registers_come_without_branches_and_in_both_sets() {
    let _pmu = rig::pmu("zen4");
    let stack = [branch("cond", 0x1000, 0x2000)];
    let samples = rig::record(
        "--regs all --user-regs r12,ip",
        &Script::of(&[stack]).then_in_kernel(&stack),
    )
    .json_lines();
    let [user, kernel] = &samples[..] else {
        panic!("{samples:?}")
    };
    for sample in [user, kernel] {
        assert_eq!(sample["regs"]["ip"], sample["ip"]["addr"]);
        assert_eq!(sample["regs"].as_object().unwrap().len(), 20);
        assert_eq!(sample["user_regs"]["r12"], R12);
        assert!(
            (address(&PLAYER, "play")..address(&PLAYER, "main"))
                .contains(&hex(&sample["user_regs"]["ip"]))
        );
        assert_eq!(sample["branches"], serde_json::json!([]));
    }
    assert_eq!(user["regs"]["r12"], R12);
    assert!(hex(&kernel["regs"]["ip"]).cast_signed() < 0);
    assert_eq!(
        rig::perf_script("uregs")
            .matches(&format!("R12:{R12}"))
            .count(),
        2
    );
}

#[test]
fn xmm_registers_come_through_ebpf() {
    let _pmu = rig::pmu("intel");
    let options = "--lbr --regs r12,xmm7";
    let live = rig::record(options, &Script::of(&[[branch("cond", 0x1000, 0x2000)]]));
    assert_eq!(
        live.json_lines()[0]["regs"],
        serde_json::json!({"r12": R12, "xmm7": XMM7})
    );
    assert!(live.summary()["ring_bytes"].as_u64() > Some(0));
    let text = rig::read_back("script").stdout;
    assert!(text.contains(XMM7), "{text}");
    let by_perf = rig::perf_script("iregs");
    assert!(
        by_perf.contains("XMM7:0x123456789abcdef  XMM7:0xfedcba9876543210"),
        "{by_perf}"
    );
}

#[test]
fn only_the_registers_that_open_are_offered() {
    {
        let _pmu = rig::pmu("intel");
        let names = offered("--regs");
        assert!(
            names.contains("r15 xmm0") && !names.contains("r16") && !names.contains("ymm"),
            "{names}"
        );
        assert!(!offered("--user-regs").contains("xmm"));
        assert_refused("--regs r16", "SIMD register layout");
        assert_refused("--regs zmm0", "SIMD register layout");
    }
    let _pmu = rig::pmu("zen4");
    assert!(offered("--regs").trim().ends_with("r15"));
    assert_refused("--regs xmm0", "XMM needs a precise event");
}

/// A plan uses the kernel's own samples only for the SIMD register layout. No guest kernel accepts
/// that layout, so this test sets `pass_through` itself.
#[test]
fn the_kernels_own_samples_can_stand_in_for_the_ring() {
    let _pmu = rig::pmu("intel");
    let request = Request {
        branches: Some(BranchRequest {
            depth: Some(2),
            ..BranchRequest::default()
        }),
        regs: Some("r12".parse().unwrap()),
        ..Request::default()
    };
    let mut plan = session::plan(&request, &Target::default()).unwrap();
    plan.pass_through = true;
    let mut player = Player::start();
    let target = Target {
        pids: vec![Pid(player.pid() as i32)],
        ..Target::default()
    };
    let options = Options {
        target,
        ..Options::default()
    };
    let mut session = Session::live(plan, options, None).open().unwrap();
    session.start().unwrap();
    player.play(&Script::of(
        &[[1, 2, 3].map(|from| branch("cond", from, 9)); 5],
    ));
    drop(player);

    let mut events = Vec::new();
    while session
        .pump(|item, _| {
            events.push(item.event.clone());
            Ok::<_, tracer::Error>(())
        })
        .unwrap()
    {}
    let counts = session.finish().unwrap().capture.unwrap().counts;
    let facts = |event| {
        let Event::Sample(sample) = event else {
            return None;
        };
        let (register, value) = sample.regs.as_ref()?.iter(sample.event.arch).next()?;
        let sources: Vec<_> = sample.branches.iter().map(|it| it.from.0).collect();
        Some(format!("{}={value} {sources:?}", register.name))
    };
    assert_eq!(
        events.into_iter().filter_map(facts).collect::<Vec<_>>(),
        vec![format!("r12={R12} [1, 2]"); 5]
    );
    assert_eq!(
        [counts.kernel.seen, counts.kernel.lost, counts.ring_bytes],
        [5, 0, 0]
    );
}
