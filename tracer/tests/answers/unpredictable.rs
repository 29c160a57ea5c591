//! `report --by unpredictable`, on branches whose nature is known and beside real hardware.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;
use tracer::model::*;

use crate::scene::{self, CALL, REPEAT, RETURN, SKIP, Scene};
use crate::support::{self, fail, public_recordings};
use crate::{answer, can_record, record, tracer};

const REPORT: &str = "report --by unpredictable --json";

fn rate(row: &Value) -> f64 {
    row["estimated_miss_rate"].as_f64().unwrap()
}

#[test]
fn a_real_programs_branches_get_the_rates_that_their_nature_gives() {
    if !can_record() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let program = support::compile("gcc -O0 -g", "guesses.c", folder.path().join("guesses"));
    let recording = record("run", "--depth 64", 800, &program, "2000000000");
    let finished = answer(REPORT, &[&recording]);
    assert!(finished.stderr.contains("an estimate"));
    let rows = finished.json_lines();
    let row = |name: &str| rows.iter().find(|row| row["from"]["sym"] == name).unwrap();
    for (name, expected) in [
        ("any_way", 0.69..0.81),
        ("coin", 0.44..0.56),
        ("one_in_eight", 0.09..0.2),
        ("echo", 0.0..0.02),
        ("alternating", 0.0..0.25),
        ("next_way", 0.0..0.35),
    ] {
        assert!(expected.contains(&rate(row(name))), "{}", row(name));
        assert!(row(name).get("mispredicts").is_none());
    }
    assert_eq!((&rows[0], &rows[1]), (row("any_way"), row("coin")));

    let listing = answer("annotate --json -s coin", &[&recording]).json_lines();
    let branch = listing
        .iter()
        .find(|it| it["branch"]["kind"] == "cond")
        .unwrap();
    assert_eq!(rate(&branch["branch"]), rate(row("coin")));
    assert_eq!(branch["branch"]["taken_rate"], row("coin")["taken_rate"]);
    assert!(
        answer("annotate -s coin", &[&recording])
            .stdout
            .contains("Est.miss")
    );
    let refusal = fail(&mut tracer("report --sort mispredicts", &[&recording]));
    assert!(refusal.contains("--by unpredictable"), "{refusal}");
}

/// Stacks of `spin`'s loop. Its first conditional skips a call whenever `skips` says so.
fn record_spin(scene: &Scene, samples: usize, mut skips: impl FnMut(usize) -> bool) -> PathBuf {
    let mut stack = |first: usize| {
        let mut path = Vec::new();
        for round in first..first + 7 {
            path.extend(if skips(round) {
                &[SKIP][..]
            } else {
                &[CALL, RETURN]
            });
            path.extend([
                [("spin", 18), ("leaf", 0)],
                [("leaf", 1), ("spin", 20)],
                REPEAT,
            ]);
        }
        scene.stack(&path, |_| 0)
    };
    let event = scene::event(StackKind::Consecutive);
    scene.record("run", &event, (0..samples).map(&mut stack))
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_coin_differs_from_an_alternation_with_the_binary_and_without() {
    let (scene, mut random) = (Scene::new(), fastrand::Rng::with_seed(1));
    let alternation = scene.path("alternation");
    std::fs::rename(
        record_spin(&scene, 400, |round| round % 2 == 0),
        &alternation,
    )
    .unwrap();
    let coin = record_spin(&scene, 400, |_| random.bool());
    for rows_expected in [3, 1] {
        for (recording, expected) in [(&coin, 0.46..0.54), (&alternation, 0.0..0.01)] {
            let rows = answer(REPORT, &[recording]).json_lines();
            // `leaf` returns to two places, but is no row even when its kind is unknown.
            assert_eq!(rows.len(), rows_expected, "{rows:?}");
            let is_even = |rate: f64| (0.45..0.55).contains(&rate);
            let skip = rows
                .iter()
                .find(|it| it["taken_rate"].as_f64().is_some_and(is_even));
            assert!(expected.contains(&rate(skip.unwrap())), "{rows:?}");
        }
        let _ = std::fs::remove_file(&scene.binary);
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn thin_evidence_gives_no_estimate_and_filtered_stacks_are_refused() {
    let scene = Scene::new();
    let recording = record_spin(&scene, 2, |round| round % 2 == 0);
    let finished = answer(REPORT, &[&recording]);
    assert_eq!(finished.stdout, "");
    assert!(
        finished.stderr.contains("3 branches are left out"),
        "{finished:?}"
    );
    let refusal = fail(&mut tracer(&format!("{REPORT} -j cond"), &[&recording]));
    assert!(refusal.contains("not consecutive"), "{refusal}");
}

#[test]
fn the_estimate_agrees_with_what_hardware_counted() {
    let Some(folder) = public_recordings() else {
        return;
    };
    let recording = folder.join("many-mispredicts.data");
    let shares = |words: &str, key: &str| {
        let mut sums = BTreeMap::<String, u64>::new();
        for row in answer(words, &[&recording]).json_lines() {
            *sums.entry(row["from"].to_string()).or_default() += row[key].as_u64().unwrap();
        }
        let total: u64 = sums.values().sum();
        let mut ranking = Vec::from_iter(sums);
        ranking.sort_by_key(|it| Reverse(it.1));
        Vec::from_iter(
            ranking
                .into_iter()
                .map(|(at, sum)| (at, sum as f64 / total as f64)),
        )
    };
    let (counted, estimated) = (
        shares("report --json", "mispredicts"),
        shares(REPORT, "estimated_misses"),
    );
    let is_among_worst = |it: &&(String, f64)| counted[..10].iter().any(|other| other.0 == it.0);
    let named = estimated[..10].iter().filter(is_among_worst).count();
    let counted = BTreeMap::from_iter(counted);
    let overlap: f64 = estimated
        .iter()
        .map(|(at, share)| share.min(counted[at]))
        .sum();
    println!("{named} of the worst 10, overlap {overlap:.3}");
    assert!(named >= 8 && overlap >= 0.8, "{named}, {overlap}");
}
