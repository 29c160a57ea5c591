//! What the samples of `card.c`, `memory_kinds.c` and `fibers.c` must show, on any kernel.

use serde_json::Value;

/// How many of the traces in the thread `name` go to the function `target`.
pub fn traces_to(samples: &[Value], name: &str, target: &str) -> usize {
    let goes_there = |sample: &&Value| {
        let mut branches = sample["branches"].as_array().into_iter().flatten();
        sample["comm"] == name && branches.any(|it| it["to"]["sym"] == target)
    };
    samples.iter().filter(goes_there).count()
}

/// How many samples found the thread `name` in the function `symbol`, or in any user code.
fn landings(samples: &[Value], name: &str, symbol: Option<&str>) -> usize {
    let is_there = |it: &&Value| {
        it["comm"] == name
            && it["mode"] == "user"
            && symbol.is_none_or(|own| it["ip"]["sym"] == own)
    };
    samples.iter().filter(is_there).count()
}

/// `printed` has what `card.c` printed.
#[track_caller]
pub fn assert_card_was_never_read(samples: &[Value], printed: &str) {
    for way in ["memory", "data", "stack", "thread-pointer"] {
        assert!(printed.contains(&format!("{way} lost 0\n")), "{printed}");
        assert!(landings(samples, way, None) > 0, "no sample found {way}");
    }
}

/// Traces read each kind of memory rightly, except `secret`, which they cannot read at all.
#[track_caller]
pub fn assert_no_value_was_made_up(samples: &[Value], kinds: &str) {
    for kind in kinds.split(' ') {
        assert_eq!(traces_to(samples, kind, "unreached"), 0, "{kind}");
        assert!(
            landings(samples, kind, Some("check")) > 0,
            "no sample found {kind}"
        );
        if kind != "secret" {
            assert!(traces_to(samples, kind, "reached") > 0, "{kind}");
        }
    }
}

#[track_caller]
pub fn assert_no_fiber_was_mistaken(samples: &[Value]) {
    assert_eq!(traces_to(samples, "fibers", "unreached"), 0);
    assert!(landings(samples, "fibers", Some("run_fiber")) >= 10);
}
