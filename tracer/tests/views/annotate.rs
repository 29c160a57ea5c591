//! The figures and the text of `annotate`, on a path whose every step is known.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use tracer::model::StackKind;

use crate::fixtures::{Program, annotate, spinning};
use crate::scene::Scene;
use crate::support::{self, fail, succeed};

fn at(rows: &[Value], off: u64) -> &Value {
    rows.iter().find(|row| row["off"] == off).unwrap()
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn counts_rates_cycles_and_targets_follow_the_path() {
    let scene = Scene::new();
    let recording = spinning(&scene, StackKind::Consecutive);
    let rows = succeed(&mut annotate(&recording, "spin", "--json")).json_lines();
    let column = |key: &str| Vec::from_iter(rows.iter().map(|row| row[key].as_u64().unwrap()));
    assert_eq!(column("off"), [0, 1, 6, 9, 11, 16, 18, 20, 22, 24, 25]);
    assert_eq!(column("block"), [0, 0, 1, 1, 2, 3, 4, 5, 5, 6, 6]);
    // What ran before the oldest branch and after the newest is in no range.
    assert_eq!(column("count"), [0, 0, 30, 30, 20, 20, 40, 30, 30, 0, 0]);
    assert_eq!(at(&rows, 24)["samples"], 10);
    assert_eq!(at(&rows, 6)["heat"], 0.75);

    let skip = &at(&rows, 9)["branch"];
    assert_eq!(
        (&skip["kind"], &skip["taken"]),
        (&json!("cond"), &json!(20))
    );
    assert_eq!(skip["taken_rate"], 1.0 / 3.0);
    assert_eq!(skip["mispredict_rate"], 1.0);
    assert_eq!(skip["mean_cycles"], 4.0);
    assert_eq!(skip["to"]["off"], 18);
    let run = json!([{"start": at(&rows, 6)["vaddr"], "count": 10, "mean_cycles": 4.0}]);
    assert_eq!(skip["runs"], run);

    let targets = at(&rows, 18)["branch"]["targets"].as_array().unwrap();
    let spread = targets
        .iter()
        .map(|it| json!([it["to"]["sym"], it["share"]]));
    let expected = [json!(["leaf", 0.75]), json!(["other", 0.25])];
    assert_eq!(Vec::from_iter(spread), expected);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn every_branch_has_the_figures_that_report_gives_it() {
    let scene = Scene::new();
    let recording = spinning(&scene, StackKind::Consecutive);
    let rows = succeed(&mut annotate(&recording, "spin", "--json")).json_lines();
    let report = succeed(support::tracer().args(["report", "--json"]).arg(&recording));
    let mut direct = report.json_lines();
    direct.retain(|row| row["from"]["sym"] == "spin" && row["kind"] != "ind_call");
    assert_eq!(direct.len(), 3);
    for row in direct {
        let branch = &at(&rows, row["from"]["off"].as_u64().unwrap())["branch"];
        assert_eq!(branch["taken"], row["count"]);
        for key in ["kind", "to", "taken_rate", "mispredict_rate", "cycles"] {
            assert_eq!(branch[key], row[key], "{key}");
        }
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn the_text_has_heat_arrows_source_and_targets() {
    let scene = Scene::new();
    let recording = spinning(&scene, StackKind::Consecutive);
    let text = succeed(&mut annotate(&recording, "spin", "")).stdout;
    let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    let lines = Vec::from_iter(text.lines().map(words));
    let [test, skip, call, repeat] = [6, 9, 18, 22].map(|off| scene.vaddr(("spin", off)));
    for expected in [
        "Count Samples Cycles Taken Mispred Addr".to_owned(),
        format!("▊ 30 {test:x} ╭─► test bl, 1"),
        format!("▊ 4.0 33.3% 100.0% {skip:x} │╭─ je {call:#x}"),
        "▌ ││ call leaf /* 11 */ // branchy.S:16".to_owned(),
        format!("█ 40 2.0 0.0% {call:x} │╰► call rbp"),
        "█ │ → 75.0% leaf (30)".to_owned(),
        format!("▊ 2.0 100.0% 0.0% {repeat:x} ╰── jne {test:#x}"),
    ] {
        assert!(lines.contains(&expected), "{expected}\n{text}");
    }
    assert!(text.contains("<leaf>") && !text.contains('\x1b'), "{text}");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn filtered_stacks_give_no_counts_or_rates() {
    let scene = Scene::new();
    let recording = spinning(&scene, StackKind::Filtered);
    let finished = succeed(&mut annotate(&recording, "spin", "--json"));
    assert!(finished.stderr.contains("filtered"), "{}", finished.stderr);
    assert!(!finished.stdout.contains("taken_rate"));
    let rows = finished.json_lines();
    assert!(rows.iter().all(|row| row.get("count").is_none()));
    assert_eq!(at(&rows, 9)["branch"]["taken"], 20);
}

#[test]
fn hot_folds_what_did_not_run() {
    let folder = tempfile::tempdir().unwrap();
    let program = Program::build("g++ -O2 -g", "shapes.cpp", folder.path());
    let recording = program.record(folder.path().join("data"), &[&["main"]]);
    let all = succeed(&mut annotate(&recording, "main", ""));
    let hot = succeed(&mut annotate(&recording, "main", "--hot")).stdout;
    assert!(all.stderr.contains("no branches were recorded"));
    assert!(all.stdout.contains("strtoul") && !all.stdout.contains("Count"));
    assert!(!hot.contains("strtoul@plt") && hot.contains("instructions not seen to run"));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn source_is_found_in_another_folder_and_stays_text() {
    let folder = tempfile::tempdir().unwrap();
    let original = fs::read_to_string(support::source("branchy.S")).unwrap();
    let built_in = tempfile::tempdir().unwrap();
    let source = built_in.path().join("branchy.S");
    fs::write(&source, &original).unwrap();
    let program = Program::build("gcc -g", source.to_str().unwrap(), folder.path());
    drop(built_in);
    let recording = program.record(folder.path().join("data"), &[&["spin"]]);
    let text = |options: &str| succeed(&mut annotate(&recording, "spin", options)).stdout;
    let (copy, elsewhere) = (folder.path().join("branchy.S"), folder.path().display());
    let elsewhere = format!("--source-dir {elsewhere}");

    let bare = text("");
    assert!(bare.contains("// branchy.S:12") && !bare.contains("%rbx"));
    fs::write(&copy, &original).unwrap();
    fs::set_permissions(&copy, fs::Permissions::from_mode(0o644)).unwrap();
    let found = text(&elsewhere);
    assert!(found.contains("push %rbx"), "{found}");
    fs::write(&copy, format!("\u{feff}{}", original.replace('\n', "\r\n"))).unwrap();
    assert_eq!(text(&elsewhere), found);
    fs::write(&copy, original.replace("push", "\x1b[2Jpush")).unwrap();
    assert!(text(&elsewhere).contains(r"\u{1b}[2Jpush"));

    if support::privileged() {
        fs::set_permissions(&copy, fs::Permissions::from_mode(0o600)).unwrap();
        assert_eq!(text(&elsewhere), bare);
    }
    fs::remove_file(&copy).unwrap();
    nix::unistd::mkfifo(&copy, nix::sys::stat::Mode::all()).unwrap();
    assert_eq!(text(&elsewhere), bare);
    assert!(
        fail(&mut annotate(&recording, "spin", "--source-dir /gone")).contains("no such folder")
    );
}

#[test]
fn loads_show_their_struct_and_member_on_both_architectures() {
    let folder = tempfile::tempdir().unwrap();
    for compiler in ["gcc", "aarch64-linux-gnu-gcc"] {
        if !support::installed(&[compiler]) {
            continue;
        }
        let program = Program::build(&format!("{compiler} -O2 -g"), "area.c", folder.path());
        let recording = program.record(folder.path().join("data"), &[&["area"]]);
        let rows = succeed(&mut annotate(&recording, "area", "--json")).json_lines();
        let data = &rows[0]["data"];
        assert_eq!(
            (&data["member"], &data["offset"]),
            (&json!("area"), &json!(8))
        );
        let text = succeed(&mut annotate(&recording, "area", "")).stdout;
        assert!(text.contains("; struct shape.area +0x8"), "{text}");
        let page = succeed(
            support::tracer()
                .arg("report")
                .arg(&recording)
                .args(["--html", "-"]),
        );
        assert!(page.stdout.contains("; struct shape.area +0x8"));
    }
}
