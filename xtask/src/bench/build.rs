//! What a cold `cargo build --release` costs, beside the latest release's.

use anyhow::Result;
use xshell::cmd;

use super::{Bench, RELEASE, measure, table, unpack};

pub fn run(&Bench { sh, .. }: &Bench) -> Result<()> {
    let mut rows = Vec::new();
    for commit in ["HEAD", RELEASE] {
        let folder = sh.create_temp_dir()?;
        let _inside = sh.push_dir(folder.path());
        unpack(sh, commit)?;
        cmd!(sh, "cargo fetch --quiet --locked").run()?;
        let build = cmd!(sh, "cargo build --release --locked --target-dir target");
        let cost = measure::once(build)?;
        rows.push([
            commit.into(),
            format!("{:.0} s", cost.cpu_seconds),
            format!("{:.0} s", cost.wall_seconds),
            format!("{:.0} MiB", cost.peak_mib),
        ]);
    }
    table::print(["", "CPU time", "Time", "Peak memory"], &rows);
    Ok(())
}
