//! How long a capture takes to start and to end. Most of that is the kernel's verifier.

use anyhow::Result;
use xshell::cmd;

use crate::bench::{Bench, measure, table};

pub fn run(bench: &Bench) -> Result<()> {
    let (sh, released) = (bench.sh, bench.released()?);
    let capture = |tracer| cmd!(sh, "{tracer} run --lbr --source lookahead -- true");
    let [now, before] = measure::beside(capture(&bench.tracer), capture(&released))?;
    let row = |name: &str, now: f64, before: f64| {
        let [now, before, ratio] = [now, before, now / before].map(|it| format!("{it:.2}"));
        [name.into(), now, before, ratio]
    };
    table::print(
        ["`run --lbr -- true`", "Now", "Released", "Ratio"],
        &[
            row("seconds", now.wall_seconds, before.wall_seconds),
            row("CPU seconds", now.cpu_seconds, before.cpu_seconds),
        ],
    );
    Ok(())
}
