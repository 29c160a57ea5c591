//! perf notes each loss in two kinds of record, and every command counts it once.

use crate::craft::*;
use crate::support::{succeed, tracer};

const LOST_SAMPLES: u32 = 13;

#[test]
fn script_and_report_count_each_loss_once() {
    let by_kernel = |count, time| record(LOST, 0, &words(&[1, count, TASK, time]));
    let samples = |count, time| record(LOST_SAMPLES, 0, &words(&[count, TASK, time]));
    // perf's totals have no time. The kernel's own records of that kind tell of other losses.
    let recordings = [
        vec![
            by_kernel(30, 2),
            by_kernel(10, 3),
            samples(25, 0),
            samples(20, 0),
        ],
        vec![by_kernel(100, 2), round(), round(), samples(7, 3)],
    ];
    let folder = tempfile::tempdir().unwrap();
    let paths = ["a", "b"].map(|name| folder.path().join(name));
    for (path, mut records) in paths.iter().zip(recordings) {
        records.insert(0, sample(&[0x1000, TASK, 1]));
        std::fs::write(path, pipe(&RawAttr::new(128, IP_TID_TIME), &records)).unwrap();
    }
    for (command, inputs, lost) in [
        ("script", &paths[..1], 45),
        ("report", &paths[..1], 45),
        ("script", &paths[1..], 107),
        ("report", &paths[..], 45 + 107),
    ] {
        let summary = succeed(tracer().args([command, "--json"]).args(inputs)).summary();
        assert_eq!(summary["lost"], lost, "{command} {inputs:?}");
    }
}
