//! tracer's main job, which is to show a program's branches: as a demonstration, and as a check.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::{debian, folders};

/// Builds tracer, and shows the branches of gzip.
pub fn demonstrate(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo build --release --locked --package tracer").run()?;
    let tracer = folders::target().join("release/tracer");
    let gzip = "seq 3000000 | gzip -9 | wc -c";
    let run = [
        "run", "--lbr", "--depth", "8", "-n", "20", "--", "sh", "-c", gzip,
    ];
    Ok(debian::as_root(sh, tracer).args(run).run()?)
}

/// Requires that an installed `tracer` finds the branches of gzip.
pub fn check(sh: &Shell, tracer: &Path) -> Result<()> {
    let tracer = sh.current_dir().join(tracer);
    let gzip = "gzip -9 -c < \"$0\" > /dev/null";
    let samples = cmd!(
        sh,
        "{tracer} run --lbr --json -n 200 -- sh -c {gzip} {tracer}"
    )
    .read()?;
    let samples = samples
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<Vec<Value>, _>>()?;
    let is_in_gzip = |sample: &&Value| {
        sample["branches"][0]["from"]["dso"]
            .as_str()
            .is_some_and(|dso| dso.ends_with("/gzip"))
    };
    let found = samples.iter().filter(is_in_gzip).count();
    ensure!(
        found > 100,
        "only {found} of {} samples have gzip's branches",
        samples.len()
    );
    Ok(())
}
