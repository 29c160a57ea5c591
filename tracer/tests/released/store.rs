//! `store` has version 1 of the format. Two agents made it with `-N --depth 8 -n 12` on
//! `programs/skewed.c`, the first with `-g`. The `.jsonl` files are its reports of that time.
//!
//! `merged-store` is from commit a7506d5. It has three windows of 12 samples and their binary, and
//! that commit's SQL merged the first two. The `.jsonl` files beside it are that commit's reports.

use std::path::Path;

use crate::recording::keeps;
use crate::support::{Finished, json, succeed, tracer};

fn read(words: &str) -> Finished {
    let store = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/store");
    succeed(tracer().args(words.split(' ')).arg(store))
}

#[test]
fn reports_give_every_value_that_they_gave_then() {
    for (view, released) in [
        ("branch", include_str!("store-branch.jsonl")),
        ("block", include_str!("store-block.jsonl")),
        ("sample", include_str!("store-sample.jsonl")),
    ] {
        let now = read(&format!("report --json --by {view}")).json_lines();
        assert_eq!(now.len(), released.lines().count(), "{view}");
        for (now, released) in now.iter().zip(released.lines().map(json)) {
            assert!(keeps(now, &released), "now: {now}\nreleased: {released}");
        }
    }
}

#[test]
fn its_labels_times_and_call_stacks_are_read() {
    let selection = "--where version=1,host=example-1 --comm skewed --since 2026-12-29";
    let summary = read(&format!("report --json {selection}")).summary();
    assert_eq!([&summary["samples"], &summary["branches"]], [12, 96]);
    let stacks = read(&format!("export --format folded -o - {selection}")).stdout;
    assert!(
        stacks.lines().all(|it| it.matches(';').count() > 1),
        "{stacks}"
    );
}

#[test]
fn a_store_with_a_binary_and_a_merge_gives_every_value_and_name() {
    for (folder, released) in [
        ("merged-store", include_str!("merged-store.jsonl")),
        (
            "merged-store/merged",
            include_str!("merged-store-merged.jsonl"),
        ),
    ] {
        let store = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released");
        let report = succeed(tracer().args(["report", "--json"]).arg(store.join(folder)));
        let now = report.json_lines();
        assert_eq!(now.len(), released.lines().count(), "{folder}");
        for (now, released) in now.iter().zip(released.lines().map(json)) {
            assert!(keeps(now, &released), "now: {now}\nreleased: {released}");
        }
    }
}
