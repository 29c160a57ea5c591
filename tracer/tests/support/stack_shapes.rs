//! The call stacks that `stack_shapes.c` and `switches.go` must have, on any architecture.

use std::collections::BTreeSet;

use serde_json::Value;

/// The stacks of the samples whose innermost wanted frame is one of `tops`. Each is the names of
/// its wanted frames, innermost first and without repeats, and then `[cut]` if it is marked so.
pub fn stacks(samples: &[Value], tops: &[&str], wanted: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let stack = |sample: &Value| {
        let frames = sample["call_stack"].as_array()?.iter();
        let names = frames.filter_map(|it| Some(it["sym"].as_str()?.trim_end_matches(".abi0")));
        let mut names = Vec::from_iter(names.filter(|it| wanted(it)));
        names.dedup();
        names.extend((sample["call_stack_cut"] == true).then_some("[cut]"));
        tops.contains(names.first()?).then(|| names.join(" "))
    };
    samples.iter().filter_map(stack).collect()
}

#[track_caller]
fn assert_stacks(samples: &[Value], expected: &[&str]) {
    let words = || expected.iter().map(|it| it.split(' '));
    let tops = Vec::from_iter(words().filter_map(|mut it| it.next()));
    let found = stacks(samples, &tops, |name| {
        words().flatten().any(|it| it == name)
    });
    assert_eq!(found, expected.iter().map(|&it| it.into()).collect());
}

#[track_caller]
pub fn assert_shapes_in_c(samples: &[Value]) {
    assert_stacks(
        samples,
        &[
            "clock_reader main _start",
            "spin empty_frame main _start",
            "spin full_frame main _start",
            "spin full_frame in_thread",
            "spin full_frame forked in_thread",
            "spin handler interrupted main _start",
            "spin handler_aside interrupted main _start",
            "spin handler_bare interrupted main _start",
            "spin in_fiber",
            "spin too_deep [cut]",
            "spin opaque [cut]",
        ],
    );
    assert!(samples.iter().any(|it| it["ip"]["dso"] == "[vdso]"));
}

#[track_caller]
pub fn assert_shapes_in_go(samples: &[Value]) {
    // A signal of the runtime's own can come at any instruction, and has stacks of many shapes.
    let is_in_handler = |it: &Value| it["call_stack"].to_string().contains("runtime.sigtramp");
    assert_stacks(
        &Vec::from_iter(samples.iter().filter(|it| !is_in_handler(it)).cloned()),
        &[
            "c_spin c_outer runtime.cgocall main.main runtime.goexit",
            "main.calledBack c_outer runtime.cgocall main.main runtime.goexit",
            "runtime.callers.func1 main.asks main.main runtime.goexit",
        ],
    );
}
