//! `diff --html`, and the view of sharing.

use std::path::{Path, PathBuf};

use serde_json::json;
use tracer::model::StackKind;

use crate::browser::Browser;
use crate::fixtures::Program;
use crate::html::{numbers, page_of, rows_of};
use crate::scene::{self, Scene};
use crate::support::{self, privileged, succeed};

pub fn diff_page(old: &Path, new: &Path, options: &str) -> PathBuf {
    let page = old.with_file_name("diff.html");
    let mut command = support::tracer();
    succeed(
        command
            .arg("diff")
            .args([old, new])
            .args(options.split_whitespace())
            .arg("--html")
            .arg(&page),
    );
    page
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_changed_branch_leads_to_the_code_of_both_sides() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let (scene, event) = (Scene::new(), scene::event(StackKind::Consecutive));
    let [old, new] = [("old.data", "leaf"), ("new.data", "other")].map(|(name, target)| {
        let stack = scene.stack(&scene::path_through([target; 4]), |_| 0);
        scene.record(name, &event, vec![stack; 200])
    });
    browser.open(&diff_page(&old, &new, ""), "");
    let change = "went to leaf (100.0%) and now to other (100.0%)";
    assert_eq!(browser.see("cells('Change')"), json!([change]));
    assert_eq!(
        browser.see("texts('h3').slice(-2)"),
        json!(["Old: old.data", "New: new.data"])
    );
    browser.click("$('td[data-title=\"New branch\"] a')");
    let sides = "[location.hash, chosen(), texts('.block.selected .exit a')]";
    assert_eq!(
        browser.see(sides),
        json!(["#new-code/spin+0x12", ["0x12", "0x12"], ["leaf", "other"]])
    );
    browser.press("o");
    assert_eq!(
        browser.see(sides),
        json!(["#old-code/spin+0x12", ["0x12", "0x12"], ["leaf", "other"]])
    );
    assert_eq!(browser.see("crawl()")["dead"], json!([]));
}

#[test]
fn each_build_of_a_diff_shows_its_own_code_and_data_types() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    const LESS: &str = "_ZltRK5ShapeS1_";
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let builds = [("g++ -O2 -g", 150), ("g++ -O2 -g -Darea=extent", 50)];
    let [old, new] = [0, 1].map(|side| {
        let ((compiler, hot), folder) = (builds[side], folders[side].path());
        let mut stacks: Vec<&[_]> = vec![&[LESS]; hot];
        stacks.resize(200, &["main"]);
        Program::build(compiler, "shapes.cpp", folder).record(folder.join("perf.data"), &stacks)
    });
    browser.open(&diff_page(&old, &new, ""), "");
    assert_eq!(
        browser.see("['Old', 'New', 'Function'].map(cells)"),
        json!([
            ["25.00%", "75.00%"],
            ["75.00%", "25.00%"],
            ["main", "operator<"]
        ])
    );
    assert_eq!(browser.see("says('branches cannot be compared')"), true);
    browser.click("named('td a', 'operator<')");
    let members = "$$('.listing').map((it) => /Shape\\.(\\w+)/.exec(it.querySelector('.type').textContent)[1])";
    assert_eq!(browser.see(members), json!(["area", "extent"]));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn shared_cache_lines_are_those_of_report_and_lead_to_their_code() {
    let Some(mut browser) = privileged().then(Browser::start).flatten() else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let [program, recording] = ["neighbours", "run.data"].map(|it| folder.path().join(it));
    support::compile("gcc -O2 -g -pthread", "neighbours.c", &program);
    let mut run = support::tracer();
    run.args("run --mem --source lookahead -F 1000 -n 600 -o".split(' '));
    succeed(run.arg(&recording).arg("--").arg(&program));
    let rows = rows_of(&recording, "--by sharing");
    let accesses = rows
        .iter()
        .flat_map(|row| row["accesses"].as_array().unwrap());
    browser.open(&page_of(&recording, ""), "#sharing");
    let counts = Vec::from_iter(accesses.map(|it| &it["count"]));
    assert_eq!(browser.see(&numbers("Count")), json!(counts));
    browser.type_text("/global_tally.misses store");
    assert_eq!(
        browser.see("[cells('Sharing'), cells('Bytes')]"),
        json!([["false sharing"], ["8–15"]])
    );
    browser.click("$('td a')");
    assert_eq!(
        browser.see("[texts('h2'), says('tally->misses +=')]"),
        json!([["miss"], true])
    );
}
