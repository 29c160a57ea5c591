//! The shipped SQL on DuckDB, against tracer's own merge.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::replay::TwoHosts;
use crate::support::{available, fail, json, succeed};
use crate::{files_in, project_file, rows, samples, tracer};

pub fn has_duckdb() -> bool {
    let is_named = std::env::var_os("TRACER_TEST_DUCKDB").is_some();
    available(is_named, "DuckDB, which `cargo xtask test host` installs")
}

/// Runs statements on the store's tables, and returns the rows of the last one.
#[track_caller]
pub fn query(store: &Path, statements: &str) -> Vec<Value> {
    let mut duckdb = Command::new(std::env::var_os("TRACER_TEST_DUCKDB").unwrap());
    let offline = "SET autoinstall_known_extensions = false;";
    let all = [offline, &shipped("duckdb-open"), statements].join("\n");
    let printed = succeed(duckdb.env("STORE", store).args(["-json", "-c", &all])).stdout;
    match printed.trim() {
        "" => Vec::new(),
        rows => json(rows).as_array().unwrap().clone(),
    }
}

pub fn shipped(name: &str) -> String {
    fs::read_to_string(project_file(&format!("fleet/sql/{name}.sql"))).unwrap()
}

pub fn merge(store: &Path) {
    fs::create_dir_all(store.join("merged")).unwrap();
    query(store, &(shipped("merge") + &shipped("duckdb-save")));
}

#[test]
fn a_merge_goes_on_from_one_that_kept_no_ledger() {
    if !has_duckdb() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    for first_has_expired in [false, true] {
        let store = folder.path().join(first_has_expired.to_string());
        crate::copy_released_store(&store);
        let merged = store.join("merged");
        let both = || succeed(&mut tracer("report", &[&store, &merged])).stderr;
        assert!(both().contains("may overlap"));
        let written = match first_has_expired {
            true => "2026-12-31T17:45:43Z",
            false => "2027-06-01",
        };
        succeed(
            Command::new("touch")
                .args(["-d", written])
                .args(files_in(&merged)),
        );
        if first_has_expired {
            fs::remove_file(&files_in(&store.join("windows"))[0]).unwrap();
        }
        for _ in 0..2 {
            merge(&store);
            assert_eq!(samples("", &merged), 36);
            assert!(both().contains("36 samples"), "{}", both());
        }
    }
}

#[test]
fn the_folders_above_a_store_are_not_taken_for_its_columns() {
    if !has_duckdb() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("event=other/count=3");
    fs::create_dir(store.parent().unwrap()).unwrap();
    crate::copy_released_store(&store);
    fs::remove_dir_all(store.join("merged")).unwrap();
    merge(&store);
    assert_eq!(samples("-e cpu-clock", &store.join("merged")), 36);
}

