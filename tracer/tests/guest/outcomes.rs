//! Speculation and transaction flags, in each entry and in reports.

use serde_json::json;

use crate::player::{LIBRARY, address};
use crate::rig;
use crate::script::{Branch, SPECS, Script, branch, stacks};

fn cond() -> Branch {
    branch(
        "cond",
        address(&LIBRARY, "cond"),
        address(&LIBRARY, "_start"),
    )
}

#[test]
fn speculation_is_shown_and_wrong_paths_are_not_counted() {
    let _pmu = rig::pmu("zen4");
    let stack = SPECS.map(|spec| Branch {
        spec: Some(spec),
        mispredicted: Some(false),
        ..cond()
    });
    assert_eq!(
        stacks(&rig::record("--lbr", &Script::of(&[stack])).json_lines()),
        [stack]
    );
    let text = rig::read_back("script").stdout;
    assert!(SPECS.iter().all(|spec| text.contains(spec)), "{text}");
    let rows = rig::read_back("report --json").json_lines();
    assert_eq!(rows[0]["count"], 2);
    assert_eq!(
        rows[0]["spec"],
        json!({SPECS[0]: 1, SPECS[1]: 1, SPECS[2]: 1})
    );
}

#[test]
fn transactions_are_shown_and_counted() {
    let _pmu = rig::pmu("intel");
    let inside = Branch {
        in_tx: true,
        ..cond()
    };
    let stack = [
        cond(),
        Branch {
            abort: true,
            ..inside
        },
        inside,
    ];
    assert_eq!(
        stacks(&rig::record("--lbr", &Script::of(&[stack])).json_lines()),
        [stack]
    );
    let text = rig::read_back("script").stdout;
    assert_eq!(
        [text.matches("in_tx").count(), text.matches("abort").count()],
        [2, 1],
        "{text}"
    );
    let rows = rig::read_back("report --json").json_lines();
    assert_eq!(
        [&rows[0]["count"], &rows[0]["in_tx"], &rows[0]["aborts"]],
        [3, 2, 1]
    );
}
