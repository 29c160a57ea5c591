//! Memory and descriptors over ten minutes in which processes and their binaries come and go.

use std::time::Duration;

use anyhow::Result;
use xshell::cmd;

use super::{Bench, table};
use crate::background::Background;
use crate::debian;

const MINUTES: u32 = 10;

/// Every round makes a new executable, runs it for some milliseconds, and deletes it.
pub const CHURN: &str = r#"n=0
while :; do
    n=$((n + 1))
    cp /bin/dash "shell$n"
    "./shell$n" -c 'i=0; while [ $i -lt 3000 ]; do i=$((i + 1)); done'
    rm "shell$n"
    echo $n > rounds.new && mv rounds.new rounds
    sleep 0.02
done"#;

pub fn run(Bench { sh, tracer, .. }: &Bench) -> Result<()> {
    debian::install(sh, &["linux-perf"])?;
    let scratch = sh.create_temp_dir()?;
    let _inside = sh.push_dir(scratch.path());
    let churn = Background::start(cmd!(sh, "sh -c {CHURN}"))?;
    let pid = churn.0.id().to_string();
    let recorders = [
        Background::start(cmd!(sh, "{tracer} run --lbr --json -p {pid}"))?,
        Background::start(cmd!(sh, "{tracer} run --lbr -o tracer.data -p {pid}"))?,
        Background::start(cmd!(
            sh,
            "perf record -e cpu-clock -F 263 -o perf.data -p {pid}"
        ))?,
    ];
    let mut rows = Vec::new();
    for minute in 1..=MINUTES {
        std::thread::sleep(Duration::from_secs(60));
        let [json, file, perf] = recorders.each_ref().map(Background::footprint);
        rows.push([
            minute.to_string(),
            sh.read_file("rounds")?.trim().into(),
            json?,
            file?,
            perf?,
        ]);
    }
    table::print(
        [
            "Minute",
            "Binaries so far",
            "`run --json`",
            "`run -o`",
            "`perf record`",
        ],
        &rows,
    );
    Ok(())
}
