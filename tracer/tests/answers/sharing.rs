//! `report --by sharing`, and `--by type` from accesses, on threads whose use of memory is known.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::Value;
use tracer::model::StackKind;

use crate::scene::{self, REPEAT, Scene};
use crate::support::{self, fail, hex};
use crate::{answer, can_record, record, tracer};

const REPORT: &str = "report --by sharing --json";

fn record_neighbours(folder: &Path, arguments: &str) -> PathBuf {
    let program = support::compile(
        "gcc -O2 -g -pthread",
        "neighbours.c",
        folder.join("neighbours"),
    );
    record("run", "--mem", 1500, &program, arguments)
}

/// A row as its kind of sharing and its distinct accesses, such as `false: 8 store tally misses`.
fn in_short(row: &Value) -> String {
    let access = |it: &Value| {
        let holder = it.get("variable").unwrap_or(&it["type"]);
        let words = [&it["offset"], &it["kind"], holder]
            .into_iter()
            .chain(it.get("member"));
        Vec::from_iter(words.map(Value::to_string)).join(" ")
    };
    let accesses = BTreeSet::from_iter(row["accesses"].as_array().unwrap().iter().map(access));
    format!(
        "{}: {}",
        row["sharing"],
        Vec::from_iter(accesses).join(", ")
    )
    .replace('"', "")
}

#[test]
fn false_and_true_sharing_are_named_and_padded_or_read_only_data_is_not() {
    if !can_record() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let recording = record_neighbours(folder.path(), "");
    let finished = answer(REPORT, &[&recording]);
    assert!(finished.stderr.contains("not cache misses"));
    let rows = finished.json_lines();
    let tally = |it: &str| {
        format!(
            "false: 0 load {it} hits, 0 store {it} hits, 8 load {it} misses, 8 store {it} misses"
        )
    };
    let expected = [
        tally("global_tally"),
        tally("struct tally"),
        "true: 0 atomic shared_total".into(),
    ];
    assert_eq!(
        BTreeSet::from_iter(rows.iter().map(in_short)),
        expected.into()
    );
    assert!(rows.is_sorted_by(|a, b| a["samples"].as_u64() >= b["samples"].as_u64()));
    let samples: u64 = rows
        .iter()
        .map(|row| row["samples"].as_u64().unwrap())
        .sum();
    assert!((1..=1500).contains(&samples), "{samples}");
    for row in &rows {
        assert_eq!(hex(&row["line"]) % 64, 0);
        assert!(
            row["accesses"][0]["ip"]["file"]
                .as_str()
                .unwrap()
                .ends_with("neighbours.c")
        );
    }
    assert!(
        answer("report --by sharing", &[&recording])
            .stdout
            .contains("global_tally.misses")
    );
    let one_thread = format!("{REPORT} -t {}", rows[0]["pid"]);
    assert_eq!(answer(&one_thread, &[&recording]).stdout, "");

    let types = answer("report --by type --json", &[&recording]);
    let traffic = BTreeMap::from_iter(types.json_lines().into_iter().filter_map(|row| {
        Some((
            row["member"].as_str()?.to_owned(),
            ["reads", "writes"].map(|key| row[key].as_u64().unwrap()),
        ))
    }));
    assert!(
        traffic["step"][0] > 1000 && traffic["step"][1] == 0,
        "{traffic:?}"
    );
    assert!(
        traffic["hits"][0] > 0 && traffic["hits"][0] == traffic["hits"][1],
        "{traffic:?}"
    );
    assert!(!traffic.contains_key("never_used"));
    assert_eq!(types.summary()["data_types"]["counts_accesses"], true);
    let sorted = answer("report --by type --sort samples --json", &[&recording]).json_lines();
    let samples = Vec::from_iter(sorted.iter().map(|row| row["samples"].as_u64().unwrap()));
    assert!(
        samples[0] > 0 && samples.is_sorted_by(|a, b| a >= b),
        "{samples:?}"
    );
    assert_eq!(sorted.len(), types.json_lines().len());
}

#[test]
fn an_access_inside_a_librarys_lock_or_atomic_names_the_users_own_call() {
    if !can_record() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let program = support::compile(
        "g++ -O0 -g -pthread",
        "locked.cpp",
        folder.path().join("app"),
    );
    let recording = record("run", "--mem", 600, &program, "");
    let mut found = BTreeSet::new();
    for row in answer(REPORT, &[&recording]).json_lines() {
        for access in row["accesses"].as_array().unwrap() {
            let (caller, is_main) = (&access["caller"], access["tid"] == row["pid"]);
            let is_in_libc = access["ip"]["dso"].as_str().unwrap().contains("libc");
            let call = caller["sym"].as_str().zip(caller["line"].as_u64());
            found.extend(call.map(|(name, line)| (is_main, is_in_libc, format!("{name}:{line}"))));
        }
    }
    let expected = [
        (false, false, "produce:12"),
        (false, true, "produce:11"),
        (true, false, "consume:19"),
        (true, true, "consume:18"),
    ];
    assert_eq!(
        found,
        expected.map(|it| (it.0, it.1, it.2.to_owned())).into()
    );
    let text = answer("report --by sharing", &[&recording]).stdout;
    assert!(
        text.contains("Caller") && text.contains("locked.cpp:11"),
        "{text}"
    );
}

#[test]
fn memory_that_is_freed_and_reused_by_another_thread_is_not_shared() {
    if !can_record() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let recording = record_neighbours(folder.path(), "turns");
    let mut writers = BTreeMap::<u64, BTreeSet<u64>>::new();
    for sample in answer("script --json -n 300", &[&recording]).json_lines() {
        let accesses = sample["accesses"].as_array().into_iter().flatten();
        for store in accesses.filter(|it| it["kind"] == "store") {
            writers
                .entry(hex(&store["addr"]) / 64)
                .or_default()
                .extend(sample["tid"].as_u64());
        }
    }
    assert!(
        writers.values().any(|threads| threads.len() == 2),
        "the block was not reused"
    );
    assert_eq!(answer(REPORT, &[&recording]).stdout, "");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_recording_without_accesses_is_refused_with_the_cure() {
    let scene = Scene::new();
    let stack = scene.stack(&[REPEAT], |_| 0);
    let recording = scene.record("run", &scene::event(StackKind::Consecutive), [stack]);
    assert!(fail(&mut tracer(REPORT, &[&recording])).contains("--mem"));
}
