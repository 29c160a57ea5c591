//! The C and the C++ program, built by clang with each kind of profile.

use anyhow::Result;
use xshell::cmd;

use super::sqlite::{self, Sources};
use super::{Build, Workload, exact_counts, optimize};
use crate::bench::Bench;
use crate::debian;

const OPTIMIZE: &str = "--with clang --tool llvm-profgen-19";
pub const PROBES: &str = "-fpseudo-probe-for-profiling";
pub const PACKAGES: [&str; 3] = ["clang-19", "libclang-rt-19-dev", "llvm-19"];

/// Builds the program with some more flags, under a name.
pub type Compile<'a> = &'a dyn Fn(&[&str], &str) -> Result<()>;

pub fn sqlite(bench: &Bench) -> Result<(Workload, Vec<Build>)> {
    let sh = bench.sh;
    debian::install(sh, &PACKAGES)?;
    let sources = Sources::fetch(sh)?;
    sources.build_plain(sh, "plain")?;
    let workload = seeded("60", "4");
    let compile = |flags: &[&str], program: &str| sources.build_with(sh, program, flags);
    let builds = guided_builds(bench, &workload, &compile)?;
    Ok((workload, builds))
}

pub fn json(bench: &Bench) -> Result<(Workload, Vec<Build>)> {
    let sh = bench.sh;
    debian::install(
        sh,
        &[&PACKAGES[..], &["g++", "nlohmann-json3-dev"]].concat(),
    )?;
    sh.write_file("json.cpp", include_str!("json.cpp"))?;
    let compile = |flags: &[&str], program: &str| {
        let common = sqlite::PROFILING_FLAGS;
        let link = "-Wl,--emit-relocs";
        Ok(cmd!(
            sh,
            "clang++-19 {common...} {flags...} json.cpp {link} -o {program}"
        )
        .run()?)
    };
    compile(&[], "plain")?;
    let workload = seeded("300", "15");
    let mut builds = guided_builds(bench, &workload, &compile)?;
    let exact = exact_counts(sh, "probed", &workload)?.split(' ');
    let input = Vec::from_iter(exact.chain(workload.command("./probed")));
    build_from(bench, &input, &compile, "clang-counts")?;
    builds.push(builds[0].rival(
        "clang-counts",
        "clang, callgrind's counts by tracer's recipe",
    ));
    Ok((workload, builds))
}

/// The workload of a program that makes its own data from a seed.
fn seeded(sampled_rounds: &'static str, timed_rounds: &'static str) -> Workload {
    Workload {
        training_input: "1".into(),
        judging_input: "2".into(),
        sampled_rounds,
        timed_rounds,
    }
}

/// The build from instrumentation, and then the one from the recipe in the manual.
pub fn guided_builds(bench: &Bench, workload: &Workload, compile: Compile) -> Result<Vec<Build>> {
    let (sh, arguments) = (bench.sh, workload.counted());
    compile(&["-fprofile-generate"], "counting")?;
    let count = cmd!(sh, "./counting {arguments...}").env("LLVM_PROFILE_FILE", "exact.profraw");
    count.ignore_stdout().run()?;
    cmd!(sh, "llvm-profdata-19 merge exact.profraw -o exact.profdata").run()?;
    compile(&["-fprofile-use=exact.profdata"], "clang-exact")?;

    compile(&[PROBES], "probed")?;
    build_from(
        bench,
        &workload.command("./probed"),
        compile,
        "clang-tracer",
    )?;
    let exact = Build::reference("clang-exact", "clang, instrumentation");
    let sampled = exact.rival("clang-tracer", "clang, tracer");
    Ok(vec![exact, sampled])
}

/// Makes a profile from the arguments in `input`, and builds with the flags that tracer prints.
pub fn build_from(bench: &Bench, input: &[&str], compile: Compile, program: &str) -> Result<()> {
    let flags = optimize(bench, &format!("{OPTIMIZE} -o {program}.prof"), input)?;
    compile(&Vec::from_iter(flags.iter().map(String::as_str)), program)
}
