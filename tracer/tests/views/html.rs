//! `report --html`, as a browser shows it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use tracer::model::StackKind;

use crate::browser::evaluate;
use crate::fixtures::{Program, spinning};
use crate::scene::Scene;
use crate::support::{self, fail, installed, succeed};

fn report(recording: &Path, page: &Path) -> Command {
    let mut command = support::tracer();
    command.arg("report").arg(recording).arg("--html").arg(page);
    command
}

fn page_of(recording: &Path) -> PathBuf {
    let page = recording.with_file_name("page.html");
    succeed(&mut report(recording, &page));
    page
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn tables_sort_and_lead_to_a_weighted_graph_beside_the_code() {
    if !installed(&["chromium"]) {
        return;
    }
    let scene = Scene::new();
    let page = page_of(&spinning(&scene, StackKind::Consecutive));
    let seen = evaluate(
        &page,
        r##"
        const panel = "[role=tabpanel]:not([hidden])";
        const column = (title) => texts(`${panel} tbody:not([hidden]) td:nth-child(${named(`${panel} th`, title).cellIndex + 1})`);
        const sortedBy = (title) => (click(named(`${panel} th`, title)), column(title));
        const seen = { summary: texts("#summary")[0], tabs: texts("[role=tab]"), flames: $$(".flame").length };
        seen.hottest = $$("pre.selected").map((it) => it.id);
        seen.counts = [sortedBy("Count"), sortedBy("Count")];
        seen.taken = sortedBy("Taken").slice(0, 3);
        seen.first = sortedBy("Source")[0];
        click(named(`${panel} a`, "spin+0x9"));
        seen.selected = [texts("pre.selected")[0].includes("je "), $$("svg .selected").length];
        Object.assign($$("input")[0], { value: " OTHER" }).dispatchEvent(new Event("input"));
        seen.filtered = column("Source");
        click(named("[role=tab]", "Indirect targets"));
        seen.targets = column("Target");
        const flows = $$("details:first-of-type .flow");
        seen.flows = flows.map(({ dataset }) => `${dataset.from}>${dataset.to} ${dataset.count}`).sort();
        const width = (count) => +flows.find((it) => it.dataset.count == count).firstChild.getAttribute("stroke-width");
        seen.weighted = width(30) > width(20) && width(20) > width(10);
        const [graph, code] = [".graph", ".listing"].map((it) => $$(it)[0].getBoundingClientRect());
        seen.beside = graph.top === code.top && graph.right <= code.left + 1 && graph.height > 100;
        seen.fetched = performance.getEntriesByType("resource").length;
        return seen;"##,
    );
    let expected = json!({
        "summary": "10 samples of cpu-clock; 170 branches from hardware",
        "tabs": ["Branches", "Functions", "Function pairs", "Blocks", "Indirect targets"],
        "flames": 0,
        "hottest": ["f0b4"],
        "counts": [
            ["30", "30", "30", "20", "20", "20", "10", "10"],
            ["10", "10", "20", "20", "20", "30", "30", "30"],
        ],
        "taken": ["100.0%", "33.3%", ""],
        "first": "leaf+0x1",
        "selected": [true, 1],
        "filtered": ["other+0x1", "spin+0x12"],
        "targets": ["leaf", "other"],
        "flows": ["1>2 20", "1>4 10", "2>3 20", "3>4 20", "4>5 30", "5>1 30"],
        "weighted": true,
        "beside": true,
        "fetched": 0,
    });
    assert_eq!(seen, expected);
}

#[test]
fn names_and_source_stay_text_and_the_flame_graph_zooms() {
    const LESS: &str = "_ZltRK5ShapeS1_";
    const MARKUP: &str = "</script><svg onload=\"alert(1)\">'&amp;";
    if !installed(&["chromium"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = Program::build("g++ -O2 -g", "shapes.cpp", folder.path()).path;
    let rename = format!("_Z7measurei={MARKUP}");
    succeed(
        Command::new("objcopy")
            .args(["--redefine-sym", &rename])
            .arg(&path),
    );
    let stacks: [&[_]; 4] = [
        &[LESS, "main"],
        &[LESS, "main"],
        &[MARKUP, "main"],
        &["main"],
    ];
    let recording = Program::open(path).record(folder.path().join("<b>.data"), &stacks);
    let seen = evaluate(
        &page_of(&recording),
        r#"
        const share = (frame) => Math.round(100 * frame.offsetWidth / frame.parentNode.offsetWidth);
        const shares = () => Object.fromEntries($$(".flame .user").map((it) => [it.textContent, share(it)]));
        const whole = shares();
        click(named(".flame div", "operator<"));
        return {
            whole, zoomed: shares(), title: document.title, functions: texts("summary b").sort(),
            source: texts(".source").some((it) => it.includes('// <\/script><img src=x onerror=')),
            planted: $$("img, [onload], h1 b").length,
        };"#,
    );
    let expected = json!({
        "whole": {"main": 100, "operator<": 50, MARKUP: 25},
        "zoomed": {"main": 100, "operator<": 100, MARKUP: 0},
        "title": "<b>.data · tracer",
        "functions": [MARKUP, "main", "operator<"],
        "source": true,
        "planted": 0,
    });
    assert_eq!(seen, expected);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn no_file_is_lost_and_source_can_be_left_out() {
    let scene = Scene::new();
    let recording = spinning(&scene, StackKind::Consecutive);
    assert!(fail(&mut report(&recording, &recording)).contains("is a recording"));
    let page = page_of(&recording);
    succeed(report(&recording, &page).arg("--no-source"));
    let [old, new] = [scene.path("page.html.old"), page].map(|it| fs::read_to_string(it).unwrap());
    assert!(old.contains("call leaf") && !new.contains("call leaf"));
    assert_eq!(succeed(&mut report(&recording, Path::new("-"))).stdout, old);
}

#[test]
fn every_public_recording_gives_a_page_without_its_binaries() {
    let Some(folder) = support::public_recordings() else {
        return;
    };
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if support::finish(support::tracer().arg("report").arg(&path)).code == Some(0) {
            let page = succeed(&mut report(&path, Path::new("-"))).stdout;
            assert!(page.contains("<tbody>"), "{}", path.display());
        }
    }
}
