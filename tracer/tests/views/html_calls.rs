//! Callers and callees in the HTML report, cut and deep stacks, and both sides of two builds.

use serde_json::json;
use tracer::abi::attr::SampleType;
use tracer::model::{Event, Sample, StackKind};

use crate::browser::Browser;
use crate::fixtures::Program;
use crate::html::page_of;
use crate::html_answers::diff_page;
use crate::scene::{self, Scene};
use crate::support::{self, privileged, succeed};

/// An expression for the rows of the card with this title.
fn rows_in(card: &str) -> String {
    format!(
        "[...named('h3', '{card}').parentNode.querySelectorAll('tbody tr')]
            .map((row) => [...row.cells].slice(0, 4).map((it) => it.textContent).join(' '))"
    )
}

#[test]
fn callers_and_callees_are_summed_and_no_stack_looks_whole_that_is_not() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let program = Program::build("gcc -O2", "versions.c", folder.path());
    let deep = format!("main {}hinted", "dispatch ".repeat(300));
    let stacks = [
        (3, "main edited search"),
        (2, "main dispatch edited search"),
        (1, "main search"),
        (2, "[cut] search"),
        (2, &deep),
    ];
    let page = page_of(
        &program.record_folded(folder.path().join("run"), &stacks),
        "",
    );
    for width in [1280, 360] {
        browser.resize(width);
        browser.open(&page, "#flame?search=search");
        browser.click("named('.names a', 'Who calls it')");
        assert_eq!(
            browser.see(&rows_in("Callers")),
            json!([
                "62.50% 50.0% 5 edited",
                "25.00% 20.0% 2 [cut]",
                "12.50% 10.0% 1 main"
            ])
        );
        assert_eq!(
            browser.see("document.documentElement.scrollWidth <= innerWidth"),
            true
        );
    }
    browser.click("named('td a', 'main')");
    assert_eq!(
        browser.see(&rows_in("Callees"))[0],
        "50.00% 40.0% 4 dispatch"
    );
    browser.press("c");
    assert_eq!(browser.see("location.hash"), "#code/main");

    browser.open(&page, "#functions");
    assert_eq!(browser.see("cells('Function').includes('[cut]')"), false);
    browser.open(&page, "#flame");
    let seen = "[texts('.flame .cut'), texts('.flame a').includes('[deeper frames]'), says('[cut] stands for')]";
    assert_eq!(browser.see(seen), json!([["[cut]"], true, true]));
    browser.open(&page, "#calls/hinted");
    assert_eq!(
        browser.see(&rows_in("Callers")),
        json!(["100.00% 20.0% 2 dispatch"])
    );
}

#[test]
fn the_flame_graph_follows_the_window_and_a_search_tells_what_the_zoom_hides() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let program = Program::build("gcc -O2", "versions.c", folder.path());
    let stacks = [
        (150, "main search"),
        (49, "main dispatch hinted"),
        (1, "main edited"),
    ];
    let page = page_of(
        &program.record_folded(folder.path().join("run"), &stacks),
        "",
    );
    browser.open(&page, "#flame");
    let has_narrowest = "texts('.flame a').includes('edited')";
    for (width, is_drawn) in [(360, false), (1280, true)] {
        browser.resize(width);
        assert_eq!(browser.see(has_narrowest), is_drawn);
    }
    browser.click("named('.flame a', 'search')");
    browser.type_text("/hinted");
    assert_eq!(
        browser.see("says('None of them is in the zoomed part')"),
        true
    );
    browser.press("Escape");
    assert_eq!(
        browser.see("[location.hash, $('input').value]"),
        json!(["#flame", ""])
    );
    browser.click("named('.flame a', 'search')");
    browser.type_text("/hinted");
    browser.click("named('a', 'Show all matches')");
    assert_eq!(browser.see("texts('.flame .match')"), json!(["hinted"]));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_second_event_has_its_own_flame_graph_and_stays_out_of_the_time() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let (scene, mut event) = (Scene::new(), scene::event(StackKind::Consecutive));
    let recordings = [("cpu-clock", "leaf"), ("page-faults", "other")].map(|(name, function)| {
        std::sync::Arc::make_mut(&mut event).name = name.into();
        let call_chain = vec![scene.at((function, 0)), scene.at(("spin", 16))];
        let sample = scene::sample(&event, 1000, call_chain[0], Vec::new());
        let mut events = scene.events(&event, []);
        events.push(Event::Sample(Sample {
            call_chain,
            ..sample
        }));
        let mut attr = scene::attr();
        attr.sample_type |= SampleType::CALLCHAIN;
        scene::write(&scene.path(name), attr, &event, &events);
        scene.path(name)
    });
    let page = page_of(&recordings[0], recordings[1].to_str().unwrap());
    browser.open(&page, "#calls/spin");
    assert_eq!(
        browser.see(&rows_in("Callees")),
        json!(["100.00% 100.0% 1 leaf"])
    );
    browser.open(&page, "#flame");
    assert_eq!(
        browser.see("texts('.flame .user')"),
        json!(["spin", "leaf"])
    );
    browser.click("named('.bar a', 'page-faults')");
    assert_eq!(
        browser.see("texts('.flame .user')"),
        json!(["spin", "other"])
    );
    assert_eq!(browser.see("crawl()")["dead"], json!([]));
}

