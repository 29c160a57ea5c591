//! `report --html`: its file, its opening view, its tables and its addresses.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tracer::model::{BranchFlags, StackKind};

use crate::browser::Browser;
use crate::fixtures::spinning;
use crate::scene::{self, CALL, REPEAT, SKIP, Scene};
use crate::support::{self, fail, succeed};

fn report(recording: &Path, page: &Path) -> Command {
    let mut command = support::tracer();
    command.arg("report").arg(recording).arg("--html").arg(page);
    command
}

pub fn page_of(recording: &Path, options: &str) -> PathBuf {
    let page = recording.with_file_name("page.html");
    succeed(report(recording, &page).args(options.split_whitespace()));
    page
}

/// The rows of `report --json`.
pub fn rows_of(recording: &Path, options: &str) -> Vec<Value> {
    let mut command = support::tracer();
    command.arg("report").arg(recording).arg("--json");
    succeed(command.args(options.split_whitespace())).json_lines()
}

/// An expression for the numbers in a column.
pub fn numbers(title: &str) -> String {
    format!("cells('{title}').map((it) => Number(it.replaceAll(',', '')))")
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn it_opens_with_the_time_and_the_trust_and_behaves_like_a_web_page() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let scene = Scene::new();
    let recording = spinning(&scene, StackKind::Consecutive);
    let page = page_of(&recording, "");
    browser.open(&page, "");
    let cards = browser.see("texts('h3').slice(0, 2)");
    assert_eq!(cards, json!(["Where the time went", "How far to trust it"]));
    let time = browser.see("[cells('Self'), cells('Function')]");
    assert_eq!(time, json!([["100.00%"], ["spin"]]));
    let trust = browser.see("texts('.findings li')[0]");
    assert_eq!(trust, "branches explain 100.0% of the time");
    let tabs = "Overview,Functions,Branches,Unpredictable,Indirect targets,Function pairs,Blocks";
    assert_eq!(browser.see("texts('nav a').join()"), tabs);

    browser.click("named('nav a', 'Branches')");
    browser.click("named('th a', 'Taken')");
    let branch = "named('td a', 'spin+0x9')";
    assert_eq!(browser.open_in_new_tab(branch), "#code/spin+0x9");
    browser.click(branch);
    let place = "[location.hash, texts('h2'), chosen(), document.activeElement.dataset.at]";
    let in_spin = json!(["#code/spin+0x9", ["spin"], ["0x9"], "0x9"]);
    assert_eq!(browser.see(place), in_spin);
    let both_names = browser.see("texts('.row.selected :is(.at, .vaddr)')");
    assert_eq!(
        both_names,
        json!(["+0x9", format!("{:x}", scene.vaddr(SKIP[0]))])
    );
    browser.reload();
    assert_eq!(browser.see(place), in_spin);

    browser.click("named('.listing a', 'leaf')");
    assert_eq!(browser.see("texts('h2')"), json!(["leaf"]));
    browser.back();
    assert_eq!(browser.see("chosen()"), json!(["0xb"]));
    browser.back();
    assert_eq!(
        browser
            .see("[location.hash, cells('Taken').slice(0, 3), document.activeElement.textContent]"),
        json!(["#branches?sort=-taken", ["100.0%", "33.3%", ""], "spin+0x9"])
    );

    let crawl = browser.see("crawl()");
    assert_eq!(crawl["dead"], json!([]));
    assert!(crawl["links"].as_u64() > Some(20), "{crawl}");
    assert_eq!(
        browser.see("performance.getEntriesByType('resource').length"),
        0
    );

    // A saved link means the same in a page that is ranked in another way.
    let page = page_of(&recording, "--sort mispredicts --limit 1");
    browser.open(&page, "#code/spin+0x9");
    assert_eq!(browser.see(place), in_spin);
    for (fragment, text) in [
        ("#code/spin+9", "taken 33.3%"),
        ("#code/SPI", "was seen to run:spin"),
        ("#code/spin+0x999", "is outside this function"),
        ("#code/100%", "No function of this profile"),
        ("#f0b4", "No such view"),
    ] {
        browser.open(&page, fragment);
        assert_eq!(browser.see(&format!("says('{text}')")), true, "{fragment}");
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn tables_sort_by_true_values_and_own_up_to_the_rows_that_they_lack() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let scene = Scene::new();
    let once = [("other", 1), ("spin", 20)];
    // The first two rates both show as 33.3%, and the branch that ran once is always missed.
    let branches = [
        (REPEAT, 333, 667),
        (SKIP, 100, 200),
        (CALL, 9, 1),
        (once, 1, 0),
    ];
    let stacks = branches.into_iter().flat_map(|(ends, missed, predicted)| {
        let stack = |flags| vec![scene.branch(ends, flags)];
        let missed = vec![stack(BranchFlags::MISPREDICTED); missed];
        [missed, vec![stack(BranchFlags::PREDICTED); predicted]].concat()
    });
    let recording = scene.record("run", &scene::event(StackKind::Consecutive), stacks);
    browser.open(&page_of(&recording, ""), "#branches");
    let mut sorted_by = |title: &str| {
        browser.click(&format!("named('th a', '{title}')"));
        browser.see("cells('Source').join(' ')")
    };
    assert_eq!(
        sorted_by("Mispredicts"),
        "spin+0x16 spin+0x9 spin+0xb other+0x1"
    );
    assert_eq!(
        sorted_by("Mispredict rate"),
        "other+0x1 spin+0xb spin+0x9 spin+0x16"
    );
    assert_eq!(sorted_by("Source"), "other+0x1 spin+0x9 spin+0xb spin+0x16");
    browser.press("Enter");
    assert_eq!(browser.see(&numbers("Count")), json!([1000, 10, 300, 1]));

    browser.click("named('summary', 'What the columns mean')");
    let explained = "texts('details[open] li').find((it) => it.startsWith('Mispredict rate'))";
    assert!(
        browser
            .see(explained)
            .as_str()
            .unwrap()
            .contains("times that the branch was taken")
    );

    browser.type_text("/ OTHER");
    browser.reload();
    assert_eq!(browser.see("cells('Source')"), json!(["other+0x1"]));

    browser.open(&page_of(&recording, "--limit 2"), "#branches");
    browser.type_text("/other");
    let told = "[cells('Source'), says('only the first 2 of 4 branches'), texts('.names a')]";
    assert_eq!(browser.see(told), json!([[], true, ["other"]]));
    browser.press("Enter");
    browser.press("Enter");
    assert_eq!(
        browser.see("[texts('h2'), $$('.instruction').length]"),
        json!([["other"], 2])
    );
}

#[test]
fn real_branch_records_give_the_figures_of_report_and_can_be_followed_without_their_binary() {
    let Some((folder, mut browser)) = support::public_recordings().zip(Browser::start()) else {
        return;
    };
    let (recording, scratch) = (
        folder.join("many-mispredicts.data"),
        tempfile::tempdir().unwrap(),
    );
    let page = scratch.path().join("page.html");
    succeed(&mut report(&recording, &page));
    for (fragment, title, options, key) in [
        (
            "#branches?sort=-mispredicts",
            "Mispredicts",
            "--sort mispredicts",
            "mispredicts",
        ),
        (
            "#unpredictable",
            "Estimated misses",
            "--by unpredictable",
            "estimated_misses",
        ),
    ] {
        browser.open(&page, fragment);
        let rows = rows_of(&recording, &format!("{options} --limit 200"));
        let expected = Value::from_iter(rows.iter().map(|row| row[key].clone()));
        assert_eq!(browser.see(&numbers(title)), expected);
    }
    assert_eq!(
        browser.see("says('an estimate from the path before each branch')"),
        true
    );
    browser.click("$('td a')");
    let branch = browser.see("location.hash.replace('#code/', '')");
    assert_eq!(browser.see("cells('Source')[0]"), branch);
    browser.click("$('td[data-title=Target] a')");
    assert_eq!(browser.see("says('Blocks that start at')"), true);

    browser.open(&page, "#branches");
    browser.click("named('button', 'Show more')");
    assert_eq!(
        browser.see("cells('Count').length"),
        rows_of(&recording, "").len()
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn no_file_is_lost_and_source_can_be_left_out() {
    let scene = Scene::new();
    let recording = spinning(&scene, StackKind::Consecutive);
    assert!(fail(&mut report(&recording, &recording)).contains("is a recording"));
    let page = page_of(&recording, "");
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
            assert!(page.contains(r#""id":"functions""#), "{}", path.display());
        }
    }
}
