//! Compares the estimate of mispredictions with the time that sorting the data saves.

use anyhow::{Context, Result};
use xshell::cmd;

use crate::bench::{Bench, json_rows, measure, table};

pub fn run(Bench { sh, tracer, .. }: &Bench) -> Result<()> {
    sh.write_file("guesses.c", include_str!("guesses.c"))?;
    cmd!(sh, "gcc -O2 guesses.c -o guesses").quiet().run()?;
    let times = |argument: Option<&str>| -> Result<Vec<(String, f64)>> {
        let parse = |line: &str| {
            let (name, seconds) = line.split_once(' ')?;
            Some((name.into(), seconds.parse().ok()?))
        };
        let output = cmd!(sh, "./guesses {argument...}").read()?;
        Option::from_iter(output.lines().map(parse)).context("the program gave no times")
    };
    let both = times(None)?.into_iter().zip(times(Some("sorted"))?);
    let costs = Vec::from_iter(both.map(|((name, random), (_, sorted))| (name, random - sorted)));
    let all: f64 = costs.iter().map(|it| it.1).sum();
    measure::once(cmd!(sh, "{tracer} run --lbr -o run.data -- ./guesses"))?;
    let report = json_rows(cmd!(sh, "{tracer} report run.data --by unpredictable"))?;
    let rows = costs.iter().map(|(name, cost)| {
        let own = report.iter().filter(|row| row["from"]["sym"] == **name);
        let share: f64 = own.filter_map(|row| row["share"].as_f64()).sum();
        let percent = |share: f64| format!("{:.1}%", 100.0 * share);
        [name.clone(), percent(cost / all), percent(share)]
    });
    let headings = [
        "Branch",
        "Of the time that sorting saves",
        "Of the estimated misses",
    ];
    table::print(headings, &Vec::from_iter(rows));
    Ok(())
}
