//! The flame graph of the HTML report, and names that are long, shared, missing or look like markup.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::browser::Browser;
use crate::fixtures::Program;
use crate::html::page_of;
use crate::support::succeed;

const LESS: &str = "_ZltRK5ShapeS1_";
const OF_INT: &str = "_Z7measurei";
const OF_DOUBLE: &str = "_Z7measured";
const GROW: &str = "_Z4growI5ShapeEmRT_m";
const MARKUP: &str = "</script><svg onload=\"alert(1)\">'&amp;+0x1?#%";

fn shapes(folder: &Path, renames: &[(&str, &str)]) -> Program {
    let path = Program::build("g++ -O2 -g", "shapes.cpp", folder).path;
    let renames = renames
        .iter()
        .map(|(old, new)| format!("--redefine-sym={old}={new}"));
    succeed(Command::new("objcopy").args(renames).arg(&path));
    Program::open(path)
}

fn record(program: &Program, stacks: &[&[&str]]) -> PathBuf {
    program.record(program.path.with_file_name("<b>.data"), stacks)
}

#[test]
fn the_flame_graph_zooms_searches_resets_and_leads_to_code_by_mouse_or_keyboard() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let mut stacks: Vec<&[_]> = vec![&[LESS, "main"]; 500];
    stacks.extend([&[GROW, GROW, "main"][..]; 250]);
    stacks.extend([&["main"][..]; 249]);
    stacks.push(&[OF_INT, "main"]);
    let page = page_of(&record(&shapes(folder.path(), &[]), &stacks), "");
    browser.open(&page, "#flame");
    let widths = "$$('.flame .user').map((it) => `${it.textContent} ${Math.round(100 * box(it).width / box(it.parentNode).width)}`)";
    let whole = json!([
        "main 100",
        "operator< 50",
        "grow<Shape> 25",
        "grow<Shape> 25"
    ]);
    assert_eq!(browser.see(widths), whole);
    browser.click("named('.flame a', 'operator<')");
    browser.reload();
    assert_eq!(browser.see(widths), json!(["main 100", "operator< 100"]));
    browser.click("$('[data-key=Escape]')");
    assert_eq!(browser.see(widths), whole);

    for key in ["ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight", "Enter"] {
        browser.press(key);
    }
    assert_eq!(
        browser.see(widths),
        json!(["main 100", "grow<Shape> 100", "grow<Shape> 100"])
    );
    browser.press("c");
    assert_eq!(
        browser.see("[texts('h2'), chosen()]"),
        json!([["grow<Shape>"], ["0x0"]])
    );
    browser.back();
    browser.press("Escape");
    assert_eq!(browser.see(widths), whole);

    // A recursive function counts once.
    browser.type_text("/GROW");
    assert_eq!(
        browser.see("[says('25.00% of the call stacks'), $$('.match').length]"),
        json!([true, 2])
    );
    // A frame that is too narrow to draw is still found.
    browser.open(&page, "#flame?search=measure");
    assert_eq!(
        browser.see("[says('0.10% of the call stacks'), $$('.rest.match').length]"),
        json!([true, 1])
    );
    browser.click("named('a', 'Zoom to it')");
    assert_eq!(browser.see("$$('.flame a.match').length"), 1);
}

#[test]
fn any_name_stays_text_has_an_address_of_its_own_and_fits_any_window() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let long = format!(
        "std::table<{}int{}>::rehash",
        "std::pair<long, ".repeat(60),
        ">".repeat(60)
    );
    let program = shapes(folder.path(), &[(GROW, MARKUP), ("_start", &long)]);
    let stacks: [&[&str]; 5] = [
        &[&long],
        &[&long],
        &[MARKUP, "main"],
        &[OF_INT, LESS],
        &[OF_DOUBLE],
    ];
    let page = page_of(&record(&program, &stacks), "");
    browser.open(&page, "");
    assert_eq!(browser.see("document.title"), "<b>.data · tracer");
    assert_eq!(browser.see("crawl()")["dead"], json!([]));
    for name in [MARKUP, "measure(int)", "measure(double)", "operator<"] {
        browser.open(&page, "#functions");
        browser.click(&format!("named('td a', {})", json!(name)));
        browser.reload();
        let seen = "[texts('h2'), $$('.instruction').length > 0, $$('img, [onload], h1 b').length]";
        assert_eq!(browser.see(seen), json!([[name], true, 0]));
    }
    assert_eq!(browser.see("says('// </script><img src=x onerror=')"), true);
    browser.open(&page, "#code/measure");
    assert_eq!(
        browser.see("texts('.names a').sort()"),
        json!(["measure(double)", "measure(int)"])
    );

    for typed in ["table::rehash", "std::table<…>::rehash"] {
        browser.open(&page, &format!("#functions?filter={typed}"));
        assert_eq!(
            browser.see("cells('Function')"),
            json!(["std::table<pair<long, pair<long, pair<…>>>>::rehash"])
        );
    }

    for width in [1280, 360] {
        browser.resize(width);
        browser.open(&page, "#functions");
        let name = "$('td a .last')";
        let seen = format!(
            "[{name}.textContent, isUncovered({name}), {name}.scrollWidth <= {name}.clientWidth]"
        );
        assert_eq!(
            browser.see(&seen),
            json!(["::rehash", true, true]),
            "{width}"
        );
        assert_eq!(browser.see("box($('td a')).height < 20"), true);
        browser.click("$('td a')");
        assert_eq!(
            browser.see("box($('.listing')).width > innerWidth / 2"),
            true
        );
        let code = browser.see("location.hash");
        for (fragment, theme) in ["", "#functions", "#flame", code.as_str().unwrap()]
            .iter()
            .flat_map(|it| [(it, "light"), (it, "dark")])
        {
            browser.prefer_theme(theme);
            browser.see(&format!("location.hash = {}", json!(fragment)));
            let seen =
                browser.see("[document.documentElement.scrollWidth <= innerWidth, hardToRead()]");
            assert_eq!(seen, json!([true, []]), "{fragment} {theme} {width}");
        }
    }
}

#[test]
fn a_search_for_an_inlined_function_leads_to_where_it_ran() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let program = Program::build(
        "gcc -O2 -g -fcf-protection=none",
        "inlining.c",
        folder.path(),
    );
    browser.open(&page_of(&record(&program, &[&["work"]]), ""), "");
    browser.type_text("/inner");
    assert_eq!(
        browser.see("texts('.names .faint')"),
        json!(["has inner inlined"])
    );
    browser.click("$('.names a')");
    assert_eq!(browser.see("texts('h2')"), json!(["work"]));
}

#[test]
fn the_functions_of_a_stripped_binary_are_named_by_their_addresses() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let program = shapes(folder.path(), &[]);
    let recording = record(&program, &[&[GROW, "main"]]);
    succeed(Command::new("strip").arg(&program.path));
    let (page, start) = (page_of(&recording, ""), program.range(GROW).start);
    browser.open(&page, "");
    assert_eq!(
        browser.see("says('100.0% of the time is in code without symbols')"),
        true
    );
    assert_eq!(browser.see("crawl()")["dead"], json!([]));
    browser.open(&page, &format!("#code/program+{:#x}", start + 1));
    assert_eq!(
        browser.see("texts('h2')"),
        json!([format!("program+{start:#x}")])
    );
}
