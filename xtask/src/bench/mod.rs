//! The benchmarks. Each prints its figures as Markdown, beside those of a peer from the same run.

mod agent;
mod arm64;
mod build;
mod counts;
mod diff;
mod endurance;
mod exactness;
mod fleet;
mod kernel;
mod listing;
mod loads;
mod lookahead;
mod measure;
mod neighbour;
mod pgo;
mod race;
mod rate;
mod report;
mod stacks;
mod table;
mod types;

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use xshell::{Shell, cmd};

use crate::folders;

type Benchmark = fn(&Bench) -> Result<()>;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("rate", rate::run),
    ("neighbour", neighbour::run),
    ("endurance", endurance::run),
    ("agent", agent::run),
    ("fleet", fleet::run),
    ("listing", listing::run),
    ("lookahead", lookahead::run),
    ("slowdown", lookahead::slowdown::run),
    ("startup", lookahead::startup::run),
    ("stacks", stacks::run),
    ("stacks-cost", stacks::cost),
    ("stacks-agent", stacks::agent),
    ("census", lookahead::census),
    ("exactness", exactness::run),
    ("kernel", kernel::run),
    ("kernel-exactness", kernel::exactness::run),
    ("arm64", arm64::run),
    ("report", report::run),
    ("report-static", report::packaged::run),
    ("libjvm", report::debug_info::run),
    ("build", build::run),
    ("types", types::run),
    ("diff", diff::run),
    ("loads", loads::run),
    ("cachegrind", loads::cachegrind),
    ("counts", counts::run),
    ("mispredictions", counts::mispredictions::run),
    ("pgo-sqlite", pgo::sqlite),
    ("pgo-json", pgo::json),
    ("pgo-lua", pgo::lua::with_clang),
    ("pgo-gcc", pgo::lua::with_gcc),
    ("pgo-markdown", pgo::markdown),
    ("pgo-regex", pgo::regex),
    ("pgo-gofmt", pgo::gofmt),
];

/// This name stands for all benchmarks that start with it.
const PGO: &str = "pgo";

#[derive(clap::Args)]
pub struct Options {
    /// Run only these benchmarks
    #[arg(ignore_case = true, value_parser = PossibleValuesParser::new(BENCHMARKS.iter().map(|it| it.0).chain([PGO])))]
    names: Vec<String>,
    /// Measure this binary instead of building one
    #[arg(long, value_name = "PATH")]
    tracer: Option<PathBuf>,
    /// Compare with this binary instead of building the latest release
    #[arg(long, value_name = "PATH")]
    released: Option<PathBuf>,
}

/// What a benchmark works with.
pub struct Bench<'a> {
    /// A shell in `folder`.
    pub sh: &'a Shell,
    /// The binary to measure.
    pub tracer: PathBuf,
    /// The benchmark's own folder, which is kept between runs.
    pub folder: PathBuf,
}

/// The commit that the benchmarks compare with.
const RELEASE: &str = "a7506d5";

static RELEASED: OnceLock<PathBuf> = OnceLock::new();

impl Bench<'_> {
    /// The latest release's binary, which some benchmarks run beside today's.
    pub fn released(&self) -> Result<PathBuf> {
        if let Some(given) = RELEASED.get() {
            return Ok(given.clone());
        }
        let sh = self.sh;
        let folder = folders::cached(&format!("tracer-{RELEASE}"), |folder| {
            let _inside = sh.push_dir(folder);
            unpack(sh, RELEASE)?;
            Ok(cmd!(sh, "cargo build --release --locked --target-dir target").run()?)
        })?;
        Ok(folder.join("target/release/tracer"))
    }
}

/// The rows that a command of tracer's prints as JSON.
fn json_rows(command: xshell::Cmd) -> Result<Vec<serde_json::Value>> {
    let lines = command.arg("--json").ignore_stderr().read()?;
    Ok(lines
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?)
}

/// Writes the files of a commit to the shell's folder.
fn unpack(sh: &Shell, commit: &str) -> Result<()> {
    let workspace = folders::workspace();
    let archive = cmd!(sh, "git -C {workspace} archive {commit}").output()?;
    Ok(cmd!(sh, "tar --extract").stdin(archive.stdout).run()?)
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    if let Some(released) = &options.released {
        let _ = RELEASED.set(released.canonicalize()?);
    }
    let tracer = match &options.tracer {
        Some(tracer) => tracer.canonicalize()?,
        None => {
            cmd!(sh, "cargo build --release --locked --package tracer").run()?;
            folders::target().join("release/tracer")
        }
    };
    for (name, benchmark) in BENCHMARKS {
        let is_given = |name| options.names.iter().any(|it| it.eq_ignore_ascii_case(name));
        let is_named = is_given(name) || name.starts_with(PGO) && is_given(PGO);
        if is_named || options.names.is_empty() {
            println!("\n## {name}");
            let folder = sh.create_dir(folders::target().join("bench").join(name))?;
            let _inside = sh.push_dir(&folder);
            let tracer = tracer.clone();
            benchmark(&Bench { sh, tracer, folder })?;
        }
    }
    Ok(())
}
