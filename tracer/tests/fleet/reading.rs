//! A store answers as a recording of the same samples does, or says why it cannot.

use std::path::Path;

use serde_json::Value;

use crate::replay::{TwoHosts, replay};
use crate::stage::Stage;
use crate::support::{self, fail, succeed};
use crate::{rows, samples, tracer};

/// Rows of equal counts come in the order in which their binaries were first seen.
fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    lines
}

#[track_caller]
fn assert_same(commands: &[&str], recording: &Path, store: &Path) {
    for words in commands {
        let [recorded, stored] = [recording, store].map(|it| succeed(&mut tracer(words, &[it])));
        assert!(!recorded.stdout.is_empty(), "{words}");
        let lines = [&recorded, &stored].map(|it| sorted_lines(&it.stdout));
        assert_eq!(lines[0], lines[1], "{words} {}", recording.display());
    }
    let summary = |input| succeed(&mut tracer("report --json", &[input])).summary();
    assert_eq!(summary(recording), summary(store));
}

#[test]
fn a_capture_gives_the_same_answers_through_a_store() {
    let Some(stage) = Stage::new() else { return };
    succeed(
        &mut stage
            .tracer("run --lbr --source lookahead -j u -g -F 997 -o a.data -- ./busy spin 300"),
    );
    let (recording, store) = (stage.path("a.data"), stage.path("store"));
    replay(&recording, &store, "a", "1", 1_000_000);
    let commands = [
        "report --json",
        "report --json --by block",
        "report --json --by function",
        "report --json --by target",
        "report --json --by sample",
        "report --json --by binary",
        "report --json --by mode",
        "report --json -j ind_call",
        "report --json -j u",
        "report --json --symbol third",
        "report --json --by sample --dso busy",
        "report --json --comm busy -e cpu-clock --since 1h --until 2100-01-01",
        "export -o - --format bolt",
        "export -o - --format llvm",
        "export -o - --format folded",
    ];
    assert_same(&commands, &recording, &store);
    let counts = |input| {
        let lines = rows("annotate -s relay", &[input]).into_iter();
        Vec::from_iter(lines.map(|it| [it["count"].clone(), it["samples"].clone()]))
    };
    assert_eq!(counts(&recording), counts(&store));
    let both = succeed(&mut tracer("report --json", &[&recording, &store])).summary();
    assert_eq!(both["samples"], 2 * samples("", &store));
    assert!(fail(&mut tracer("report --until 1h", &[&recording])).contains("left none"));
}

#[test]
fn the_hardware_s_flags_and_repeated_entries_come_through() {
    let hosts = TwoHosts::new();
    let (scene, store) = (&hosts.scene, hosts.scene.folder.path().join("other"));
    let mut path = crate::scene::path_through(["leaf", "other", "leaf", "leaf"]);
    path.extend(path.last().copied());
    let recording = scene.repeated("repeats", &path, 5, 1000);
    replay(&recording, &store, "a", "1", 1000);
    let commands = [
        "report --json",
        "report --json --by block",
        "export -o - --format bolt",
    ];
    assert_same(&commands, &recording, &store);
    assert!(rows("report", &[&store])[0]["mispredicts"].is_u64());
}

#[test]
fn public_recordings_of_real_hardware_give_the_same_counts() {
    let Some(folder) = support::public_recordings() else {
        return;
    };
    let (stores, mut compared) = (tempfile::tempdir().unwrap(), 0);
    for recording in std::fs::read_dir(folder).unwrap().flatten() {
        let (store, recording) = (stores.path().join(recording.file_name()), recording.path());
        let report = support::finish(&mut tracer("report --json", &[&recording]));
        let has_branches = report.code == Some(0) && report.summary()["branches"] != 0;
        if has_branches && report.summary()["events"].as_array().unwrap().len() == 1 {
            replay(&recording, &store, "a", "1", 1000);
            let counts = |rows: Vec<Value>| {
                let keys = ["count", "mispredicts", "cycles", "taken_rate"];
                let mut all = Vec::from_iter(rows.iter().map(|it| keys.map(|k| it[k].to_string())));
                all.sort();
                all
            };
            let stored = counts(rows("report", &[&store]));
            assert_eq!(stored, counts(report.json_lines()), "{recording:?}");
            compared += 1;
        }
    }
    assert!(compared > 0);
}

