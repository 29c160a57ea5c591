//! `-g` in leaves, prologues and epilogues.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;
use tracer::abi::attr::{Attr, SampleType};
use tracer::capture::RingDecoder;
use tracer::model::*;
use tracer::refine::Refiner;
use tracer_common::record::Header;

use crate::go::GO_BUILD;
use crate::lab::{Lab, assert_says};
use crate::stage::set;
use crate::world::{PID, observing, whole_file};

const STACKS: [&str; 4] = [
    "leaf middle outer main",
    "middle outer main",
    "outer main",
    "roomy middle outer main",
];

/// The stacks below `main`, as far as that function.
fn below<'a>(
    main: &str,
    stacks: impl Iterator<Item = Vec<&'a str>>,
    tops: &[&str],
) -> BTreeSet<String> {
    let wanted = stacks.filter(|it| it.first().is_some_and(|top| tops.contains(top)));
    wanted
        .map(|it| {
            it.split_inclusive(|name| *name == main)
                .next()
                .unwrap()
                .join(" ")
        })
        .collect()
}

fn frames<'a>(sample: &'a Value, key: &str) -> Vec<&'a str> {
    let frames = sample["call_stack"].as_array().into_iter().flatten();
    frames.map(|it| it[key].as_str().unwrap_or("?")).collect()
}

#[test]
fn every_sample_has_the_callers_that_dwarf_unwinding_finds() {
    let Some(lab) = Lab::live(&["gcc", "clang-19", "perf"]) else {
        return;
    };
    let builds = [
        "gcc -O0",
        "gcc -O2 -momit-leaf-frame-pointer -mno-red-zone",
        "clang-19 -O2 -mno-red-zone",
    ];
    for compiler in builds {
        lab.run(&format!(
            "{compiler} -fno-omit-frame-pointer $SRC/short_frames.c -o app"
        ));
        let [walked, unwound] = ["-g", "--call-graph dwarf,1024"].map(|flag| {
            lab.run(&format!("tracer run {flag} -e cpu-clock:u -F 2000 -N -o a.data -- ./app; tracer script a.data --json"))
        });
        assert!(
            !walked.stderr.contains("frame pointers"),
            "{}",
            walked.stderr
        );
        let (walked, unwound) = (walked.json_lines(), unwound.json_lines());
        assert!(walked.iter().all(|it| it.get("user_regs").is_none()));
        let stacks = below(
            "main",
            walked.iter().map(|it| frames(it, "sym")),
            &["leaf", "roomy", "middle", "outer"],
        );
        assert!(
            stacks.len() > 2 && stacks.is_subset(&set(STACKS)),
            "{compiler}: {stacks:?}"
        );

        let own = |sample| {
            let count = frames(sample, "sym").iter().position(|it| *it == "main")?;
            let addresses = frames(sample, "vaddr");
            STACKS
                .iter()
                .any(|it| it.starts_with(frames(sample, "sym")[0]))
                .then(|| (addresses[0], addresses[..=count].to_vec()))
        };
        let expected = BTreeMap::from_iter(unwound.iter().filter_map(own));
        let pairs = walked
            .iter()
            .filter_map(own)
            .filter_map(|(ip, stack)| Some((stack, expected.get(ip)?)));
        assert!(
            pairs
                .inspect(|(stack, expected)| assert_eq!(stack, *expected))
                .count()
                > 50
        );
    }
}

#[test]
fn a_stripped_go_program_has_its_callers() {
    let Some(lab) = Lab::live(&["go"]) else {
        return;
    };
    lab.run(&format!(
        "GO=go; {GO_BUILD} -ldflags='-s -w' -o app $SRC/inlining.go"
    ));
    for flag in ["-g", "--call-graph dwarf,1024"] {
        let samples = lab
            .run(&format!(
                "tracer run {flag} -e cpu-clock:u -F 2000 --json -- ./app"
            ))
            .json_lines();
        let stacks = below(
            "main.main",
            samples.iter().map(|it| frames(it, "sym")),
            &["main.leaf", "main.outer"],
        );
        assert_eq!(
            stacks,
            set(["main.leaf main.outer main.main", "main.outer main.main"]),
            "{flag}"
        );
    }
}

#[test]
fn code_without_frame_pointers_gets_a_hint() {
    let Some(lab) = Lab::live(&["gcc", "perf"]) else {
        return;
    };
    lab.run("gcc -O2 -fomit-frame-pointer $SRC/short_frames.c -o app");
    for script in [
        "tracer run -g -F 1000 -N -o a.data -- ./app",
        "perf record -q -N --no-bpf-event -g -e cpu-clock:u -o perf.data ./app; tracer export perf.data --format folded -o -",
    ] {
        assert_says(&lab.run(script).stderr, "--call-graph dwarf");
    }
}

/// The emulated program samples itself, and each sample becomes the record that eBPF would send.
#[test]
fn arm64_samples_from_an_emulator() {
    let Some(lab) = Lab::with(&["aarch64-linux-gnu-gcc", "qemu-aarch64"]) else {
        return;
    };
    for flags in ["-O0", "-O2", "-O2 -mbranch-protection=pac-ret"] {
        lab.run(&format!(
            "aarch64-linux-gnu-gcc {flags} -static -DSELF_SAMPLING $SRC/short_frames.c -o app
             qemu-aarch64 -singlestep app > samples"
        ));
        let mapping = Mapping {
            range: RuntimeAddr(0x40_0000)..RuntimeAddr(0x80_0000),
            ..whole_file(&lab.path("app"))
        };
        let mut refiner = Refiner::new(
            observing(Default::default(), [mapping]),
            Selection::default(),
        );
        let event = EventInfo {
            arch: Arch::Arm64,
            ..EventInfo::clone(&crate::world::sample(PID, &[]).event)
        };
        let decoder = RingDecoder::new(
            Attr {
                sample_type: SampleType::CALLCHAIN,
                ..Attr::default()
            },
            Arc::new(event),
        );
        let mut stacks = Vec::new();
        for written in std::fs::read(lab.path("samples"))
            .unwrap()
            .chunks_exact(34 * 8 + 17 * 8 + 512)
        {
            let (registers, rest) = written.split_at(34 * 8);
            let (calls, stack) = rest.split_at(17 * 8);
            let mut header = Header::default();
            (header.pid, header.tid) = (PID.0 as u32, PID.0 as u32);
            (header.flags, header.calls) = (Header::USER_MODE | Header::USER_REGS, calls[0]);
            let record = [
                bytemuck::bytes_of(&header),
                registers,
                &calls[8..][..8 * usize::from(calls[0])],
                stack,
            ];
            let mut event = Event::Sample(decoder.decode(&record.concat()).unwrap());
            refiner.refine(&mut event);
            let (Event::Sample(sample), symbolizer) = (&event, refiner.symbolizer()) else {
                unreachable!()
            };
            let name = |place: tracer::process::Place| {
                Some(
                    symbolizer
                        .binary(place.binary)
                        .symbol(place.offset)
                        .ok()?
                        .name
                        .clone(),
                )
            };
            stacks.push(Vec::from_iter(
                symbolizer
                    .space(sample)
                    .call_stack(sample)
                    .map(|(_, place)| place.ok().and_then(name).unwrap_or_default()),
            ));
        }
        let stacks = stacks
            .iter()
            .map(|it| it.iter().map(String::as_str).collect());
        assert_eq!(
            below("main", stacks, &["leaf", "roomy", "middle", "outer"]),
            set(STACKS),
            "{flags}"
        );
    }
}
