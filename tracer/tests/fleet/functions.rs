//! Function names in a store, above all those of generated code, which no stored file has.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::engine::{has_duckdb, merge, query, shipped};
use crate::support::{compile, installed, privileged, source, succeed};
use crate::{rows, tracer};

/// Has an agent write `store` in a new folder, with `script` running there. The script gets a `/tmp`
/// of its own, so that no perf map is left for a reader.
fn capture(flags: &str, folder: &TempDir, script: &str) {
    let words = format!("agent -F 500 -g --store store {flags} -- unshare -m sh -c");
    let script = format!("mount -t tmpfs none /tmp && {script}");
    succeed(tracer(&words, &[]).arg(script).current_dir(folder));
}

/// The samples of each function in a report. A JIT's compilations of one name are added up.
fn reported(store: &Path) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for row in rows("report --by sample --limit 1000", &[store]) {
        if let Some(name) = row["ip"]["sym"].as_str() {
            *counts.entry(name.to_owned()).or_default() += row["count"].as_u64().unwrap();
        }
    }
    counts
}

#[track_caller]
fn assert_every_view_names(store: &Path, wanted: &str) {
    for (words, end) in [
        ("", "from"),
        ("", "to"),
        ("--by block", "start"),
        ("--by sample", "ip"),
    ] {
        let rows = rows(&format!("report --limit 1000 {words}"), &[store]);
        let is_wanted = |row: &Value| {
            row[end]["sym"]
                .as_str()
                .is_some_and(|it| it.contains(wanted))
        };
        assert!(rows.iter().any(is_wanted), "{words} {end}: {rows:?}");
    }
    let stacks = succeed(&mut tracer("export -o - --format folded", &[store])).stdout;
    assert!(stacks.contains(wanted), "{stacks}");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "its program is x86-64 code")]
fn functions_that_had_one_address_keep_their_own_samples_in_reports_queries_and_merges() {
    if !privileged() || !installed(&["gcc", "unshare"]) || !has_duckdb() {
        return;
    }
    let folder = tempdir().unwrap();
    let store = &folder.path().join("store");
    compile("gcc -O0", "perf_map.c", folder.path().join("jit"));
    // A perf map is read when a window ends, so each name has to stay until a window has it.
    let jit = "until='store/windows/*/*.parquet' ./jit first second third";
    capture("--window 200ms", &folder, jit);
    let own = reported(store);
    let queried = query(store, &shipped("by-function"));
    for name in ["first", "second", "third"] {
        let row = queried.iter().find(|it| it["function"] == name).unwrap();
        assert!(
            row["samples"] == own[name] && row["code"] == "[generated in jit]",
            "{row}"
        );
    }
    let callers = "SELECT frame_functions ->> 1 AS caller FROM samples WHERE function = 'second'
                   GROUP BY ALL ORDER BY sum(count) DESC";
    assert_eq!(query(store, callers)[0]["caller"], "main");
    let hottest = &query(store, &shipped("hottest"))[0];
    assert!(own.contains_key(hottest["function"].as_str().unwrap()));

    // These windows are from before there were names.
    let released = folder.path().join("released");
    crate::copy_released_store(&released);
    let unnamed = query(&released, &shipped("by-function"));
    assert!(!unnamed.is_empty() && unnamed.iter().all(|it| it["function"].is_null()));
    let mut copy = std::process::Command::new("cp");
    succeed(
        copy.arg("-r")
            .args(crate::TABLES.map(|it| released.join(it)))
            .arg(store),
    );
    merge(store);
    let merged = &store.join("merged");
    assert_eq!(reported(merged), reported(store));
    assert_every_view_names(merged, "second");
    let counts = "SELECT function, sum(count) AS count FROM samples GROUP BY ALL ORDER BY ALL";
    assert_eq!(query(merged, counts), query(store, counts));
}

#[test]
fn node_has_names_from_a_perf_map_and_from_a_jitdump() {
    if !privileged() || !installed(&["node", "unshare"]) {
        return;
    }
    let program =
        "function hotfib(n) { return n < 2 ? 1 : hotfib(n - 1) + hotfib(n - 2) } hotfib(39)";
    for flag in ["--perf-basic-prof", "--perf-prof"] {
        let folder = tempdir().unwrap();
        capture("-N", &folder, &format!("node {flag} -e '{program}'"));
        let store = tempdir().unwrap();
        std::fs::rename(folder.path().join("store"), store.path()).unwrap();
        drop(folder);
        assert_every_view_names(store.path(), "hotfib");
    }
}

#[test]
fn a_jvm_has_names_from_the_map_that_it_writes_as_it_exits() {
    if !privileged() || !installed(&["java", "javac", "unshare"]) {
        return;
    }
    let folder = tempdir().unwrap();
    std::fs::copy(source("Fib.java"), folder.path().join("Fib.java")).unwrap();
    succeed(
        std::process::Command::new("javac")
            .arg("Fib.java")
            .current_dir(&folder),
    );
    let flags = "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:-UsePerfData";
    capture(
        "-N",
        &folder,
        &format!("cp Fib.class /tmp && java {flags} -XX:-Inline -cp /tmp Fib"),
    );
    assert_every_view_names(&folder.path().join("store"), "Fib.hotfib");
}

#[test]
fn a_damaged_list_of_generated_functions_is_refused() {
    if !has_duckdb() {
        return;
    }
    let folder = tempdir().unwrap();
    let (released, store) = (folder.path().join("old"), folder.path().join("new"));
    crate::copy_released_store(&released);
    std::fs::create_dir_all(store.join("samples")).unwrap();
    for (list, said) in [
        ("[[1]]", "jit_functions is malformed"),
        (r#"[[16, 0, "empty"]]"#, "outside the function"),
        (
            r#"[[18446744073709551615, 99, "wraps"]]"#,
            "outside the function",
        ),
    ] {
        let row = format!(
            "SELECT 'p' AS path, NULL AS build_id, 16 AS file_offset, 1 AS count, '{list}' AS jit_functions"
        );
        query(
            &released,
            &format!("COPY ({row}) TO '{}/samples/a.parquet'", store.display()),
        );
        let message = crate::support::fail(&mut tracer("report", &[&store]));
        assert!(message.contains(said), "{list}: {message}");
    }
}
