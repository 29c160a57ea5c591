//! Counts and times the builds of one program, on the input that no profile has seen.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::{Build, Workload, callgrind};
use crate::bench::{measure, table};
use crate::debian;

const PASSES: usize = 31;
/// The 97.5th percentile of Student's t distribution for that many passes.
const STUDENT: f64 = 2.042;

pub fn print(sh: &Shell, workload: &Workload, builds: &[Build]) -> Result<()> {
    debian::install(sh, &["valgrind"])?;
    let plain = Build::reference("plain", "plain");
    let builds = Vec::from_iter([&plain].into_iter().chain(builds));
    let input = workload.judging_input.as_str();
    let result = |program| cmd!(sh, "./{program} {input} 1").read();
    let (mut instructions, mut branches) = (Vec::new(), Vec::new());
    for Build { file, .. } in &builds {
        let is_right = result(file)? == result(&plain.file)?;
        ensure!(is_right, "{file} gives other results than plain");
        let counted = callgrind::count(sh, file, [input, "1"])?;
        instructions.push(counted.instructions as f64);
        branches.push(counted.total as f64);
    }
    let times = paired_times(sh, workload, &builds)?;
    let row = |(index, build): (usize, &&Build)| {
        let peer = builds.iter().position(|it| Some(it.file) == build.peer);
        let share_of_gain = |counts: &[f64]| {
            let gain = |index: usize| counts[0] - counts[index];
            // A share of a gain below 1% would say nothing.
            let peer = peer.filter(|&peer| gain(peer) > counts[0] / 100.0);
            peer.map_or(String::new(), |it| {
                format!("{:.0}%", 100.0 * gain(index) / gain(it))
            })
        };
        let against = |other: usize| time_ratio(&times[index], &times[other]);
        [
            build.description.into(),
            format!("{:.1} M", instructions[index] / 1e6),
            share_of_gain(&instructions),
            format!("{:.2} M", branches[index] / 1e6),
            share_of_gain(&branches),
            if index == 0 {
                String::new()
            } else {
                against(0)
            },
            peer.map_or(String::new(), against),
        ]
    };
    let headings = [
        "Build and profile",
        "Instructions",
        "Gain",
        "Taken branches",
        "Gain",
        "Time, of plain",
        "Time, of peer",
    ];
    table::print(
        headings,
        &Vec::from_iter(builds.iter().enumerate().map(row)),
    );
    Ok(())
}

/// For each build, its CPU time in each pass. A pass runs every build once in a shuffled order, so
/// that a slow spell of the machine hits all alike.
fn paired_times(sh: &Shell, workload: &Workload, builds: &[&Build]) -> Result<Vec<Vec<f64>>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut order = Vec::from_iter(0..builds.len());
    let mut seconds = vec![Vec::new(); builds.len()];
    let (input, rounds) = (&workload.judging_input, workload.timed_rounds);
    for _ in 0..PASSES {
        random.shuffle(&mut order);
        for &index in &order {
            let program = builds[index].file;
            let cost = measure::once(cmd!(sh, "./{program} {input} {rounds}"))?;
            seconds[index].push(cost.cpu_seconds);
        }
    }
    Ok(seconds)
}

/// The geometric mean of the ratios in each pass, with half the width of its 95% interval.
fn time_ratio(own: &[f64], other: &[f64]) -> String {
    let logarithms = own.iter().zip(other).map(|(a, b)| (a / b).ln());
    let count = PASSES as f64;
    let mean = logarithms.clone().sum::<f64>() / count;
    let variance = logarithms.map(|it| (it - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let margin = mean.exp() * (STUDENT * (variance / count).sqrt()).sinh();
    format!("{:.3} ± {margin:.3}", mean.exp())
}
