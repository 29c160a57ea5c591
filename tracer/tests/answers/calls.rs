//! Time with callees, callers and callees, in reports and in diffs, on call stacks that are known.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixtures::{CUT, Program};
use crate::support::{self, fail, succeed, words};
use crate::{answer, can_record, record, tracer};

/// How many samples have each stack. A stack is written outermost first.
type Stacks<'a> = &'a [(usize, &'a str)];

struct Build {
    program: Program,
    folder: TempDir,
}

impl Build {
    fn new(flags: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let program = Program::build(&format!("gcc -O2 {flags}"), "versions.c", folder.path());
        Self { program, folder }
    }

    fn record(&self, name: &str, stacks: Stacks) -> PathBuf {
        (self.program).record_folded(self.folder.path().join(name), stacks)
    }
}

/// Each row's name under `end`, and its values for `keys`.
fn figures(words: &str, input: &Path, end: &str, keys: [&str; 2]) -> Value {
    let rows = answer(&format!("report --json {words}"), &[input]).json_lines();
    Value::from_iter((rows.iter()).map(|row| json!([row[end]["sym"], row[keys[0]], row[keys[1]]])))
}

fn neighbours(view: &str, name: &str, input: &Path) -> Value {
    let words = format!("--by {view} --symbol {name}");
    figures(&words, input, view, ["count", "share"])
}

const STACKS: Stacks = &[
    (4, "main dispatch search"),
    (2, "main dispatch dispatch dispatch hinted"),
    (1, "main search"),
    (2, "[cut] dispatch"),
    (1, "main edited search"),
];

#[test]
fn totals_count_a_recursion_once_and_rank_no_cut() {
    let build = Build::new("");
    let recording = build.record("run", STACKS);
    let totals = |words| figures(words, &recording, "ip", ["count", "total_share"]);
    let by_total = json!([
        ["dispatch", 2, 0.8],
        ["main", 0, 0.8],
        ["search", 6, 0.6],
        ["hinted", 2, 0.2],
        ["edited", 0, 0.1]
    ]);
    assert_eq!(totals("--by sample --sort total"), by_total);
    assert_eq!(totals("--sort TOTAL"), by_total);
    assert_eq!(totals("--by sample")[0], json!(["search", 6, 0.6]));
    let text = words(&answer("report --sort total", &[&recording]).stdout);
    assert_eq!(text[0], "Total Share Samples Mode Symbol Binary");
    assert_eq!(text[2], "80.00% 0.00% 0 user main program");
    let said = fail(&mut tracer("report --by block --sort total", &[&recording]));
    assert!(said.contains("--by sample"), "{said}");
}

#[test]
fn callers_and_callees_are_parts_of_the_functions_total() {
    let build = Build::new("");
    let recording = build.record("run", STACKS);
    assert_eq!(
        neighbours("caller", "dispatch", &recording),
        json!([["main", 6, 0.75], ["dispatch", 2, 0.25], [CUT, 2, 0.25]])
    );
    assert_eq!(
        neighbours("callee", "main", &recording),
        json!([
            ["dispatch", 6, 0.75],
            ["search", 1, 0.125],
            ["edited", 1, 0.125]
        ])
    );
    assert_eq!(neighbours("callee", "hinted", &recording), json!([]));
    let shown = answer("report --by caller --symbol dispatch", &[&recording]);
    assert_eq!(words(&shown.stdout)[3], "25.00% 2 [cut] [cut]");
    for told in [
        "in 80.0% of cpu-clock (8 samples); 25.0%",
        "[cut] stands for",
        "over 100%",
    ] {
        assert!(shown.stderr.contains(told), "{told}: {shown:?}");
    }
    for (words, cure) in [
        ("--by caller", "--symbol"),
        ("--by caller --symbol DISPATCH", "such as dispatch"),
        ("--by callee --symbol steady_dispatch", "--by sample"),
        ("--by callee --symbol main --dso libc", "main in libc"),
        (
            "--by callee --symbol main --sort cycles",
            "leave out --sort",
        ),
    ] {
        let said = fail(&mut tracer(&format!("report {words}"), &[&recording]));
        assert!(said.contains(cure), "{words}: {said}");
    }

    let name = format!("program+{:#x}", build.program.range("search").start);
    succeed(std::process::Command::new("strip").arg(&build.program.path));
    assert_eq!(neighbours("caller", &name, &recording)[0][1], 4);
}

#[test]
fn a_store_answers_as_a_recording_does() {
    let store = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/merged-store");
    let counts = |rows: Value| Value::from_iter((0..2).map(|it| json!([rows[it][0], rows[it][1]])));
    assert_eq!(
        counts(neighbours("callee", "_start", &store)),
        json!([["often", 4], ["seldom", 1]])
    );
    let first = figures("--sort total", &store, "ip", ["count", "total_share"])[0].take();
    assert_eq!([&first[0], &first[1]], [&json!("_start"), &json!(26)]);
    assert!(
        (first[2].as_f64().unwrap() - 31.0 / 36.0).abs() < 0.01,
        "{first}"
    );
}

#[test]
fn an_inlined_function_is_called_by_its_host_and_without_stacks_the_cure_is_named() {
    if !can_record() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let compiler = "gcc -O1 -g -fno-omit-frame-pointer";
    let program = support::compile(compiler, "layers.c", folder.path().join("layers"));
    let recording = record("stacks", "-g", 20, &program, "");
    assert_eq!(neighbours("caller", "inlined", &recording)[0][0], "outer");
    assert_eq!(neighbours("callee", "inlined", &recording)[0][0], "inner");

    let flat = record("flat", "", 20, &program, "");
    for words in ["report --sort total", "report --by caller --symbol inner"] {
        assert!(fail(&mut tracer(words, &[&flat])).contains("record with -g"));
    }
    let rows = answer("report --by sample --json", &[&flat]).stdout;
    assert!(
        rows.contains("inner") && !rows.contains("total_share"),
        "{rows}"
    );
    let diff = answer("diff --json", &[&recording, &flat]);
    assert!(diff.stderr.contains("only one side") && !diff.stdout.contains("total_share"));
}

/// The significant rows in order, each as its function and what its change follows.
fn findings(old: &Path, new: &Path) -> Vec<String> {
    let rows = answer("diff --json", &[old, new]).json_lines();
    let significant = rows.iter().filter(|row| row["significant"] == true);
    Vec::from_iter(significant.map(|row| {
        let parts = ["function", "follows", "follows_function"].map(|key| row[key].as_str());
        Vec::from_iter(parts.into_iter().flatten()).join(" ")
    }))
}

#[test]
fn a_diff_leads_with_the_function_that_took_up_a_new_call() {
    let builds = ["", "-DLATER"].map(Build::new);
    let steady = (900, "main search");
    let old = [steady, (100, "main dispatch edited"), (1, "main hinted")];
    let new = [
        steady,
        (100, "main dispatch edited"),
        (1500, "main dispatch edited added"),
    ];
    let [old, new] = [builds[0].record("old", &old), builds[1].record("new", &new)];
    let expected = [
        "edited",
        "dispatch callee edited",
        "added caller edited",
        "search others",
    ];
    for found in [findings(&old, &new), findings(&new, &old)] {
        let sorted = |names: &[&str]| {
            std::collections::BTreeSet::from_iter(names.iter().map(|it| it.to_string()))
        };
        assert_eq!(
            [&found[0], &found[3]],
            [expected[0], expected[3]],
            "{found:?}"
        );
        assert_eq!(sorted(&[&found[1], &found[2]]), sorted(&expected[1..3]));
    }

    let diff = answer("diff --json", &[&old, &new]);
    let rows = diff.json_lines();
    let of = |name: &str| rows.iter().find(|row| row["function"] == name).unwrap();
    assert_eq!(
        of("edited")["new"],
        json!({"share": 0.04, "samples": 100, "total_share": 0.64, "cpu_time_ns": 1_600_000})
    );
    assert_eq!(of("main")["old"]["total_share"], 1.0);
    assert_eq!(of("added")["presence"], "new");
    // One sample that the other run lacks is no sign that a function has vanished.
    assert!(of("hinted").get("presence").is_none() && of("hinted")["new"]["samples"] == 0);
    assert_eq!(diff.summary()["new"]["cpu_time_ns"], 2_500_000);
    let text = answer("diff", &[&old, &new]);
    assert!(text.stderr.contains("(+149.8%)"), "{text:?}");
    assert!(text.stdout.contains("in its callee edited"), "{text:?}");
}

#[test]
fn in_runs_of_one_length_the_gain_leads_even_through_a_recursion() {
    let build = Build::new("");
    let run = |name, each| {
        let (first, second) = (
            "main dispatch edited dispatch search",
            "main edited dispatch hinted",
        );
        let rest = (2000 - 2 * each, "main steady_dispatch");
        build.record(name, &[(each, first), (each, second), rest])
    };
    let found = findings(&run("old", 85), &run("new", 304));
    assert_eq!(found.len(), 5, "{found:?}");
    assert!(["dispatch", "edited"].contains(&&*found[0]), "{found:?}");
    assert_eq!(found[4], "steady_dispatch");
}

#[test]
fn stacks_that_are_cut_on_one_side_are_no_change() {
    let build = Build::new("");
    let whole = build.record("whole", &[(1000, "main dispatch search")]);
    let cut = build.record(
        "cut",
        &[(400, "main dispatch search"), (600, "[cut] search")],
    );
    assert_eq!(findings(&whole, &cut), [""; 0]);
    let all = answer("diff --all --by function", &[&cut, &whole]).stdout;
    assert!(all.contains("dispatch") && !all.contains(CUT), "{all}");
}

#[test]
fn code_that_only_moved_into_a_callee_does_not_lead() {
    let build = Build::new("");
    let old = [
        (700, "main dispatch"),
        (200, "main search"),
        (100, "main edited"),
    ];
    let new = [
        (700, "main dispatch hinted"),
        (100, "main search"),
        (200, "main edited"),
    ];
    let found = findings(&build.record("old", &old), &build.record("new", &new));
    assert_eq!(found[..2], ["edited", "hinted caller dispatch"]);
}
