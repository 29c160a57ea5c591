//! `llvm-profgen` on exported calling contexts, of programs whose every context is known.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::scene::Scene;
use crate::support::{self, fail, installed, privileged, succeed};
use crate::{command, record, run};

const CLANG: &str =
    "clang-19 -O2 -gline-tables-only -fdebug-info-for-profiling -fno-omit-frame-pointer";

/// Records the program, and returns the count of each context, such as `main from_a shared`.
fn contexts(here: &Path, flags: &str, source: &str, call_graph: &str) -> BTreeMap<String, u64> {
    support::compile(&format!("{CLANG} {flags}"), source, here.join("app"));
    let record = "tracer run --source lookahead --depth 64 -F 1000 -n 600 -o app.data";
    run(
        here,
        &format!("{record} --call-graph {call_graph} -- ./app"),
    );
    run(
        here,
        "tracer export app.data --format llvm-context --binary app -o script",
    );
    let profgen = "llvm-profgen-19 --binary app --perfscript script --output prof --format=text \
        --csspgo-preinliner=0 --gen-cs-nested-profile=0 --csprof-merge-cold-context=0";
    let said = succeed(&mut command(here, profgen)).stderr;
    assert!(!said.contains("mmap"), "{said}");
    let mut counts = BTreeMap::new();
    for line in fs::read_to_string(here.join("prof")).unwrap().lines() {
        if let Some((context, rest)) = line.strip_prefix('[').and_then(|it| it.split_once("]:")) {
            let frames = context.split(" @ ").map(|it| it.split(':').next().unwrap());
            let total: u64 = rest.split(':').next().unwrap().parse().unwrap();
            *counts.entry(Vec::from_iter(frames).join(" ")).or_default() += total;
        }
    }
    counts.retain(|_, total| *total > 0);
    counts
}

#[test]
fn every_context_that_can_occur_is_found_and_no_other() {
    if !privileged() || !installed(&["clang-19", "llvm-profgen-19", "ld.lld"]) {
        return;
    }
    for (flags, call_graph) in [
        ("-fpseudo-probe-for-profiling", "fp"),
        ("-no-pie -momit-leaf-frame-pointer", "fp"),
        ("-fuse-ld=lld -fomit-frame-pointer", "dwarf"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let found = contexts(folder.path(), flags, "contexts.c", call_graph);
        let expected = [
            "main",
            "main from_a",
            "main from_a shared",
            "main from_a shared only_a",
            "main from_b",
            "main from_b shared",
            "main from_b shared only_b",
        ];
        assert_eq!(Vec::from_iter(found.keys()), expected, "{flags}: {found:?}");
        let ratio = found[expected[3]] as f64 / found[expected[6]] as f64;
        assert!((0.8..1.25).contains(&ratio), "{flags}: {found:?}");
    }
}

#[test]
fn longjmp_and_tail_calls_give_no_false_caller() {
    if !privileged() || !installed(&["clang-19", "llvm-profgen-19"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let found = contexts(folder.path(), "", "escapes.c", "dwarf");
    // As on the real stack, the callee of a tail call takes its caller's place.
    let possible = [
        "main outer inner",
        "main after_jump",
        "main relay",
        "main tail",
    ];
    for context in found.keys() {
        let is_possible = possible.iter().any(|it| it.contains(context));
        assert!(is_possible, "{context}: {found:?}");
    }
    assert!(found.contains_key("main after_jump"), "{found:?}");
    assert!(found.contains_key("main tail"), "{found:?}");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_recording_without_call_stacks_is_refused() {
    if !installed(&["gcc"]) {
        return;
    }
    let scene = Scene::new();
    record(&scene, "app.data", 10);
    let export = "tracer export app.data --format llvm-context -o out";
    let said = fail(&mut command(scene.folder.path(), export));
    assert!(said.contains("--lbr -g"), "{said}");
}
