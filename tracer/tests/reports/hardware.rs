//! What only branch hardware produces: speculation, transactions, counters, fusion and gaps.

use std::sync::Arc;

use serde_json::json;
use tracer::model::*;

use crate::scene::{self, CALL, REPEAT, RETURN, SKIP, Scene};
use crate::support::fail;
use crate::{report, report_command, rows, words};

const WRONG_PATH: u64 = 1 << BranchFlags::SPEC_SHIFT;
const NOT_SPECULATIVE: u64 = 2 << BranchFlags::SPEC_SHIFT;
const RIGHT_PATH: u64 = 3 << BranchFlags::SPEC_SHIFT;

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn wrong_path_entries_are_never_counted_as_executed() {
    let scene = Scene::new();
    let entries = [
        (SKIP, RIGHT_PATH),
        (CALL, WRONG_PATH),
        (SKIP, WRONG_PATH),
        (REPEAT, NOT_SPECULATIVE),
    ];
    let stack = entries
        .map(|(ends, flags)| scene.branch(ends, flags))
        .to_vec();
    let recording = scene.record("run", &scene::event(StackKind::Consecutive), [stack]);
    let finished = report(&recording, "--json");
    let expected = [
        "spin+9 spin+18 1 {spec_correct_path:1,spec_wrong_path:1}",
        "spin+22 spin+6 1 {non_spec_correct_path:1}",
    ];
    assert_eq!(rows(&finished, &["count", "spec"]), expected);
    assert_eq!(
        (
            &finished.summary()["branches"],
            &finished.summary()["wrong_path"]
        ),
        (&json!(2), &json!(2))
    );
    assert_eq!(
        rows(&report(&recording, "--json --by block"), &["count"]),
        ["spin+6 spin+9 1"]
    );
    assert!(report(&recording, "").stdout.contains("Wrong path"));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn transactions_and_aborts_are_counted() {
    let scene = Scene::new();
    let flags = [
        0,
        BranchFlags::IN_TRANSACTION,
        BranchFlags::IN_TRANSACTION | BranchFlags::ABORT,
    ];
    let stacks = flags.map(|flags| vec![scene.branch(REPEAT, flags)]);
    let recording = scene.record("run", &scene::event(StackKind::Consecutive), stacks);
    assert_eq!(
        rows(&report(&recording, "--json"), &["count", "in_tx", "aborts"]),
        ["spin+22 spin+6 3 2 1"]
    );
    assert!(words(&report(&recording, "").stdout)[0].contains("In tx Aborts"));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn call_stack_mode_gives_no_branches() {
    let scene = Scene::new();
    let stack = scene.stack(&[CALL, CALL], |_| 0);
    let finished = report(
        &scene.record("run", &scene::event(StackKind::CallStack), [stack]),
        "--json",
    );
    assert_eq!(rows(&finished, &["count"]), ["spin+0 1"]);
    assert_eq!(finished.summary()["branches"], 0);
    assert!(
        finished
            .stderr
            .contains("call stacks, not executed branches"),
        "{}",
        finished.stderr
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn counters_go_to_the_block_that_their_branch_ends() {
    let scene = Scene::new();
    let counters = Some(BranchCounters {
        events: vec!["misses".into(), "loads".into()],
        width: 2,
    });
    let event = Arc::new(EventInfo {
        counters,
        ..EventInfo::clone(&scene::event(StackKind::Consecutive))
    });
    let mut events = scene.events(&event, vec![scene.stack(&[REPEAT, CALL, RETURN], |_| 0); 2]);
    for (event, words) in events[2..]
        .iter_mut()
        .zip([[0b0001, 0b1100, 0b1111], [0b0010, 0b0100, 0b1111]])
    {
        let Event::Sample(sample) = event else {
            unreachable!()
        };
        sample.branch_counters = words.to_vec();
    }
    scene::write(&scene.path("run"), scene::attr(), &event, &events);
    let expected = [
        "spin+6 spin+11 {loads:{mean:2.0,saturated:1,total:4},misses:{mean:0.0,saturated:0,total:0}}",
        "leaf+0 leaf+1 {loads:{mean:0.0,saturated:0,total:0},misses:{mean:1.5,saturated:0,total:3}}",
    ];
    assert_eq!(
        rows(
            &report(&scene.path("run"), "--by block --json"),
            &["counters"]
        ),
        expected
    );
    let table = words(&report(&scene.path("run"), "--by block").stdout);
    assert_eq!(
        table[..2],
        [
            "Share Count misses loads Start End Binary",
            "50.00% 2 0.00 2.00+ spin+0x6 spin+0xb branchy"
        ]
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_fused_source_moves_to_its_branch_and_takes_the_block_along() {
    let scene = Scene::new();
    let fused = [("spin", 6), ("spin", 18)];
    let stacks = [fused, SKIP].map(|skip| scene.stack(&[REPEAT, skip], |_| RIGHT_PATH));
    let recording = scene.record("run", &scene::event(StackKind::Consecutive), stacks);
    assert_eq!(
        rows(&report(&recording, "--json"), &["count", "kind"]),
        ["spin+9 spin+18 2 cond", "spin+22 spin+6 2 cond"]
    );
    assert_eq!(
        rows(&report(&recording, "--json --by block"), &["count"]),
        ["spin+6 spin+9 2"]
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn impossible_ranges_are_summed_up_by_reason() {
    let scene = Scene::new();
    let event = scene::event(StackKind::Consecutive);
    let bare = |from, to| Branch {
        from: RuntimeAddr(from),
        to: RuntimeAddr(to),
        ..Branch::default()
    };
    let (repeat, library) = (scene.branch(REPEAT, 0), 0x7000_0000);
    let impossible = [
        scene.stack(&[SKIP, SKIP, SKIP], |_| 0),
        scene.stack(&[CALL, [("other", 1), ("spin", 20)]], |_| 0),
        scene.stack(&[REPEAT, REPEAT], |_| 0),
        vec![bare(0x10, 0x20), repeat],
        vec![bare(library, library), repeat],
        vec![bare(library + (2 << 20), library), bare(library, library)],
    ];
    let mut events = scene.events(&event, impossible);
    let range = RuntimeAddr(library)..RuntimeAddr(library + (4 << 20));
    events.insert(
        0,
        Event::Mapping(Mapping {
            range,
            path: "/absent.so".into(),
            build_id: None,
            ..scene.mapping()
        }),
    );
    scene::write(&scene.path("run"), scene::attr(), &event, &events);

    let finished = report(&scene.path("run"), "--json");
    let expected = json!({
        "backwards": 2, "spans_functions": 1, "passes_jump": 1, "unmapped": 1, "spans_binaries": 1, "too_long": 1
    });
    assert_eq!(finished.summary()["impossible_ranges"], expected);
    assert_eq!(
        finished
            .stderr
            .matches("impossible ranges were dropped (7 in all)")
            .count(),
        1
    );
    assert!(
        fail(&mut report_command(&scene.path("run"), "--by block")).contains("there are no blocks")
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_repeated_newest_entry_is_dropped_only_if_it_cannot_have_run_twice() {
    let scene = Scene::new();
    let count = |source, path: &[[scene::Spot; 2]]| {
        let mut event = scene::event(StackKind::Consecutive);
        Arc::make_mut(&mut event).source = Some(source);
        let recording = scene.record("run", &event, [scene.stack(path, |_| 0)]);
        let summary = report(&recording, "--json").summary();
        let counted = summary["branches"].as_u64().unwrap();
        let repeated = summary["repeated"].as_u64().unwrap_or(0);
        assert_eq!(counted + repeated, path.len() as u64);
        let mut export = crate::support::tracer();
        export
            .args(["export", "--json", "--format", "bolt", "-o", "-"])
            .arg(recording);
        assert_eq!(
            crate::support::succeed(&mut export).summary()["branches"],
            counted
        );
        counted
    };
    // The ranges between these pairs run backwards, and from one function into another.
    assert_eq!(count(Source::Hardware, &[REPEAT, SKIP, SKIP]), 2);
    assert_eq!(count(Source::Hardware, &[CALL, RETURN, RETURN]), 2);
    // A loop can repeat a branch, and only the newest entry is ever recorded twice.
    assert_eq!(count(Source::Hardware, &[REPEAT, REPEAT]), 2);
    assert_eq!(count(Source::Hardware, &[SKIP, SKIP, REPEAT]), 3);
    assert_eq!(count(Source::Lookahead, &[REPEAT, SKIP, SKIP]), 3);
}
