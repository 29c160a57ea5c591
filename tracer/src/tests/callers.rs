//! The callers of a function, on paths and stacks whose every step is known.

use std::path::Path;

use crate::analysis::annotate::{Found, callers, find};
use crate::analysis::report::End;
use crate::binary::Search;
use crate::model::StackKind;
use crate::session::{Filter, Session};

use crate::fixtures::{CUT, Program, spinning};
use crate::scene::Scene;

/// Each caller's call site, calls and samples.
fn callers_of(recording: &Path, name: &str) -> Vec<(String, u64, u64)> {
    let profiled = Session::recordings([recording], Filter::default()).profile();
    let mut profile = profiled.unwrap().profile;
    let symbolizer = profile.symbolizer(Search::default());
    let Found::Exact(found) = find(&profile, &symbolizer, name, None) else {
        panic!("no function is called {name}");
    };
    let callers = callers(&profile, &symbolizer, found[0].function).into_iter();
    Vec::from_iter(callers.map(|it| {
        let site = End::marked(&symbolizer, it.call_site).to_string();
        (site, it.calls.count, it.samples.count)
    }))
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn direct_and_indirect_calls_add_up_and_lead_to_the_hottest_call() {
    let scene = Scene::new();
    let recording = spinning(&scene, StackKind::Consecutive);
    assert_eq!(
        callers_of(&recording, "leaf"),
        [("spin+0x12".into(), 50, 0)]
    );
    assert_eq!(
        callers_of(&recording, "other"),
        [("spin+0x12".into(), 10, 0)]
    );
    assert_eq!(callers_of(&recording, "spin"), []);
}

#[test]
fn a_call_stack_counts_once_for_each_caller_on_it() {
    let folder = tempfile::tempdir().unwrap();
    let program = Program::build("g++ -O2", "shapes.cpp", folder.path());
    let (of_int, of_double) = ("_Z7measurei", "_Z7measured");
    let stacks: [&[_]; 3] = [
        &[of_int, "main"],
        &[of_double, of_int, of_int, of_int, "main"],
        &[of_int, of_double, "main"],
    ];
    let recording = program.record(folder.path().join("data"), &stacks);
    let expected = [("main", 2), ("measure", 1), ("measure", 1)].map(|it| (it.0.into(), 0, it.1));
    assert_eq!(callers_of(&recording, of_int), expected);

    let cut = program.record(folder.path().join("cut"), &[&[of_int, CUT]]);
    assert_eq!(callers_of(&cut, of_int), [(CUT.into(), 0, 1)]);
}