#[test]
fn a_diff_pairs_functions_that_have_no_samples_and_greys_what_is_no_finding() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let runs: [(_, &[_]); 2] = [
        (
            "gcc -O2",
            &[
                (915, "main search"),
                (84, "main dispatch edited"),
                (1, "main hinted"),
            ],
        ),
        (
            "gcc -O2 -DLATER",
            &[
                (696, "main search"),
                (84, "main dispatch edited"),
                (220, "main dispatch added"),
            ],
        ),
    ];
    let [old, new] = [0, 1].map(|side| {
        let (folder, (compiler, stacks)) = (folders[side].path(), runs[side]);
        Program::build(compiler, "versions.c", folder).record_folded(folder.join("run"), stacks)
    });
    let page = diff_page(&old, &new, "");
    browser.open(&page, "");
    let first = "['Old', 'New', 'Function'].map((it) => cells(it)[0])";
    assert_eq!(browser.see(first), json!(["8.40%", "30.40%", "dispatch"]));
    assert_eq!(browser.see("says('CPU time went from')"), true);
    browser.open(&page, "#function-changes");
    assert_eq!(
        browser.see("[texts('.minor [data-title=\"Function\"]').sort(), texts('.minor [data-title=Note]'), hardToRead()]"),
        json!([["edited", "hinted", "main"], ["", "", ""], []])
    );
    browser.open(&page, "#new-calls/dispatch");
    assert_eq!(
        browser.see(&rows_in("Callees")),
        json!(["0.00% 22.00% +22.00 added", "8.40% 8.40% +0.00 edited"])
    );
    assert_eq!(browser.see("crawl()")["dead"], json!([]));

    // A table that is cut still pairs the functions that it lacks.
    browser.open(&diff_page(&old, &new, "--limit 1"), "#function-changes");
    assert_eq!(browser.see("says('only the first 1 of 6 functions')"), true);
    browser.see("location.hash = '#old-code/hinted'");
    assert_eq!(
        browser.see("texts('.about :is(h2, h3)')"),
        json!(["Old: hinted", "New: hinted"])
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn the_sides_of_two_builds_stay_level_and_steps_neither_stick_nor_fill_the_history() {
    let Some(mut browser) = privileged().then(Browser::start).flatten() else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let [old, new] = [("old", ""), ("new", "-DLATER")].map(|(name, flags)| {
        let (compiler, program) = (format!("gcc -O2 -g {flags}"), folder.path().join(name));
        let recording = program.with_extension("data");
        support::compile(&compiler, "versions.c", &program);
        let mut run = support::tracer();
        run.args("run --lbr --source lookahead -F 1000 -n 500 -o".split(' '));
        succeed(
            run.arg(&recording)
                .arg("--")
                .arg(&program)
                .arg("9000000000"),
        );
        recording
    });
    let page = diff_page(&old, &new, "");
    // The later `edited` has a new branch before the two that both have.
    browser.open(&page, "#branch-changes?filter=edited");
    browser.click("$$('.minor [data-title=\"Old branch\"] a').at(-1)");
    let tops = "$$('.row.selected').map((it) => Math.round(box(it).top))";
    let seen = browser.see(&format!("[{tops}, $('.path').textContent]"));
    assert!(seen[0][0].is_number() && seen[0][0] == seen[0][1], "{seen}");
    assert!(
        seen[1].as_str().unwrap().contains("not significant"),
        "{seen}"
    );
    assert_eq!(
        browser.see("$$('.source .position:first-child').every(isUncovered)"),
        true
    );

    browser.resize(360);
    browser.open(&page, "#function-changes?filter=search");
    browser.click("$('[data-title=\"Function\"] a')");
    let state = "[history.length, JSON.stringify(box($('.tools a')))]";
    let (before, in_loop) = (browser.see(state), browser.see("chosen()[1]"));
    let ways_on = "new Set($$('[data-key=n], [data-key=l]').map((it) => it.hash)).size";
    assert_eq!(
        browser.see(&format!("[{ways_on}, $$('[data-key=l]').length]")),
        json!([1, 1])
    );
    browser.click("$('[data-key=n]')");
    assert_ne!(browser.see("chosen().at(-1)"), in_loop);
    assert_eq!(browser.see(state), before);
    browser.see("$('.listing').scrollTop = 20");
    assert_eq!(
        browser.see("new Set($$('.listing').map((it) => it.scrollTop)).size"),
        1
    );
}
