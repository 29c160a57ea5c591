//! Samples as text and JSON.

use std::sync::Arc;

use serde_json::json;
use tracer::analysis::Location;
use tracer::binary::Search;
use tracer::model::*;
use tracer::process::Symbolizer;
use tracer::render::samples::{Printer, Style};

use crate::support::{self, compile};
use crate::world::*;

fn printed(sample: &Sample, symbolizer: &Symbolizer, style: Style) -> String {
    let mut out = Vec::new();
    let mut printer = Printer::new(&mut out, style);
    printer.print(sample, symbolizer).unwrap();
    printer.flush().unwrap();
    String::from_utf8(out).unwrap()
}

const JSON: Style = Style {
    json: true,
    colour: false,
    lines: false,
};

#[test]
fn all_that_is_known_is_shown() {
    let folder = tempfile::tempdir().unwrap();
    let program = compile("gcc -O1 -no-pie", "whereami.c", folder.path().join("app"));
    let [first, main] = ["first", "main"].map(|name| address_of(&program, name));
    let mut symbolizer = observing(Search::default(), [whole_file(&program)]);
    let task = Task::leader(PID);
    symbolizer.observe(&Event::Name(TaskName {
        time: Timestamp(1),
        task,
        name: "app".into(),
        by_exec: false,
    }));
    let flags = |kind, bits| BranchFlags(bits).with_kind(kind).0;
    let mut sample = Sample {
        time: Some(Timestamp(81_000_000_090)),
        cpu: Some(1),
        ip: Some(first),
        branch_counters: vec![1, 3],
        call_chain: vec![first, main],
        regs: Some(Registers {
            abi: 2,
            mask: 1 | 3 << 32,
            values: vec![1, 2, 3],
            ..Registers::default()
        }),
        ..sample(
            PID,
            &[
                (
                    RuntimeAddr(main.0 + 18),
                    first,
                    flags(BranchKind::Call, 2 | 3 << 4),
                ),
                (
                    RuntimeAddr(0x1234),
                    main,
                    flags(BranchKind::IndJump, 1 | 4 | 8 | 120 << 4 | 1 << 24),
                ),
            ],
        )
    };
    Arc::make_mut(&mut sample.event).counters = Some(BranchCounters {
        events: vec!["loads".into()],
        width: 2,
    });

    let size = main.0 - first.0;
    assert_eq!(printed(&sample, &symbolizer, Style::default()), format!("\
app 4242/4242 [001] 81.000000090 cycles user  first (app)
  call      main+0x12 (app)  -> first (app)       predicted        3 cycles  loads=1
  ind_jump  0x1234           -> main (app)        mispredicted   120 cycles  spec_wrong_path  in_tx  abort  loads=3+
  #0        first (app)
  #1        first+{size:#x} (app)
  regs      ax    0x1
            xmm0  0x00000000000000030000000000000002

"));

    let at = |name, off: u64| {
        let addr = address_of(&program, name).0 + off;
        let [addr, file_offset, vaddr] =
            [addr, addr - BASE, vaddr_of(&program, name) + off].map(|n| format!("{n:#x}"));
        json!({"addr": addr, "dso": program, "file_offset": file_offset, "vaddr": vaddr, "sym": name, "off": off})
    };
    assert_eq!(
        support::json(&printed(&sample, &symbolizer, JSON)),
        json!({
            "time_ns": 81_000_000_090u64, "pid": 4242, "tid": 4242, "cpu": 1, "comm": "app", "event": "cycles",
            "mode": "user", "source": "hardware", "ip": at("first", 0),
            "branches": [
                {"from": at("main", 18), "to": at("first", 0), "kind": "call", "mispredicted": false, "cycles": 3,
                 "counters": {"loads": 1}},
                {"from": {"addr": "0x1234"}, "to": at("main", 0), "kind": "ind_jump", "mispredicted": true, "cycles": 120,
                 "spec": "spec_wrong_path", "in_tx": true, "abort": true, "counters": {"loads": 3}, "saturated": ["loads"]},
            ],
            "call_stack": [at("first", 0), at("first", size)],
            "regs": {"ax": "0x1", "xmm0": "0x00000000000000030000000000000002"},
        })
    );
}

#[test]
fn what_is_not_known_is_left_out() {
    let bare = Sample::new(sample(PID, &[]).event);
    let line = printed(&bare, &observing(Search::default(), []), JSON);
    assert_eq!(
        line,
        "{\"event\":\"cycles\",\"source\":\"hardware\",\"branches\":[]}\n"
    );
}

#[test]
fn escape_sequences_in_names_stay_text() {
    let evil = "a\x1b[2J\u{9b}\u{202e}b";
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("perf-4242.map"),
        format!("1000 10 {evil}\n"),
    )
    .unwrap();
    let generated = Mapping {
        range: RuntimeAddr(0x1000)..RuntimeAddr(0x2000),
        ..named("//anon")
    };
    let mut symbolizer = observing(
        Search {
            symfs: Some(folder.path().into()),
            ..Search::default()
        },
        [named(evil), generated],
    );
    let task = Task::leader(PID);
    symbolizer.observe(&Event::Name(TaskName {
        time: Timestamp(1),
        task,
        name: evil.into(),
        by_exec: false,
    }));
    let mut sample = sample(PID, &[(RuntimeAddr(BASE), RuntimeAddr(0x1000), 0)]);
    Arc::make_mut(&mut sample.event).name = evil.into();
    for style in [Style::default(), JSON] {
        let text = printed(&sample, &symbolizer, style);
        assert!(
            text.is_ascii() && !text.contains('\x1b') && text.matches("[2J").count() == 4,
            "{text}"
        );
    }
    assert_eq!(
        support::json(&printed(&sample, &symbolizer, JSON))["branches"][0]["to"]["sym"],
        evil
    );
}

/// The printer keeps one form for a whole stretch of code. [`Location`] describes each place afresh.
#[test]
fn every_place_of_a_program_prints_as_it_is_described_alone() {
    let folder = tempfile::tempdir().unwrap();
    let program = compile(
        "gcc -O1 -g -fuse-ld=lld",
        "whereami.c",
        folder.path().join("app"),
    );
    let symbolizer = observing(Search::default(), [whole_file(&program)]);
    let mut places = Vec::from_iter((0..0x1000).map(|offset| RuntimeAddr(BASE + offset)));
    fastrand::Rng::with_seed(3).shuffle(&mut places);
    let sample = sample(PID, &Vec::from_iter(places.iter().map(|&at| (at, at, 0))));
    for lines in [false, true] {
        let text = printed(
            &sample,
            &symbolizer,
            Style {
                lines,
                ..Style::default()
            },
        );
        let json = support::json(&printed(&sample, &symbolizer, Style { lines, ..JSON }));
        let branches = json["branches"].as_array().unwrap();
        assert_eq!(
            [branches.len(), text.lines().count() - 2],
            [places.len(); 2]
        );
        for ((&addr, branch), line) in places.iter().zip(branches).zip(text.lines().skip(1)) {
            let place = symbolizer.space(&sample).locate(addr).unwrap();
            let alone = Location::of(&symbolizer, place, lines);
            let mut expected = serde_json::to_value(&alone).unwrap();
            expected["addr"] = format!("{:#x}", addr.0).into();
            assert_eq!(branch["to"], expected);
            assert_eq!(line.split_whitespace().next().unwrap(), alone.to_string());
        }
    }
}

#[test]
fn the_longest_line_of_every_kind_fits() {
    let far = RuntimeAddr(u64::MAX);
    let branches = (0..256).map(|n| (far, far, 0xf_fffe | 2 << 24 | (n & 15) << 20 | n >> 4 << 26));
    let symbolizer = observing(Search::default(), []);
    for branch in branches {
        let sample = sample(PID, &[branch]);
        let text = printed(
            &sample,
            &symbolizer,
            Style {
                colour: true,
                ..Style::default()
            },
        );
        let text = anstream::adapter::strip_str(&text).to_string();
        let kind = sample.branches[0].flags.kind().map(BranchKind::name);
        assert!(
            text.contains(&format!("  {}", kind.unwrap_or(""))),
            "{text}"
        );
        assert!(
            text.ends_with(" 65535 cycles  non_spec_correct_path  in_tx  abort\n\n"),
            "{text}"
        );
    }
}
