//! The packages' static tracer beside the ordinary one, on the inputs of `report`.

use anyhow::Result;
use xshell::cmd;

use super::{BRANCHES, Bench, compiler, hot_loop, measure, table};
use crate::guest::Arch;
use crate::package::{Profile, link_statically};

const TURNS: usize = 15;

pub fn run(bench: &Bench) -> Result<()> {
    let Bench { sh, tracer, folder } = bench;
    let packaged = link_statically(sh, Arch::X86_64, Profile::Release)?;
    let mut rows = Vec::new();
    for (name, recording) in [("Hot loop", hot_loop(bench)?), ("rustc", compiler(bench)?)] {
        let input = folder.join("input.data");
        recording.write(&input, BRANCHES.div_ceil(recording.branches))?;
        for command in ["report", "script"] {
            let (mut times, mut cpu_times) = (Vec::new(), Vec::new());
            for _ in 0..TURNS {
                let ordinary = measure::once(cmd!(sh, "{tracer} {command} {input}"))?;
                let packaged = measure::once(cmd!(sh, "{packaged} {command} {input}"))?;
                times.push(packaged.wall_seconds / ordinary.wall_seconds);
                cpu_times.push(packaged.cpu_seconds / ordinary.cpu_seconds);
            }
            rows.push([
                format!("`{command}`, {name}"),
                median(times),
                median(cpu_times),
            ]);
        }
        sh.remove_path(&input)?;
    }
    table::print(["Static over ordinary", "Time", "CPU time"], &rows);
    Ok(())
}

fn median(mut ratios: Vec<f64>) -> String {
    ratios.sort_by(f64::total_cmp);
    format!("{:.3}", ratios[ratios.len() / 2])
}
