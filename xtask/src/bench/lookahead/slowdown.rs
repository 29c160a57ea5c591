//! The whole cost of a capture to real programs: eBPF, the interrupt, retraces and lost cache lines.

use std::path::Path;

use anyhow::{Result, ensure};
use tracer_common::lookahead::DEFAULT_FREQUENCY;

use super::reach::prepare;
use crate::bench::race::{self, Entrant};
use crate::bench::{Bench, table};

/// The defaults, and the fewest of the deepest traces that give 30,000 branches a CPU second.
const SETTINGS: [&str; 2] = ["", "--depth 128 -F 239"];
/// Each runs 35 times. These span the range of the eBPF times that `reach` gives for all programs.
const PROGRAMS: [&str; 8] = [
    "gzip", "sqlite3", "python3", "cc1", "hashmap", "perl", "go", "libm",
];

pub fn run(bench: &Bench) -> Result<()> {
    ensure!(
        interrupts_count_as_cpu_time()?,
        "this kernel does not count interrupts in a process's CPU time"
    );
    let workloads = prepare(bench)?.display().to_string();
    let (mut rows, released) = (Vec::new(), bench.released()?);
    for name in PROGRAMS {
        let entrant = |launcher| Entrant {
            launcher,
            program: vec![workloads.clone(), name.into()],
        };
        let under = |recorder: &Path, options: &str| {
            let words = options.split_whitespace().map(String::from);
            entrant(
                [recorder.display().to_string()]
                    .into_iter()
                    .chain(words)
                    .collect(),
            )
        };
        let traced = |tracer, settings| {
            let options = "run --lbr --source lookahead --keep-root -N -o /dev/null";
            under(tracer, &format!("{options} {settings} --"))
        };
        let perf = format!("record -q -N -e cpu-clock -F {DEFAULT_FREQUENCY} -o /dev/null --");
        let entrants = [
            entrant(Vec::new()),
            traced(&bench.tracer, SETTINGS[0]),
            traced(&bench.tracer, SETTINGS[1]),
            traced(&released, SETTINGS[0]),
            under(Path::new("perf"), &perf),
        ];
        let times = race::run(&bench.folder, &entrants)?;
        let [usual, deep, before, perf] =
            [1, 2, 3, 4].map(|index| times[index].excess_over(&times[0]));
        rows.push([name.into(), usual, deep, before, perf]);
    }
    let headings = [
        "More CPU time",
        "Defaults",
        "`--depth 128 -F 239`",
        "The release's defaults",
        "perf, with no branches",
    ];
    table::print(headings, &rows);
    Ok(())
}

/// With `CONFIG_IRQ_TIME_ACCOUNTING` they do not, and the sixth figure of `/proc/stat` grows.
fn interrupts_count_as_cpu_time() -> Result<bool> {
    let statistics = std::fs::read_to_string("/proc/stat")?;
    Ok(statistics.split_whitespace().nth(6) == Some("0"))
}
