//! What `tracer optimize` gains on four real programs, beside each optimizer's own profile.

pub(super) mod callgrind;
mod clang;
mod go;
mod judge;
pub(super) mod overlap;
mod rust;
pub mod sqlite;

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::{Bench, measure};
use crate::debian;

/// The flags that `tracer optimize` gives BOLT, so that only the profiles differ.
const REORDER: [&str; 2] = ["-reorder-blocks=ext-tsp", "-reorder-functions=cdsort"];
const SPLIT: [&str; 2] = ["-split-functions", "-split-all-cold"];
/// Debian's BOLT looks for its runtime library beside the path that it was called by.
const BOLT: &str = "/usr/lib/llvm-19/bin/llvm-bolt";

/// The arguments of a program, which all take the form `INPUT ROUNDS`. Profiles come from one input
/// and builds are judged on another. All rounds are alike, so exact counts need only one.
struct Workload {
    training_input: String,
    judging_input: String,
    /// Enough for about ten seconds.
    sampled_rounds: &'static str,
    /// Enough for about a second.
    timed_rounds: &'static str,
}

impl Workload {
    fn sampled(&self) -> [&str; 2] {
        [&self.training_input, self.sampled_rounds]
    }

    fn counted(&self) -> [&str; 2] {
        [&self.training_input, "1"]
    }
}

/// One build of a program, besides the one called `plain`.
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

pub fn gofmt(bench: &Bench) -> Result<()> {
    let (workload, builds) = go::gofmt(bench)?;
    judge::print(bench.sh, &workload, &builds)
}

/// Adds BOLT's builds of `plain` to the compiler's, and judges them all.
fn with_bolt(bench: &Bench, (workload, mut builds): (Workload, Vec<Build>)) -> Result<()> {
    let sh = bench.sh;
    debian::install(sh, &["bolt-19", "libbolt-19-dev", "linux-perf"])?;
    bolt_with_instrumentation(sh, &workload)?;
    bolt_with_perf(sh, &workload)?;
    optimize(bench, &["--tool", BOLT], "plain", &workload, "bolt-tracer")?;
    let exact = Build::reference("bolt-exact", "BOLT, instrumentation");
    let rivals = [
        exact.rival("bolt-tracer", "BOLT, tracer"),
        exact.rival("bolt-perf", "BOLT, perf without LBR"),
    ];
    builds.extend([exact].into_iter().chain(rivals));
    judge::print(sh, &workload, &builds)?;
    overlap::print(bench, &workload)
}

/// Runs `tracer optimize` on `program`, and passes on what it says.
fn optimize(
    Bench { sh, tracer, .. }: &Bench,
    flags: &[&str],
    program: &str,
    workload: &Workload,
    output: &str,
) -> Result<()> {
    let arguments = workload.sampled();
    sh.remove_path(output)?;
    let command = cmd!(
        sh,
        "{tracer} optimize {flags...} -o {output} -- ./{program} {arguments...}"
    );
    Ok(command.ignore_stdout().run()?)
}

fn bolt(sh: &Shell, flags: &[&str], output: &str) -> Result<()> {
    let command = cmd!(sh, "{BOLT} plain {REORDER...} {flags...} -o {output}");
    measure::once(command).map(drop)
}

fn bolt_with_perf(sh: &Shell, workload: &Workload) -> Result<()> {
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
    bolt(sh, &["-data=perf.fdata"], "bolt-perf")
}

fn bolt_with_instrumentation(sh: &Shell, workload: &Workload) -> Result<()> {
    measure::once(cmd!(
        sh,
        "{BOLT} plain -instrument -instrumentation-file=exact.fdata -o bolt-counting"
    ))?;
    let arguments = workload.counted();
    measure::once(cmd!(sh, "./bolt-counting {arguments...}"))?;
    bolt(
        sh,
        &[&["-data=exact.fdata"][..], &SPLIT].concat(),
        "bolt-exact",
    )
}
