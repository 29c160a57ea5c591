//! `tracer diff`, across a rebuild whose changes are known, and between runs that differ by chance.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tracer::model::StackKind;

use crate::scene::{self, CALL, REPEAT, RETURN, SKIP, Scene};
use crate::support::{self, fail};
use crate::{answer, can_record, record, tracer};

const BRANCHES: &str = "diff --by branch --json";

fn record_version(folder: &Path, name: &str, flags: &str) -> PathBuf {
    let program = support::compile(&format!("gcc -O2 {flags}"), "versions.c", folder.join(name));
    record(
        &format!("{name}.data"),
        "-j u",
        1000,
        &program,
        "9000000000",
    )
}

/// The significant rows, each as its function and whether it is new or has vanished.
fn significant(rows: &[Value]) -> BTreeSet<String> {
    let text = |value: &Value| value.as_str().unwrap_or("").to_owned();
    let rows = rows.iter().filter(|row| row["significant"] == true);
    rows.map(|row| {
        format!("{} {}", text(&row["function"]), text(&row["presence"]))
            .trim()
            .into()
    })
    .collect()
}

fn check_rebuild(flags: &str) -> Option<(Vec<Value>, String)> {
    let folder = can_record().then(|| tempfile::tempdir().unwrap())?;
    let old = record_version(folder.path(), "first", flags);
    let new = record_version(folder.path(), "second", &format!("{flags} -DLATER"));
    let rows = answer(BRANCHES, &[&old, &new]).json_lines();
    let mut found = significant(&rows);
    // Whether this one runs often enough to count depends on where the CPU spends its time.
    found.remove("edited new");
    let expected = ["added new", "dispatch", "removed vanished", "search"];
    assert_eq!(Vec::from_iter(found), expected, "{rows:#?}");

    let of = |name: &str| Vec::from_iter(rows.iter().filter(|row| row["function"] == name));
    let iterations = |side: &str| of("search")[0][side]["iterations"].as_f64().unwrap();
    assert!((1.7..2.4).contains(&iterations("old")) && (9.0..16.0).contains(&iterations("new")));
    assert_eq!(of("dispatch")[0]["new"]["targets"][0]["to"]["sym"], "slow");
    assert_eq!(of("hinted")[0]["inverted"], true);
    let presences = Vec::from_iter(of("edited").iter().map(|row| row["presence"].as_str()));
    assert_eq!(
        presences.iter().filter(|it| it.is_none()).count(),
        2,
        "{:#?}",
        of("edited")
    );

    let functions = answer("diff --json", &[&old, &new]).json_lines();
    let added = functions
        .iter()
        .find(|row| row["function"] == "added")
        .unwrap();
    assert!(
        added["significant"] == true && added.get("old").is_none(),
        "{added}"
    );
    let text = answer("diff", &[&old, &new]).stdout;
    Some((rows, text))
}

#[test]
fn a_rebuild_shows_what_changed_and_nothing_else() {
    let Some((rows, text)) = check_rebuild("-g") else {
        return;
    };
    assert!(
        text.contains("this loop ran ") && text.contains("vanished"),
        "{text}"
    );
    let search = rows.iter().find(|row| row["function"] == "search").unwrap();
    for key in ["line", "vaddr"] {
        assert_ne!(search["old"]["from"][key], search["new"]["from"][key]);
    }
}

#[test]
fn without_lines_branches_are_matched_by_their_position() {
    check_rebuild("-g0");
}

#[test]
fn two_runs_of_one_program_have_no_changed_branch() {
    if !can_record() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let runs = ["one", "two"].map(|name| record_version(folder.path(), name, "-g"));
    let rows = answer(BRANCHES, &[&runs[0], &runs[1]]).json_lines();
    assert!(
        rows.len() >= 8 && significant(&rows).is_empty(),
        "{rows:#?}"
    );
}

#[test]
fn other_compiler_flags_leave_branches_matched_and_a_stripped_build_is_one_row() {
    if !can_record() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let builds = [("fast", "-g"), ("plain", "-g -O0"), ("bare", "-s -DLATER")];
    let [fast, plain, bare] =
        builds.map(|(name, flags)| record_version(folder.path(), name, flags));
    let rows = answer(BRANCHES, &[&fast, &plain]).json_lines();
    // Only the optimizer gives this loop a test before its first round.
    let found = significant(&rows)
        .into_iter()
        .filter(|it| !it.starts_with("removed"));
    assert_eq!(found.count(), 0, "{rows:#?}");

    let finished = answer("diff", &[&fast, &bare]);
    assert!(finished.stderr.contains("only as a whole"), "{finished:?}");
    assert!(!finished.stdout.contains("vanished"), "{finished:?}");
}

/// Samples in each of which `spin` always skips its call, or never does.
fn record_skips(scene: &Scene, name: &str, samples: usize, share: f64) -> PathBuf {
    let mut random = fastrand::Rng::with_seed(samples as u64);
    let stack = |_| {
        let first = if random.f64() < share {
            &[SKIP][..]
        } else {
            &[CALL, RETURN]
        };
        let rest = [
            [("spin", 18), ("leaf", 0)],
            [("leaf", 1), ("spin", 20)],
            REPEAT,
        ];
        scene.stack(&[first, &rest].concat().repeat(25), |_| 0)
    };
    scene.record(
        name,
        &scene::event(StackKind::Consecutive),
        (0..samples).map(stack),
    )
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn the_executions_of_one_sample_do_not_count_as_independent_evidence() {
    let scene = Scene::new();
    for (samples, is_significant) in [(30, false), (600, true)] {
        let old = record_skips(&scene, "old", samples, 0.35);
        let new = record_skips(&scene, "new", samples, 0.65);
        let row = answer(BRANCHES, &[&old, &new]).json_lines().remove(0);
        assert!(row["shift"].as_f64().unwrap() > 0.15, "{row}");
        assert_eq!(row["significant"], is_significant, "{row}");
    }
    // One build needs no file to be compared with itself.
    std::fs::remove_file(&scene.binary).unwrap();
    let rows = answer(BRANCHES, &[&scene.path("old"), &scene.path("new")]).json_lines();
    assert!(
        rows.len() == 1 && rows[0]["significant"] == true,
        "{rows:#?}"
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn what_cannot_be_compared_is_named() {
    let scene = Scene::new();
    let whole = record_skips(&scene, "whole", 5, 0.5);
    let stack = scene.stack(&[REPEAT, REPEAT], |_| 0);
    let filtered = scene.record("filtered", &scene::event(StackKind::Filtered), [stack]);
    assert!(fail(&mut tracer(BRANCHES, &[&whole, &filtered])).contains("unfiltered"));
    let finished = answer("diff --all", &[&whole, &filtered]);
    assert!(finished.stdout.contains("100.00%") && finished.stderr.contains("unfiltered"));
    let said = fail(&mut tracer("diff", &[&whole, &scene.path("missing")]));
    assert!(said.contains("the new recording"), "{said}");
    assert_eq!(
        answer("diff --json --time ,0.000001001", &[&whole, &whole]).summary()["new"]["samples"],
        2
    );
}
