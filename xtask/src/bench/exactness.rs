//! The long forms of the tests that compare the interpreter with the CPU. Any difference fails.

use anyhow::Result;
use xshell::cmd;

use super::{Bench, table};
use crate::folders;

pub fn run(bench: &Bench) -> Result<()> {
    let _workspace = bench.sh.push_dir(folders::workspace());
    let headings = ["Single-stepped", "Traces", "Branches, none false"];
    table::print(headings, &figures(bench, "no_branch_in_ten_million")?);
    let headings = [
        "Run on the CPU",
        "Instruction forms",
        "Cases, none different",
    ];
    table::print(headings, &figures(bench, "on_many_more_inputs")?);
    let headings = ["Decoded as in iced-x86", "Instructions", "Not modelled"];
    table::print(headings, &figures(bench, "decodes_as_in_iced")?);
    Ok(())
}

/// Runs the tests that match `filter`, which print lines of `compared NAME NUMBER NUMBER`.
pub fn figures(bench: &Bench, filter: &str) -> Result<Vec<[String; 3]>> {
    let test = cmd!(
        bench.sh,
        "cargo test --quiet --locked --package tracer-common --lib {filter}"
    );
    let output = test
        .args(["--", "--include-ignored", "--nocapture"])
        .quiet()
        .read()?;
    Ok(rows(&output))
}

/// The figures in what such tests have printed.
pub fn rows(output: &str) -> Vec<[String; 3]> {
    let row = |line: &str| {
        let words = line.split_once("compared ")?.1.split(' ').map(String::from);
        words.collect::<Vec<_>>().try_into().ok()
    };
    let mut rows: Vec<_> = output.lines().filter_map(row).collect();
    rows.sort();
    rows
}
