//! Reports that need line numbers from a very large binary: libjvm, with 250 MB of DWARF.

use anyhow::Result;
use xshell::cmd;

use crate::bench::{Bench, measure, table};
use crate::{debian, folders};

pub fn run(bench: &Bench) -> Result<()> {
    let (Bench { sh, tracer, .. }, released) = (bench, bench.released()?);
    debian::install(sh, &["openjdk-17-dbg", "openjdk-17-jdk-headless"])?;
    // The JVM's own compilers take much of the time of a short run.
    let program = folders::workspace().join("tracer-common/workloads/Mixed.java");
    sh.remove_path("java.data")?;
    measure::once(cmd!(
        sh,
        "{tracer} run --lbr --source lookahead --keep-root -N -F 1000 -o java.data -- java {program}"
    ))?;
    let mut rows = Vec::new();
    for options in [&["--lines"][..], &["--html", "/dev/null"]] {
        let [now, before] = measure::beside(
            cmd!(sh, "{tracer} report java.data {options...}"),
            cmd!(sh, "{released} report java.data {options...}"),
        )?;
        rows.push([
            format!("`report {}`", options[0]),
            format!("{:.2} s", now.wall_seconds),
            format!("{:.2}", now.wall_seconds / before.wall_seconds),
            format!("{:.0} MiB", now.peak_mib),
            format!("{:.2}", now.peak_mib / before.peak_mib),
        ]);
    }
    let of_release = "Of the release's";
    table::print(
        ["libjvm", "Time", of_release, "Peak memory", of_release],
        &rows,
    );
    Ok(())
}
