//! `recording.data` was made by the released program, with
//! `tracer run --lbr --depth 8 -g --user-regs ax,sp -n 12` on `programs/skewed.c`. The two `.jsonl`
//! files are what that program's `script --json` and `report --json` printed for it, without the binary.

use std::path::{Path, PathBuf};

use serde_json::Value;
use tracer::model::Event;
use tracer::perfdata::Reader;

use crate::support::{json, succeed, tracer};

fn recording() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/recording.data")
}

/// Whether `now` has every value that `released` has. It may have more keys.
pub fn keeps(now: &Value, released: &Value) -> bool {
    match (now, released) {
        (Value::Object(_), Value::Object(released)) => {
            released.iter().all(|(key, value)| keeps(&now[key], value))
        }
        (Value::Array(now), Value::Array(released)) => {
            now.len() == released.len() && now.iter().zip(released).all(|(a, b)| keeps(a, b))
        }
        _ => now == released,
    }
}

#[test]
fn it_opens_whole() {
    let mut reader = Reader::open(&recording()).unwrap();
    let mut depths = Vec::new();
    while let Some(event) = reader.next_event().unwrap() {
        if let Event::Sample(sample) = event {
            depths.push(sample.branches.len());
        }
    }
    assert_eq!(depths, [8; 12]);
    assert_eq!(reader.take_notices(), [""; 0]);
}

#[test]
fn script_and_report_give_every_value_that_they_gave_then() {
    for (command, released) in [
        ("script", include_str!("script.jsonl")),
        ("report", include_str!("report.jsonl")),
    ] {
        let now = succeed(tracer().args([command, "--json"]).arg(recording())).json_lines();
        assert_eq!(now.len(), released.lines().count(), "{command}");
        for (now, released) in now.iter().zip(released.lines().map(json)) {
            assert!(keeps(now, &released), "now: {now}\nreleased: {released}");
        }
    }
}
