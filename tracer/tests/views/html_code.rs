//! A function's code in the HTML report: its graph, its hot path, and what is left out.

use std::path::{Path, PathBuf};

use serde_json::json;
use tracer::model::{Branch, BranchFlags, RuntimeAddr, StackKind};

use crate::browser::Browser;
use crate::fixtures::{Program, spinning};
use crate::html::page_of;
use crate::scene::Scene;

const ROOMS: u64 = 100;

fn room(number: u64) -> u64 {
    16 + 16 * number
}

/// Rounds through `maze.S`. Every room's jump is taken, but for that of room 5 in one round.
fn maze(folder: &Path) -> PathBuf {
    let program = Program::build("gcc -Wl,--build-id", "maze.S", folder);
    let branch = |from: u64, to: u64| Branch {
        from: RuntimeAddr(program.at("main").0 + from),
        to: RuntimeAddr(program.at("main").0 + to),
        flags: BranchFlags(0),
    };
    let round = |number: u64| {
        let rooms = (0..ROOMS).filter(|&it| (number, it) != (0, 5));
        let jumps = rooms.map(|it| branch(room(it) + 2, room(it + 1)));
        let repeat = [branch(room(ROOMS), room(0))];
        Vec::from_iter(repeat.into_iter().chain(jumps).chain(repeat).rev())
    };
    let ip = RuntimeAddr(program.at("main").0 + room(0));
    program.record_branches(folder.join("maze.data"), ip, (0..4).map(round))
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_weighted_graph_stands_beside_the_code_and_nothing_moves_under_the_pointer() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let scene = Scene::new();
    let page = page_of(&spinning(&scene, StackKind::Consecutive), "");
    browser.open(&page, "#code/spin");
    assert_eq!(
        browser
            .see("$$('.flow').map(({ dataset: it }) => `${it.from}>${it.to} ${it.count}`).sort()"),
        json!(["1>2 20", "1>4 10", "2>3 20", "3>4 20", "4>5 30", "5>1 30"])
    );
    let width = |count| format!("+$('[data-count=\"{count}\"] path').getAttribute('stroke-width')");
    let [thin, middle, thick] = [10, 20, 30].map(width);
    assert_eq!(
        browser.see(&format!("{thin} < {middle} && {middle} < {thick}")),
        true
    );
    assert_eq!(
        browser.see("box($('.listing')).right <= box($('.graph')).left + 1"),
        true
    );
    browser.click("$('svg [data-block=\"2\"]')");
    assert_eq!(
        browser.see("[chosen(), $('svg a.selected').dataset.block]"),
        json!([["0xb"], "2"])
    );
    assert_eq!(
        browser.see("texts('.block:has([data-at=\"0x12\"]) .exit a')"),
        json!(["leaf", "other"])
    );

    browser.press("s");
    assert_eq!(browser.see("chosen()"), json!(["0x18"]));

    let address = "$('[data-at=\"0x14\"] .vaddr')";
    let top = browser.see(&format!("box({address}).top"));
    browser.double_click(address);
    let selected = browser.see("getSelection().toString().trim()");
    assert_eq!(selected, format!("{:x}", scene.vaddr(("spin", 20))));
    browser.double_click("$('[data-at=\"0x14\"] .at')");
    assert_eq!(
        browser.see(&format!("[box({address}).top, chosen()]")),
        json!([top, ["0x14"]])
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn the_hot_path_leads_through_hundreds_of_blocks_and_all_that_is_left_out_is_marked() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let page = page_of(&maze(folder.path()), "");
    browser.open(&page, "");
    // No trace holds the entry of `main`.
    browser.click("named('td a', 'main')");
    assert_eq!(browser.see("chosen()"), json!(["0x10"]));
    assert_eq!(
        browser.see("says('Part 1 of 4: 32 of 102 blocks that ran')"),
        true
    );
    assert_eq!(
        browser.see("texts('svg .marks').sort()"),
        json!(["⋯ 1 in", "⋯ 1 out"])
    );
    let folded = "texts('.fold').reduce((all, it) => all + Number(/(\\d+) blocks? that ran/.exec(it)?.[1] ?? 0), 0)";
    let ran = format!("$$('.block:not(.cold)').length + {folded}");
    assert_eq!(
        browser.see(&format!("[{folded} > 60, {ran}]")),
        json!([true, 102])
    );

    let in_view =
        "isUncovered($('.row.selected .at')) && isUncovered($('svg a.selected rect').parentNode)";
    for number in 1..=40 {
        browser.press("n");
        let seen = browser.see(&format!("[chosen(), {in_view}]"));
        assert_eq!(seen, json!([[format!("{:#x}", room(number))], true]));
    }
    browser.press("p");
    assert_eq!(
        browser.see("chosen()"),
        json!([format!("{:#x}", room(39) + 2)])
    );
    browser.press("Tab");
    browser.press("Enter");
    assert_eq!(browser.see("chosen()"), json!([format!("{:#x}", room(40))]));
    browser.press("a");
    assert_eq!(browser.see(&format!("[{folded}, {ran}]")), json!([0, 102]));

    browser.open(&page, &format!("#code/main+{}", room(ROOMS)));
    browser.click("$('.row.selected .text a')");
    assert_eq!(browser.see("chosen()"), json!(["0x10"]));
    browser.open(&page, &format!("#code/main+{}", room(50) + 4));
    let fold = "⋯ 12 instructions not seen to run, and not in this page";
    assert_eq!(browser.see("chosen()"), json!([fold]));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn no_hot_path_is_made_up_where_the_counts_are_not_known() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let scene = Scene::new();
    let page = page_of(&spinning(&scene, StackKind::Filtered), "");
    browser.open(&page, "#code/spin+0x9");
    let seen =
        "[texts('.path a'), $$('[data-key=n]').length, says('are not known'), says('taken 20×')]";
    assert_eq!(browser.see(seen), json!([["+0x6"], 0, true, true]));
    assert_eq!(browser.see("crawl()")["dead"], json!([]));
}
