//! Merging a fleet: tracer's own merge beside Spark's, on a real window under many host names.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::agent::{HOST, sqlite_store};
use super::{Bench, measure, table};
use crate::{debian, folders};

const HOSTS: [usize; 3] = [100, 1_000, 10_000];
pub const TABLES: [&str; 4] = ["branches", "ranges", "samples", "windows"];
/// Two executors, each a process of its own with one core.
const CLUSTER: [&str; 10] = [
    "--master",
    "local-cluster[2,1,4096]",
    "--executor-memory",
    "4g",
    "--driver-memory",
    "3g",
    "--conf",
    "spark.ui.enabled=false",
    "--conf",
    "spark.sql.shuffle.partitions=4",
];

pub fn run(bench: &Bench) -> Result<()> {
    let Bench { sh, tracer, folder } = bench;
    let original = sqlite_store(folder.parent().context("no folder of benchmarks")?);
    ensure!(
        original.exists(),
        "run the benchmark `agent` first, for its window"
    );
    let (scratch, mut rows, mut copied) = (sh.create_temp_dir()?, Vec::new(), 0);
    let store = scratch.path();
    cmd!(sh, "cp -r {original}/binaries {store}")
        .quiet()
        .run()?;
    let report = |store: &Path| cmd!(sh, "{tracer} report --json {store}");
    for hosts in HOSTS {
        copy_window(sh, &original, store, copied..hosts)?;
        copied = hosts;
        let own = measure::once(report(store))?;
        rows.push([
            format!("`tracer report`, {hosts} hosts"),
            format!("{:.1} s", own.wall_seconds),
            format!("{:.1} s", own.cpu_seconds),
            format!("{:.0} MiB", own.peak_mib),
        ]);
    }
    let released = bench.released()?;
    let before = cmd!(sh, "{released} report --json {store}");
    let [own_time, before] = measure::beside(report(store), before)?;
    let spark = spark(sh)?;
    let fleet = folders::workspace().join("fleet");
    for (name, scripts) in [
        ("merge", &["merge"][..]),
        ("three queries", &["hottest", "by-version", "by-day"]),
    ] {
        let scripts = scripts.iter().map(|it| fleet.join(format!("sql/{it}.sql")));
        let submit = cmd!(
            sh,
            "{spark}/bin/spark-submit {CLUSTER...} {fleet}/spark.py {store} {scripts...}"
        );
        let submit = submit.env("PYSPARK_PYTHON", spark.join("bin/python"));
        let submit = submit.env("PYSPARK_DRIVER_PYTHON", spark.join("bin/python"));
        let loopback = [
            ("SPARK_LOCAL_IP", "127.0.0.1"),
            ("SPARK_LOCAL_HOSTNAME", "localhost"),
        ];
        let cost = measure::once(submit.envs(loopback).env("SPARK_SCALA_VERSION", "2.13"))?;
        let time = format!("{:.0} s", cost.wall_seconds);
        rows.push([
            format!("Spark, {copied} hosts, {name}"),
            time,
            String::new(),
            String::new(),
        ]);
    }
    let merged = store.join("merged");
    let own = measure::once(report(&merged))?;
    rows.push([
        "`tracer report` of Spark's merge".into(),
        format!("{:.1} s", own.wall_seconds),
        format!("{:.1} s", own.cpu_seconds),
        format!("{:.0} MiB", own.peak_mib),
    ]);
    table::print(
        [
            "One window from each host",
            "Time",
            "CPU time",
            "Peak memory",
        ],
        &rows,
    );
    println!(
        "\nOn {copied} hosts, `tracer report` takes {:.2} times as long as the last release, and {:.2} \
         times its CPU time.",
        own_time.wall_seconds / before.wall_seconds,
        own_time.cpu_seconds / before.cpu_seconds
    );
    let [own, spark] = [store, &merged].map(|it| report(it).ignore_stderr().read());
    ensure!(own? == spark?, "Spark's merge differs from tracer's");
    println!("\nThe two merges give the same report.");
    Ok(())
}

fn spark(sh: &Shell) -> Result<PathBuf> {
    debian::install(sh, &["openjdk-17-jdk-headless", "python3-venv"])?;
    folders::cached("pyspark", |folder| {
        cmd!(sh, "/usr/bin/python3 -m venv {folder}").run()?;
        Ok(cmd!(sh, "{folder}/bin/pip install --quiet pyspark==4.*").run()?)
    })
}

/// A host's name is too short to be compressed, so another of the same length can take its place.
fn copy_window(sh: &Shell, from: &Path, to: &Path, hosts: std::ops::Range<usize>) -> Result<()> {
    for table in TABLES {
        let first = |folder: PathBuf| sh.read_dir(folder)?.into_iter().min().context("no window");
        let path = first(first(from.join(table))?)?;
        let name = path.strip_prefix(from)?.to_string_lossy();
        let mut bytes = fs::read(&path)?;
        let places = Vec::from_iter(positions(&bytes, HOST));
        ensure!(
            places.len() >= 3,
            "the host's name is not in the page and both statistics"
        );
        for host in hosts.clone().map(|number| format!("host-{number:05}")) {
            for &at in &places {
                bytes[at..][..HOST.len()].copy_from_slice(host.as_bytes());
            }
            seal(&mut bytes)?;
            sh.write_file(to.join(name.replace(HOST, &host)), &bytes)?;
        }
    }
    Ok(())
}

fn positions(bytes: &[u8], text: &str) -> impl DoubleEndedIterator<Item = usize> {
    let stretches = bytes.windows(text.len()).enumerate();
    stretches.filter_map(move |(at, it)| (it == text.as_bytes()).then_some(at))
}

/// Renews the checksum, as `docs/store.md` describes it.
fn seal(bytes: &mut [u8]) -> Result<()> {
    const MARK: &str = "crc32-";
    let at = positions(bytes, MARK).next_back().context("no checksum")? + MARK.len();
    bytes[at..][..8].fill(b'0');
    let digits = format!("{:08x}", crc32fast::hash(bytes));
    bytes[at..][..8].copy_from_slice(digits.as_bytes());
    Ok(())
}