#[test]
fn hosts_that_ran_equally_long_weigh_the_same_at_any_rate() {
    let hosts = TwoHosts::new();
    let report = succeed(&mut tracer("report --json --by target", &[&hosts.store]));
    let targets = report.json_lines()[0]["targets"].clone();
    assert_eq!([&targets[0]["count"], &targets[1]["count"]], [800, 800]);
    assert_eq!(report.summary()["trust"]["rates_weighted"], true);

    // One host's counts are as they were measured.
    for (host, recording) in ["fast", "slow"].iter().zip(&hosts.recordings) {
        let selected = rows(&format!("report --where host={host}"), &[&hosts.store]);
        assert_eq!(selected, rows("report", &[recording]));
    }
}

#[test]
fn a_window_counts_once_however_often_it_is_named() {
    let hosts = TwoHosts::new();
    let (store, copy) = (&hosts.store, hosts.scene.path("copy"));
    succeed(
        std::process::Command::new("cp")
            .arg("-r")
            .arg(store)
            .arg(&copy),
    );
    replay(&hosts.recordings[1], &copy, "third", "1", 1000);
    let report = succeed(&mut tracer(
        "report --json",
        &[store, &store.join("."), &copy],
    ));
    assert_eq!(report.summary()["samples"], 240);
}

#[test]
fn labels_and_times_select_windows() {
    let hosts = TwoHosts::new();
    for (flags, expected) in [
        ("", 220),
        ("--where VERSION=slow.1", 20),
        ("--where version=slow.1 --where version=fast.1", 220),
        ("--where version=fast.1,host=fast", 200),
        ("--since yesterday --until 2100-01-01", 220),
    ] {
        assert_eq!(samples(flags, &hosts.store), expected, "{flags}");
    }
    for (flags, said) in [
        ("--where version=2", "version is one of fast.1, slow.1"),
        ("--where host=slow --where version=fast.1", "nothing in"),
        ("--where colour=red", "matches colour=red"),
        ("--until 1h", "matches until"),
        ("--since 2100-01-01", "matches since 2100-01-01T00:00:00Z"),
        ("-e cycles", "it has cpu-clock"),
    ] {
        let message = fail(&mut tracer(&format!("report {flags}"), &[&hosts.store]));
        assert!(message.contains(said), "{flags}: {message}");
    }
}

#[test]
fn what_sums_cannot_answer_is_refused_with_the_reason() {
    let hosts = TwoHosts::new();
    for (words, reason) in [
        ("script", "each sample"),
        ("report --by unpredictable", "the order of the branches"),
        ("report --by sharing", "each load and store"),
        ("report --by thread", "the IDs of threads"),
        ("report -p 41", "no process IDs"),
        ("report --time 10%/2", "--since and --until"),
        ("report --mispredicted", "--sort ranks by"),
        ("report --range 0x1..0x2", "not runtime addresses"),
        ("export -o - --format llvm-context", "call stack of each"),
    ] {
        let message = fail(&mut tracer(words, &[&hosts.store]));
        let is_explained = message.contains("is a store") && message.contains(reason);
        assert!(is_explained, "{words}: {message}");
    }
    let recording = &*hosts.recordings[0];
    assert!(fail(&mut tracer("report --where a=b", &[recording])).contains("no labels"));
    assert!(fail(&mut tracer("report gs://a/b", &[])).contains("not gs://"));
}

#[test]
fn diff_compares_two_selections_and_finds_no_change_in_one() {
    let hosts = TwoHosts::new();
    let store = hosts.scene.folder.path().join("versions");
    for (version, target) in [("1", "leaf"), ("2", "other"), ("3", "other")] {
        let path = crate::scene::path_through([target; 4]);
        let recording = hosts.scene.repeated(version, &path, 300, 1000);
        replay(&recording, &store, "a", version, 1000);
    }
    let changed = |old: u32, new: u32| {
        let flags = format!("--old-where version={old} --new-where version={new}");
        let mut rows = rows(&format!("diff --by branch {flags}"), &[&store]);
        assert!(!rows.is_empty());
        rows.retain(|it| it["significant"] == true && it["presence"].is_null());
        Vec::from_iter(
            rows.iter()
                .map(|it| it["new"]["targets"][0]["to"]["sym"].clone()),
        )
    };
    assert_eq!(changed(1, 2), ["other"]);
    assert_eq!(changed(2, 3), [""; 0]);
}
