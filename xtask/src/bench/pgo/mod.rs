//! What `tracer optimize` gains on real programs, beside each optimizer's own profile.

mod bolt;
pub(super) mod callgrind;
mod clang;
mod go;
mod judge;
pub mod lua;
pub(super) mod overlap;
mod rust;
pub mod sqlite;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::{Bench, measure};

/// What `tracer optimize` uses for a command on a machine without a PMU.
const SAMPLING: &str = "--source lookahead -e cpu-clock:u --depth 128 -F 1009";

/// The arguments of a program, which all take the form `INPUT ROUNDS`. Profiles come from one input
/// and builds are judged on another. All rounds are alike, so exact counts need only one.
struct Workload {
    training_input: String,
    judging_input: String,
    /// Enough for five to ten seconds.
    sampled_rounds: &'static str,
    /// Enough for about half a second.
    timed_rounds: &'static str,
}

impl Workload {
    fn sampled(&self) -> [&str; 2] {
        [&self.training_input, self.sampled_rounds]
    }

    /// The arguments with which `tracer optimize` records a program itself.
    fn command<'a>(&'a self, program: &'a str) -> Vec<&'a str> {
        [["--", program], self.sampled()].concat()
    }

    fn counted(&self) -> [&str; 2] {
        [&self.training_input, "1"]
    }
}

/// One build of a program, besides the one called `plain`.
#[derive(Clone, Copy)]
struct Build {
    file: &'static str,
    description: &'static str,
    /// The build whose gain this one should match.
    peer: Option<&'static str>,
}

impl Build {
    /// A build from the optimizer's own profile.
    fn reference(file: &'static str, description: &'static str) -> Self {
        Self {
            file,
            description,
            peer: None,
        }
    }

    fn rival(&self, file: &'static str, description: &'static str) -> Self {
        Self {
            file,
            description,
            peer: Some(self.file),
        }
    }
}

pub fn sqlite(bench: &Bench) -> Result<()> {
    with_bolt(bench, clang::sqlite(bench)?)
}

pub fn json(bench: &Bench) -> Result<()> {
    with_bolt(bench, clang::json(bench)?)
}

pub fn markdown(bench: &Bench) -> Result<()> {
    with_bolt(bench, rust::markdown(bench)?)
}

pub fn regex(bench: &Bench) -> Result<()> {
    with_bolt(bench, rust::regex(bench)?)
}

pub fn gofmt(bench: &Bench) -> Result<()> {
    let (workload, builds) = go::gofmt(bench)?;
    judge::print(bench.sh, &workload, &builds)
}

/// Adds BOLT's builds of `plain` to the compiler's, and judges them all.
fn with_bolt(bench: &Bench, (workload, mut builds): (Workload, Vec<Build>)) -> Result<()> {
    record(bench, "plain", &workload)?;
    builds.extend(bolt::builds(bench, &workload, &[])?);
    judge::print(bench.sh, &workload, &builds)?;
    overlap::print(bench, &workload)
}

/// Records a program as `PROGRAM.data`, and returns that name.
fn record(Bench { sh, tracer, .. }: &Bench, program: &str, workload: &Workload) -> Result<String> {
    let (sampling, arguments) = (SAMPLING.split(' '), workload.sampled());
    let recording = format!("{program}.data");
    let command = cmd!(
        sh,
        "{tracer} run {sampling...} -N -o {recording} -- ./{program} {arguments...}"
    );
    measure::once(command).map(|_| recording)
}

/// Runs `tracer optimize`, and passes on what it says. Returns the flags that it prints for a
/// second build, which follow the compiler's name and `-O2`.
fn optimize(Bench { sh, tracer, .. }: &Bench, flags: &str, input: &[&str]) -> Result<Vec<String>> {
    let flags = flags.split(' ');
    let printed = cmd!(sh, "{tracer} optimize {flags...} {input...}").read()?;
    let words = printed
        .lines()
        .last()
        .unwrap_or_default()
        .split_whitespace();
    Ok(words.skip(2).map(String::from).collect())
}

/// The flags that make `tracer optimize` give llvm-profgen exact counts of `program` in place of the
/// samples. That shows what a recipe can gain at most.
fn exact_counts(sh: &Shell, program: &str, workload: &Workload) -> Result<&'static str> {
    crate::debian::install(sh, &["valgrind"])?;
    let counts = callgrind::count(sh, program, workload.counted())?;
    sh.write_file("counts", counts.for_llvm())?;
    Ok("--tool-flag=--unsymbolized-profile=counts --tool-flag=--use-offset=0")
}

/// The folder of a crate's sources, which cargo fetches.
fn fetch(sh: &Shell, name: &str, version: &str) -> Result<PathBuf> {
    let manifest = format!(
        "[workspace]\n[package]\nname = 'fetch'\nedition = '2024'\n[dependencies]\n\
         {name} = {{ version = '={version}', default-features = false }}\n"
    );
    sh.write_file("fetch/Cargo.toml", manifest)?;
    sh.write_file("fetch/src/lib.rs", "")?;
    let metadata = cmd!(
        sh,
        "cargo metadata --quiet --format-version 1 --manifest-path fetch/Cargo.toml"
    );
    let metadata: serde_json::Value = serde_json::from_str(&metadata.read()?)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let manifest = packages
        .find(|package| package["name"] == name)
        .and_then(|package| package["manifest_path"].as_str())
        .with_context(|| format!("cargo did not fetch {name}"))?;
    Ok(Path::new(manifest).with_file_name(""))
}
