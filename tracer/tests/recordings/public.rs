//! Recordings that others made on real hardware, against what perf reads from them.

use std::fmt::Write;

use sha2::{Digest, Sha256};
use tracer::model::Sample;

use crate::{read, support};

fn digest<'a>(samples: impl Iterator<Item = &'a Sample>) -> String {
    let line = |sample: &Sample| {
        let mut line = format!("{} {:#x}", sample.task.unwrap().tid, sample.ip.unwrap().0);
        for branch in &sample.branches {
            write!(line, " {:#x}>{:#x}", branch.from.0, branch.to.0).unwrap();
        }
        line + "\n"
    };
    let mut lines: Vec<_> = samples.map(line).collect();
    lines.sort();
    let hash = Sha256::digest(lines.concat());
    hash[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn every_recording_gives_what_perf_gives() {
    let Some(folder) = support::public_recordings() else {
        return;
    };
    let table = std::fs::read_to_string(folder.join("expected.tsv")).unwrap();
    for row in table.lines().skip(1) {
        let expected: Vec<_> = row.split('\t').take(5).collect();
        let contents = read(&folder.join(expected[0])).unwrap();
        let flags = || {
            contents
                .samples()
                .flat_map(|it| &it.branches)
                .map(|it| it.flags)
        };
        let missed = flags().filter(|flags| flags.mispredicted() == Some(true));
        let found = [
            expected[0].to_owned(),
            contents.samples().count().to_string(),
            flags().count().to_string(),
            missed.count().to_string(),
            if expected[4] == "-" {
                "-".into()
            } else {
                digest(contents.samples())
            },
        ];
        assert_eq!(found, expected[..]);
        assert_eq!(contents.notices, [""; 0], "{}", expected[0]);
        let times = contents.samples().map(|sample| sample.time);
        assert!(times.is_sorted(), "{} is out of order", expected[0]);
    }
}
