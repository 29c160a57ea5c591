//! Memory and descriptors over ten minutes in which processes and their binaries come and go.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use xshell::cmd;

use super::{Bench, table};
use crate::debian;

const MINUTES: u32 = 10;

/// Every round makes a new executable, runs it for some milliseconds, and deletes it.
const CHURN: &str = r#"n=0
while :; do
    n=$((n + 1))
    cp /bin/dash "shell$n"
    "./shell$n" -c 'i=0; while [ $i -lt 3000 ]; do i=$((i + 1)); done'
    rm "shell$n"
    echo $n > rounds.new && mv rounds.new rounds
    sleep 0.02
done"#;

/// A process that is ended with the benchmark, however that ends.
struct Background(Child);

impl Background {
    fn start(command: impl Into<Command>) -> Result<Self> {
        Ok(Self(
            command
                .into()
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?,
        ))
    }

    /// Open descriptors, and resident memory less the files that the kernel pages in and out.
    fn footprint(&self) -> Result<String> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let resident = status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
        let kib: f64 = resident
            .context("a recorder has ended early")?
            .trim()
            .parse()?;
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.0.id()))?.count();
        Ok(format!("{:.1} MiB, {descriptors} open", kib / 1024.0))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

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
