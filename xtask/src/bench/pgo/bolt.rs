//! BOLT's builds of `plain`, with each kind of profile.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::{Build, Workload, optimize};
use crate::bench::{Bench, measure};
use crate::debian;

/// The flags that `tracer optimize` gives BOLT, so that only the profiles differ.
const REORDER: [&str; 2] = ["-reorder-blocks=ext-tsp", "-reorder-functions=cdsort"];
const SPLIT: [&str; 2] = ["-split-functions", "-split-all-cold"];
/// Debian's BOLT looks for its runtime library beside the path that it was called by.
pub const BOLT_19: &str = "/usr/lib/llvm-19/bin/llvm-bolt";
const BOLT_22: &str = "/usr/lib/llvm-22/bin/llvm-bolt";

/// It reads the recording of `plain`. Run by hand, BOLT 19 gets `needed` too.
pub fn builds(bench: &Bench, workload: &Workload, needed: &[&str]) -> Result<Vec<Build>> {
    let sh = bench.sh;
    let packages = [
        "bolt-19",
        "libbolt-19-dev",
        "bolt-22",
        "libbolt-22-dev",
        "linux-perf",
    ];
    debian::install(sh, &packages)?;
    with_instrumentation(sh, workload, BOLT_19, needed, "bolt-exact")?;
    optimize(
        bench,
        &format!("--tool {BOLT_19} -o bolt-tracer"),
        &["plain.data"],
    )?;
    with_perf(sh, workload, needed)?;
    with_instrumentation(sh, workload, BOLT_22, &[], "bolt-22-exact")?;
    optimize(
        bench,
        &format!("--tool {BOLT_22} -o bolt-22-tracer"),
        &["plain.data"],
    )?;
    let old = Build::reference("bolt-exact", "BOLT 19, instrumentation");
    let new = Build::reference("bolt-22-exact", "BOLT 22, instrumentation");
    Ok(vec![
        old,
        old.rival("bolt-tracer", "BOLT 19, tracer"),
        old.rival("bolt-perf", "BOLT 19, perf without LBR"),
        new,
        new.rival("bolt-22-tracer", "BOLT 22, tracer"),
    ])
}

fn with_perf(sh: &Shell, workload: &Workload, needed: &[&str]) -> Result<()> {
    let arguments = workload.sampled();
    measure::once(cmd!(
        sh,
        "perf record -N -e cpu-clock:u -o perf.data ./plain {arguments...}"
    ))?;
    let convert = cmd!(sh, "perf2bolt-19 plain -nl -p perf.data -o perf.fdata");
    // perf2bolt is a link to BOLT, which converts a profile only if it is called by exactly this name.
    let converted = Command::from(convert).arg0("perf2bolt").output()?;
    ensure!(converted.status.success(), "perf2bolt: {converted:?}");
    // A profile without branches marks much warm code as cold, so it does better without splitting.
    let command = cmd!(
        sh,
        "{BOLT_19} plain {needed...} {REORDER...} -data=perf.fdata -o bolt-perf"
    );
    measure::once(command).map(drop)
}

fn with_instrumentation(
    sh: &Shell,
    workload: &Workload,
    bolt: &str,
    needed: &[&str],
    output: &str,
) -> Result<()> {
    let bolt = || cmd!(sh, "{bolt} plain {needed...}");
    let instrument = "-instrument -instrumentation-file=exact.fdata -o bolt-counting";
    measure::once(bolt().args(instrument.split(' ')))?;
    let arguments = workload.counted();
    measure::once(cmd!(sh, "./bolt-counting {arguments...}"))?;
    let optimize = bolt().args(REORDER).args(SPLIT);
    measure::once(optimize.args(["-data=exact.fdata", "-o", output])).map(drop)
}