#[test]
fn a_merge_that_cannot_succeed_names_the_cause_and_leaves_no_sums() {
    if !has_duckdb() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let [script, store] = ["script", "store"].map(|it| folder.path().join(it));
    let offline = "SET autoinstall_known_extensions = false;".to_owned();
    let parts = ["duckdb-open", "merge", "duckdb-save"].map(shipped);
    fs::write(&script, offline + &parts.concat()).unwrap();
    let check = |cause: &str| {
        // From its standard input, as in the manual, DuckDB goes on after an error.
        let mut duckdb = Command::new("sh");
        duckdb.args(["-c", r#""$TRACER_TEST_DUCKDB" <"$0""#]);
        let said = fail(duckdb.arg(&script).env("STORE", &store));
        assert!(said.contains(cause), "{said}");
        assert_eq!(files_in(&store.join("merged")).len(), 0, "{cause}");
    };
    check("no finished window");
    crate::copy_released_store(&store);
    fs::remove_dir_all(store.join("merged")).unwrap();
    fs::create_dir(store.join("merged")).unwrap();
    fs::write(store.join("holds"), "").unwrap();
    check("must be able to write");
    fs::remove_file(store.join("holds")).unwrap();
    let damaged = &files_in(&store.join("ranges"))[1];
    fs::write(damaged, "cut short").unwrap();
    check(damaged.to_str().unwrap());
}

#[test]
fn the_merge_is_a_store_with_the_same_answers() {
    if !has_duckdb() {
        return;
    }
    let hosts = TwoHosts::new();
    let (store, merged) = (&*hosts.store, hosts.store.join("merged"));
    crate::replay::replay(&hosts.recordings[0], store, "third", "fast.1", 1000);
    crate::replay::replay(&hosts.recordings[0], store, "unfinished", "fast.1", 1000);
    fs::remove_file(files_in(&store.join("windows")).last().unwrap()).unwrap();
    merge(store);
    for words in [
        "report --json",
        "report --json --by block",
        "report --json --by sample",
        "report --json --where version=fast.1 --since yesterday",
        "export --json -o - --format bolt",
        "export --json -o - --format folded",
    ] {
        let [own, engine] = [store, &merged].map(|it| succeed(&mut tracer(words, &[it])));
        assert_eq!(
            (&own.stdout, own.summary()),
            (&engine.stdout, engine.summary())
        );
    }
    let count = |store| query(store, "SELECT count(*) AS n FROM branches")[0]["n"].as_u64();
    assert_eq!(count(&merged).unwrap() * 3, count(store).unwrap() * 2);
    assert!(fail(&mut tracer("report --where host=a", &[&merged])).contains("without the column"));
    assert!(fail(&mut tracer("report --since 1us", &[&merged])).contains("select whole days"));
}

#[test]
fn the_queries_agree_with_the_reports() {
    if !has_duckdb() {
        return;
    }
    let store = &TwoHosts::new();
    let store = &store.store;
    let (hottest, blocks) = (
        query(store, &shipped("hottest")),
        rows("report --by block", &[store]),
    );
    let shares =
        |rows: &[Value]| Vec::from_iter(rows.iter().map(|it| it["share"].as_f64().unwrap()));
    let counts = Vec::from_iter(blocks.iter().map(|it| it["count"].as_f64().unwrap()));
    let mut expected = Vec::from_iter(counts.iter().map(|it| it / counts.iter().sum::<f64>()));
    expected.sort_by(|a, b| b.total_cmp(a));
    assert_eq!(hottest.len(), expected.len());
    for (share, expected) in shares(&hottest).into_iter().zip(expected) {
        assert!((share - expected).abs() < 1e-9, "{hottest:?}\n{blocks:?}");
    }
    let versions = query(store, &shipped("by-version"));
    assert_eq!(versions.len(), 2);
    for row in versions {
        let flags = format!("--where version={}", row["version"].as_str().unwrap());
        assert_eq!(row["samples"], samples(&flags, store));
    }
    let functions = query(store, &shipped("by-function"));
    let reported = rows("report --by sample", &[store]);
    assert_eq!(functions.len(), reported.len());
    for row in reported {
        let is_same =
            |it: &Value| it["function"] == row["ip"]["sym"] && it["samples"] == row["count"];
        assert!(functions.iter().any(is_same), "{row}\n{functions:?}");
    }
    let days = query(store, &shipped("by-day"));
    let by_day: u64 = days.iter().filter_map(|it| it["samples"].as_u64()).sum();
    assert_eq!(by_day, samples("", store));
}

#[test]
fn the_queries_take_whole_labels_and_whole_windows() {
    if !has_duckdb() {
        return;
    }
    let hosts = TwoHosts::new();
    let (store, label) = (&hosts.scene.path("labels"), "1 \"beta\" \\ é");
    for host in ["finished", "unfinished"] {
        crate::replay::replay(&hosts.recordings[0], store, host, label, 1000);
    }
    fs::remove_file(files_in(&store.join("windows")).last().unwrap()).unwrap();
    let row = &query(store, &shipped("by-version"))[0];
    assert!(row["version"] == label && row["samples"] == 200, "{row}");
}

#[test]
fn a_hand_written_merge_needs_only_the_places_and_counts() {
    if !has_duckdb() {
        return;
    }
    let hosts = TwoHosts::new();
    let merged = hosts.store.join("small");
    fs::create_dir_all(merged.join("branches")).unwrap();
    let write = |columns: &str| {
        let places = "from_build_id, from_offset, to_build_id, to_offset";
        let select = format!("SELECT {places}, {columns} FROM branches WHERE host = 'fast'");
        let file = "getenv('STORE') || '/small/branches/all.parquet'";
        let statement = format!("COPY ({select} GROUP BY ALL) TO ({file}) (FORMAT parquet)");
        query(&hosts.store, &statement);
    };
    let counts = |input| {
        Vec::from_iter(
            rows("report", &[input])
                .iter()
                .map(|it| it["count"].clone()),
        )
    };
    write("sum(count) AS count");
    assert_eq!(counts(&merged), counts(&hosts.recordings[0]));
    for (columns, said) in [
        ("sum(count) AS total", "no column count"),
        ("-sum(count) AS count", "negative"),
        ("'many' AS count", "wrong type"),
        ("9e18 AS count", "more than 64 bits"),
        ("1 AS count, 2 AS format", "version 2 of the format"),
    ] {
        write(columns);
        let message = fail(&mut tracer("report", &[&merged]));
        assert!(message.contains(said), "{columns}: {message}");
    }
}
