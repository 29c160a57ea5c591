//! Reports on recordings that others made on real hardware.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use crate::support::{installed, public_recordings, succeed};
use crate::{report, words};

const COMPARED_WITH_PERF: [&str; 3] = [
    "perf-kernel.data",
    "perf.data.branch_stack_hw_index",
    "perf.data.branch-4.14",
];

#[test]
fn every_recording_adds_up_to_its_known_totals() {
    let Some(folder) = public_recordings() else {
        return;
    };
    let table = std::fs::read_to_string(folder.join("expected.tsv")).unwrap();
    for line in table.lines().skip(1) {
        let fields: Vec<_> = line.split('\t').collect();
        let [samples, branches] = [1, 2].map(|index| fields[index].parse::<u64>().unwrap());
        let finished = report(&folder.join(fields[0]), "--json");
        let counted: u64 = finished
            .json_lines()
            .iter()
            .map(|row| row["count"].as_u64().unwrap())
            .sum();
        let wrong_path = finished.summary()["wrong_path"].as_u64().unwrap();
        assert_eq!(
            counted + wrong_path + finished.summary()["repeated"].as_u64().unwrap_or(0),
            if branches == 0 { samples } else { branches },
            "{}",
            fields[0]
        );
        assert_eq!(
            finished.stderr.contains("flat profile"),
            branches == 0,
            "{}",
            fields[0]
        );
    }
}

#[test]
fn each_end_is_in_the_shared_object_that_perf_shows() {
    let Some(folder) = public_recordings().filter(|_| installed(&["perf"])) else {
        return;
    };
    let short = |end: &Value| {
        end["dso"]
            .as_str()
            .unwrap_or("[unknown]")
            .rsplit('/')
            .next()
            .unwrap()
            .to_owned()
    };
    for name in COMPARED_WITH_PERF {
        let recording = folder.join(name);
        let mut found = BTreeMap::new();
        for row in report(&recording, "--json").json_lines() {
            let pair = format!("{} {}", short(&row["from"]), short(&row["to"]));
            *found.entry(pair).or_insert(0) += row["count"].as_u64().unwrap();
        }
        let mut perf = Command::new("perf");
        perf.args(
            "report -f --stdio -q -b -F sample,dso_from,dso_to -s dso_from,dso_to -i".split(' '),
        )
        .arg(&recording);
        let lines = words(&succeed(&mut perf).stdout);
        let pairs = lines.iter().filter_map(|line| line.split_once(' '));
        let mut expected: BTreeMap<_, u64> = pairs
            .map(|(count, pair)| (pair.to_owned(), count.parse().unwrap()))
            .collect();
        // perf counts the null entries that pad a stack.
        expected.remove("[unknown] [unknown]");
        found.remove("[unknown] [unknown]");
        assert_eq!(found, expected, "{name}");
    }
}

#[test]
fn each_sample_is_in_the_mode_and_shared_object_that_perf_shows() {
    let Some(folder) = public_recordings().filter(|_| installed(&["perf"])) else {
        return;
    };
    for name in COMPARED_WITH_PERF {
        let recording = folder.join(name);
        let mut found = Vec::new();
        for row in report(&recording, "--by sample --json").json_lines() {
            let mode = if row["mode"] == "kernel" { "K" } else { "U" };
            let line = format!("{mode} ({})", row["ip"]["dso"].as_str().unwrap());
            found.extend(vec![line; row["count"].as_u64().unwrap() as usize]);
        }
        let mut perf = Command::new("perf");
        perf.args("script -f -G -F misc,ip,dso -i".split(' '));
        let without_ip = |line: &String| {
            let (mode, rest) = line.split_once(' ').unwrap();
            format!("{mode} {}", rest.split_once(' ').unwrap().1)
        };
        let lines = words(&succeed(perf.arg(&recording)).stdout);
        let mut expected = Vec::from_iter(lines.iter().map(without_ip));
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "{name}");
    }
}
