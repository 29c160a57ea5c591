//! Each view of one scripted run.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use tracer::model::{
    Branch, BranchFlags, Event, EventInfo, Mode, RuntimeAddr, Sample, Source, StackKind,
};

use crate::scene::{self, CALL, REPEAT, SKIP, Scene, path_through};
use crate::support::{fail, hex, installed, succeed};
use crate::{report, report_command, rows, words};

/// Ten runs of `spin`, whose indirect call goes to `other` once in four. The skip is mispredicted,
/// and the direct call takes 50 cycles where all else takes 2.
fn hardware_run(scene: &Scene) -> PathBuf {
    let stack = scene.stack(&path_through(["leaf", "leaf", "other", "leaf"]), |ends| {
        let prediction = if ends == SKIP {
            BranchFlags::MISPREDICTED
        } else {
            BranchFlags::PREDICTED
        };
        prediction | if ends == CALL { 50 } else { 2 } << BranchFlags::CYCLES_SHIFT
    });
    scene.record(
        "run",
        &scene::event(StackKind::Consecutive),
        vec![stack; 10],
    )
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn branches_have_counts_kinds_mispredicts_cycles_and_taken_rates() {
    let scene = Scene::new();
    let recording = hardware_run(&scene);
    let finished = report(&recording, "--json");
    let expected = [
        "spin+18 leaf+0 30 ind_call 0.0 2.0 null",
        "spin+22 spin+6 30 cond 0.0 2.0 1.0",
        "leaf+1 spin+20 30 ret 0.0 2.0 null",
        // A stack's oldest skip ends no block, which leaves one that is taken and two that are not.
        "spin+9 spin+18 20 cond 1.0 2.0 0.3333333333333333",
        "spin+11 leaf+0 20 call 0.0 50.0 null",
        "leaf+1 spin+16 20 ret 0.0 2.0 null",
        "spin+18 other+0 10 ind_call 0.0 2.0 null",
        "other+1 spin+20 10 ret 0.0 2.0 null",
    ];
    assert_eq!(
        rows(
            &finished,
            &[
                "count",
                "kind",
                "mispredict_rate",
                "mean_cycles",
                "taken_rate"
            ]
        ),
        expected
    );
    let first = &finished.json_lines()[0];
    assert_eq!(hex(&first["from"]["vaddr"]), scene.vaddr(("spin", 18)));
    assert_eq!(
        (first["from"].get("addr"), &first["share"]),
        (None, &(30.0 / 170.0).into())
    );
    assert_eq!(
        (
            &finished.summary()["samples"],
            &finished.summary()["branches"]
        ),
        (&10.into(), &170.into())
    );

    let hottest = |sort| {
        rows(
            &report(&recording, &format!("--json --limit 1 --sort {sort}")),
            &[],
        )
    };
    assert_eq!(hottest("Mispredicts"), ["spin+9 spin+18"]);
    assert_eq!(hottest("cycles"), ["spin+11 leaf+0"]);
    let table = words(&report(&recording, "").stdout);
    assert_eq!(
        table[0],
        "Share Count Kind Taken Mispredicted Mean cycles Source Target Binary"
    );
    assert_eq!(
        table[4],
        "11.76% 20 cond 33.3% 100.0% 2.0 spin+0x9 spin+0x12 branchy"
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn blocks_have_the_cycles_of_the_branch_that_ends_them() {
    let recording = |scene: &Scene| report(&hardware_run(scene), "--by block --json");
    let expected = [
        "leaf+0 leaf+1 50 100",
        "spin+20 spin+22 30 60",
        "spin+6 spin+11 20 1000",
        "spin+16 spin+18 20 40",
        "spin+18 spin+18 20 40",
        "spin+6 spin+9 10 20",
        "other+0 other+1 10 20",
    ];
    assert_eq!(
        rows(&recording(&Scene::new()), &["count", "cycles"]),
        expected
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn an_indirect_call_shows_its_spread() {
    let scene = Scene::new();
    let recording = hardware_run(&scene);
    let finished = report(&recording, "--by target --json");
    assert_eq!(rows(&finished, &["count", "kind"]), ["spin+18 40 ind_call"]);
    let targets = finished.json_lines()[0]["targets"]
        .as_array()
        .unwrap()
        .clone();
    let targets = targets
        .iter()
        .map(|it| format!("{} {} {}", it["to"]["sym"], it["count"], it["share"]));
    assert_eq!(
        Vec::from_iter(targets),
        [r#""leaf" 30 0.75"#, r#""other" 10 0.25"#]
    );
    let table = words(&report(&recording, "--by target").stdout);
    assert_eq!(
        table[1..],
        [
            "100.00% 40 ind_call 0.0% 2.0 spin+0x12 75.0% leaf branchy",
            "25.0% other branchy"
        ]
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn functions_have_the_shares_that_perf_gives() {
    if !installed(&["perf"]) {
        return;
    }
    let scene = Scene::new();
    let mut random = fastrand::Rng::with_seed(1);
    let stacks = (0..200).map(|_| {
        let path = path_through([(); 4].map(|()| if random.bool() { "leaf" } else { "other" }));
        scene.stack(&path[random.usize(..path.len())..], |_| 0)
    });
    let recording = scene.record("run", &scene::event(StackKind::Consecutive), stacks);
    let mut perf = Command::new("perf");
    perf.args("report --stdio -q -n --sort symbol_from,symbol_to -i".split(' '))
        .arg(&recording);
    let shown = words(succeed(&mut perf).stdout.replace("[.]", "").trim());
    // perf adds columns for IPC, of which nothing is known here.
    let columns = |line: &String| Vec::from_iter(line.split(' ').take(4)).join(" ");
    let mut expected = Vec::from_iter(shown.iter().map(columns));
    let mut found = words(
        &report(&recording, "--by function")
            .stdout
            .replace("branchy", ""),
    )
    .split_off(1);
    expected.sort();
    found.sort();
    assert_eq!((found.len(), &found), (5, &expected));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn source_lines_come_on_request() {
    let scene = Scene::new();
    let recording = hardware_run(&scene);
    let source = include_str!("../programs/branchy.S");
    let line = 1 + source
        .lines()
        .position(|line| line.contains("call *%rbp"))
        .unwrap();
    assert_eq!(
        report(&recording, "--json --lines").json_lines()[0]["from"]["line"],
        line
    );
    assert!(
        report(&recording, "--lines")
            .stdout
            .contains(&format!("branchy.S:{line} "))
    );
    assert_eq!(
        report(&recording, "--json").json_lines()[0]["from"].get("line"),
        None
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn what_look_ahead_cannot_know_is_not_shown() {
    let scene = Scene::new();
    let event = EventInfo {
        source: Some(Source::Lookahead),
        ..EventInfo::clone(&scene::event(StackKind::Consecutive))
    };
    let recording = scene.record(
        "run",
        &Arc::new(event),
        [scene.stack(&[REPEAT, CALL], |_| 0)],
    );
    let finished = report(&recording, "");
    assert_eq!(
        words(&finished.stdout)[0],
        "Share Count Kind Source Target Binary"
    );
    assert!(
        finished.stderr.contains("2 branches from lookahead"),
        "{}",
        finished.stderr
    );
    let json = report(&recording, "--json").stdout;
    assert!(
        !json.contains("cycles") && !json.contains("mispredict"),
        "{json}"
    );
    assert!(
        fail(&mut report_command(&recording, "--sort cycles")).contains("cannot sort by cycles")
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn filters_choose_the_branches_and_leave_no_blocks() {
    let scene = Scene::new();
    let recording = hardware_run(&scene);
    assert_eq!(
        rows(
            &report(&recording, "--json --mispredicted"),
            &["count", "taken_rate"]
        ),
        ["spin+9 spin+18 20 null"]
    );
    assert_eq!(
        rows(&report(&recording, "--json -j CALL"), &["count"]),
        ["spin+11 leaf+0 20"]
    );
    assert_eq!(
        rows(&report(&recording, "--json --symbol other"), &[]),
        ["spin+18 other+0", "other+1 spin+20"]
    );
    assert!(fail(&mut report_command(&recording, "--by block -j cond")).contains("filtered"));
    assert!(fail(&mut report_command(&recording, "--min-cycles 99")).contains("left none of 10"));
    assert!(fail(&mut report_command(&recording, "-e cycles")).contains("samples of cpu-clock"));
    assert_eq!(
        report(&recording, "--json -e CPU-Clock").summary()["samples"],
        10
    );

    let stack = scene.stack(&[REPEAT, REPEAT], |_| 0);
    let filtered = scene.record("filtered", &scene::event(StackKind::Filtered), [stack]);
    assert!(fail(&mut report_command(&filtered, "--by block")).contains("filtered"));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn without_branches_the_profile_is_flat_and_each_sample_has_its_mode() {
    let scene = Scene::new();
    let event = scene::event(StackKind::Consecutive);
    let mut events = scene.events(&event, []);
    let leaf = scene.at(("leaf", 1));
    for (ip, mode, period) in [
        (leaf, Mode::User, 10),
        (scene.at(("leaf", 0)), Mode::User, 10),
        (scene.at(("spin", 6)), Mode::User, 70),
        (leaf, Mode::GuestUser, 4),
        (leaf, Mode::Hypervisor, 3),
        (leaf, Mode::Kernel, 2),
        (RuntimeAddr(0x10), Mode::User, 1),
    ] {
        let sample = scene::sample(&event, 5, ip, Vec::new());
        events.push(Event::Sample(Sample {
            mode: Some(mode),
            period: Some(period),
            ..sample
        }));
    }
    scene::write(&scene.path("flat"), scene::attr(), &event, &events);
    let finished = report(&scene.path("flat"), "");
    assert!(
        finished.stderr.contains("flat profile"),
        "{}",
        finished.stderr
    );
    let expected = [
        "Share Samples Mode Symbol Binary",
        "70.00% 1 user spin branchy",
        "20.00% 2 user leaf branchy",
        &format!("4.00% 1 guest_user {:#x} [guest]", leaf.0),
        &format!("3.00% 1 hypervisor {:#x} [hypervisor]", leaf.0),
        &format!("2.00% 1 kernel {:#x} [unknown]", leaf.0),
        "1.00% 1 user 0x10 [unknown]",
    ];
    assert_eq!(words(&finished.stdout), expected);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_reader_that_leaves_early_is_no_failure() {
    let scene = Scene::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let finished =
        succeed(report_command(&hardware_run(&scene), "--json").stdout(Stdio::from(writer)));
    assert_eq!(finished.stderr, "");
}

#[test]
fn a_flat_profile_of_several_events_ranks_and_limits_each_by_itself() {
    use crate::craft::{IDENTIFIER, IP_TID_TIME, RawAttr, TASK, pipe, sample};
    let attr = |config| RawAttr::new(128, IP_TID_TIME | IDENTIFIER).word(8, config);
    let samples = [(1, 0xa), (2, 0xb), (1, 0xc), (1, 0xc), (1, 0xd)];
    let samples = samples.map(|(id, ip)| sample(&[id, ip, TASK, 1]));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        pipe(&attr(0), &[attr(1).record(2), samples.concat()]),
    )
    .unwrap();
    let expected = [
        "50.00% 2 cycles user 0xc [unknown]",
        "25.00% 1 cycles user 0xa [unknown]",
        "100.00% 1 instructions user 0xb [unknown]",
    ];
    assert_eq!(
        words(&report(file.path(), "--limit 2").stdout)[1..],
        expected
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_long_table_has_the_columns_that_only_its_last_row_needs() {
    let scene = Scene::new();
    let unmapped = |n| Branch {
        from: RuntimeAddr(n),
        ..Branch::default()
    };
    let mut stacks = vec![Vec::from_iter((1..2500).map(unmapped)); 2];
    let flags = BranchFlags::IN_TRANSACTION | 7 << BranchFlags::CYCLES_SHIFT;
    stacks.push(scene.stack(&[REPEAT, SKIP], |ends| if ends == SKIP { flags } else { 0 }));
    let recording = scene.record("run", &scene::event(StackKind::Consecutive), stacks);
    let table = report(&recording, "").stdout;
    let lines = Vec::from_iter(table.lines());
    assert_eq!(lines.len(), 1 + 2499 + 2);
    assert_eq!(
        [lines[0], lines[2499], lines[2500]],
        [
            "Share  Count  Kind   Taken  Mean cycles  In tx  Source    Target     Binary",
            "0.04%      2                                    0x9c3     0x0        [unknown]",
            "0.02%      1  cond  100.0%          7.0      1  spin+0x9  spin+0x12  branchy",
        ]
    );
}
