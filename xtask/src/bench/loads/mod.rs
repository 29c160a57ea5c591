//! Compares the measured times of loads with a program's own clock, and with cachegrind's model.

use std::cmp::Reverse;
use std::collections::HashMap;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::cmd;

use super::{Bench, counts, json_rows, measure, table};

/// Each pattern, and its KiB. The first row gives the time of a hit.
const CASES: [(&str, &str); 7] = [
    ("chase", "16"),
    ("chase", "256"),
    ("chase", "2048"),
    ("chase", "8192"),
    ("chase", "524288"),
    ("scan", "524288"),
    ("scatter", "524288"),
];
const WORST: usize = 10;

fn number(row: &Value, key: &str) -> f64 {
    row[key].as_f64().unwrap_or(f64::NAN)
}

pub fn run(Bench { sh, tracer, .. }: &Bench) -> Result<()> {
    sh.write_file("loads.c", include_str!("loads.c"))?;
    cmd!(sh, "gcc -O2 -g loads.c -o loads").quiet().run()?;
    let (mut rows, mut hit) = (Vec::new(), None);
    for (pattern, kib) in CASES {
        let record = cmd!(
            sh,
            "{tracer} run --mem -o run.data -- ./loads {pattern} {kib}"
        );
        let own: f64 = record.ignore_stderr().read()?.parse()?;
        let report = json_rows(cmd!(sh, "{tracer} report run.data --by load"))?;
        let in_loop = report.iter().filter(|row| row["ip"]["sym"] == pattern);
        let find = |key: &str| in_loop.clone().find(|row| row[key].is_string());
        let (load, global) = find("member")
            .zip(find("variable"))
            .context("a load is missing")?;
        rows.push([
            format!("{pattern}, {kib} KiB"),
            format!("{:.0}", own - *hit.get_or_insert(own)),
            format!("{:.0}", number(load, "latency_ns")),
            format!("{:.0}%", 100.0 * number(load, "miss_rate")),
            format!("{:.0}%", 100.0 * number(load, "share")),
            load["pattern"].as_str().unwrap_or_default().into(),
            format!("{:.0}%", 100.0 * number(global, "share")),
        ]);
    }
    let headings = [
        "Loads",
        "Own ns above a hit",
        "Latency",
        "Missed",
        "Share",
        "Pattern",
        "A hot global's share",
    ];
    table::print(headings, &rows);
    Ok(())
}

/// Cachegrind's model, as callgrind has it too, which can count by instruction. It has no prefetcher
/// and no TLB, and its last cache is this program's alone.
pub fn cachegrind(bench: &Bench) -> Result<()> {
    let (Bench { sh, tracer, .. }, programs) = (bench, counts::prepare(bench)?);
    let options = "--quiet --tool=callgrind --cache-sim=yes --LL=1048576,16,64 --dump-instr=yes
        --dump-line=no --compress-pos=no --compress-strings=no --callgrind-out-file=misses";
    for (name, file) in [("xz", "liblzma"), ("zstd", "zstd"), ("python3", "python3")] {
        let options = options.split_whitespace();
        measure::once(cmd!(sh, "{programs} {name} valgrind {options...}"))?;
        let mut modelled = Vec::from_iter(read_misses(&sh.read_file("misses")?, file));
        modelled.sort_by_key(|(address, misses)| Reverse((*misses, address.clone())));
        let all: u64 = modelled.iter().map(|it| it.1).sum();

        let five_times = r#"for _ in 1 2 3 4 5; do "$0" "$1"; done"#;
        measure::once(cmd!(
            sh,
            "{tracer} run --mem -F 1000 -o run.data -- sh -c {five_times} {programs} {name}"
        ))?;
        let mut report = json_rows(cmd!(sh, "{tracer} report run.data --by load"))?;
        report.retain(|row| {
            row["ip"]["dso"]
                .as_str()
                .is_some_and(|it| is_file(it, file))
        });
        let rank_of = |address: &str| report.iter().position(|row| row["ip"]["vaddr"] == address);
        let rows = modelled.iter().take(WORST).map(|(address, misses)| {
            let rank = rank_of(address);
            let cell = |show: &dyn Fn(&Value) -> String| {
                rank.map_or(String::new(), |it| show(&report[it]))
            };
            [
                address.clone(),
                format!("{:.1}%", 100.0 * *misses as f64 / all as f64),
                rank.map_or("none".into(), |it| (it + 1).to_string()),
                cell(&|row| format!("{:.1}%", 100.0 * number(row, "share"))),
                cell(&|row| format!("{:.0}", number(row, "latency_ns"))),
                cell(&|row| row["pattern"].as_str().unwrap_or_default().into()),
            ]
        });
        let headings = [
            name,
            "Of cachegrind's misses",
            "tracer's rank",
            "Share",
            "Latency",
            "Pattern",
        ];
        table::print(headings, &Vec::from_iter(rows));
    }
    Ok(())
}

fn is_file(path: &str, start: &str) -> bool {
    path.rsplit('/')
        .next()
        .is_some_and(|it| it.starts_with(start))
}

/// Each instruction's loads that missed the last cache, which is the eighth of its counts.
fn read_misses(text: &str, file: &str) -> HashMap<String, u64> {
    let (mut misses, mut is_in_file, mut lines) = (HashMap::new(), false, text.lines());
    while let Some(line) = lines.next() {
        let mut words = line.split(' ');
        match line.split_once('=') {
            Some(("ob", object)) => is_in_file = is_file(object, file),
            // The next line has the counts of the callee.
            Some(("calls", _)) => drop(lines.next()),
            None if is_in_file && line.starts_with("0x") => {
                let (address, count) = (words.next(), words.nth(7).and_then(|it| it.parse().ok()));
                *misses
                    .entry(address.unwrap_or_default().into())
                    .or_default() += count.unwrap_or(0);
            }
            _ => {}
        }
    }
    misses
}
