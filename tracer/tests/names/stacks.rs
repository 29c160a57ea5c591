//! Frame pointers in leaves, prologues and epilogues.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::go::GO_BUILD;
use crate::lab::{Lab, assert_says};
use crate::short_frames::{STACKS, below};
use crate::stage::set;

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
        let [walked, unwound] = ["--call-graph fp", "-g"].map(|flag| {
            lab.run(&format!("tracer run {flag} -e cpu-clock:u -F 2000 -N -o a.data -- ./app; tracer script a.data --json"))
        });
        assert!(!walked.stderr.contains("end early"), "{}", walked.stderr);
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
    for flag in ["-g", "--call-graph fp"] {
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
fn perfs_stacks_of_code_without_frame_pointers_are_marked_and_get_advice() {
    let Some(lab) = Lab::live(&["gcc", "perf"]) else {
        return;
    };
    lab.run("gcc -O2 -fomit-frame-pointer $SRC/short_frames.c -o app");
    let export = lab.run(
        "perf record -q -N --no-bpf-event -g -e cpu-clock:u -o perf.data ./app
        tracer export perf.data --format folded -o -",
    );
    assert_says(&export.stdout, "app;[cut];");
    assert_says(&export.stderr, "record with tracer's -g");
}
