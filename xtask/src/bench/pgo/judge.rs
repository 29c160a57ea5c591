//! Counts and times the builds of one program, on the input that no profile has seen.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::{Build, Workload, callgrind};
use crate::bench::race::{self, Entrant};
use crate::bench::table;
use crate::debian;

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
    let entrant = |build: &&Build| Entrant {
        launcher: Vec::new(),
        program: vec![
            format!("./{}", build.file),
            input.into(),
            workload.timed_rounds.into(),
        ],
    };
    let times = race::run(
        &sh.current_dir(),
        &Vec::from_iter(builds.iter().map(entrant)),
    )?;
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
        let against = |other: usize| {
            let (ratio, margin) = times[index].ratio_to(&times[other]);
            format!("{ratio:.3} ± {margin:.3}")
        };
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
