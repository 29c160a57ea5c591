//! `report --by load`, and the estimates that rest on the times of loads.

use std::process::Command;

use serde_json::Value;

use crate::support::{self, fail, succeed};
use crate::{answer, can_record, record, tracer};

/// The sum of a figure over the rows that are in a function.
fn sum(rows: &[Value], end: &str, function: &str, key: &str) -> f64 {
    let own = rows.iter().filter(|row| row[end]["sym"] == function);
    own.map(|row| row[key].as_f64().unwrap()).sum()
}

#[test]
fn a_chase_is_blamed_in_every_view_and_a_scan_is_not() {
    if !can_record() || !support::installed(&["perf"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let program = support::compile("gcc -O2 -g", "misses.c", folder.path().join("misses"));
    let recording = record("run", "--mem", 1500, &program, "");
    let rows = answer("report --by load --json", &[&recording]).json_lines();
    let worst = &rows[0];
    let facts = [&worst["ip"]["sym"], &worst["pattern"], &worst["type"]];
    assert_eq!(facts, ["walk", "chase", "struct node"], "{worst}");
    assert!(
        worst["ip"]["line"].is_u64() && worst["miss_rate"].as_f64() > Some(0.5),
        "{worst}"
    );
    assert!(sum(&rows, "ip", "scan", "share") < worst["share"].as_f64().unwrap() / 10.0);
    let scanned = rows.iter().find(|row| row["ip"]["sym"] == "scan").unwrap();
    assert_eq!(scanned["pattern"], "stride");
    assert!(rows.iter().all(|row| row["loads"].as_u64() >= Some(20)));

    let listing = answer("annotate --json -s walk", &[&recording]).json_lines();
    let load = listing
        .iter()
        .find(|it| it["vaddr"] == worst["ip"]["vaddr"])
        .unwrap();
    assert_eq!(load["load"]["latency_ns"], worst["latency_ns"]);
    for view in ["annotate -s walk", "report --html -"] {
        assert!(
            answer(view, &[&recording]).stdout.contains("% miss, chase"),
            "{view}"
        );
    }
    let mut perf = Command::new("perf");
    let perf = succeed(perf.args(["script", "-F", "tid", "-i"]).arg(&recording));
    assert_eq!(perf.stdout.lines().count(), 1500);
}

#[test]
fn slow_code_and_fixed_loops_do_not_outrank_the_branch_that_is_missed_most() {
    if !can_record() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let program = support::compile("gcc -O2", "misses.c", folder.path().join("misses"));
    let recording = record("run", "", 2000, &program, "");
    let rows = answer("report --by unpredictable --json", &[&recording]).json_lines();
    let [scan, walk, fixed] = ["scan", "walk", "fixed"].map(|it| sum(&rows, "from", it, "share"));
    assert!(scan > 2.0 * walk && scan > 10.0 * fixed, "{rows:#?}");
    for (view, end) in [("branch", "from"), ("block", "start")] {
        let rows = answer(&format!("report --json --by {view}"), &[&recording]).json_lines();
        let ratio = |key| sum(&rows, end, "scan", key) / sum(&rows, end, "walk", key);
        assert!(
            ratio("share") < 2.0 && ratio("estimated_share") > 3.0,
            "{rows:#?}"
        );
    }
    let refusal = fail(&mut tracer("report --by load", &[&recording]));
    assert!(refusal.contains("--mem"), "{refusal}");
}
