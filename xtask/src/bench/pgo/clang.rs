//! The C and the C++ program, built by clang with each kind of profile.

use anyhow::Result;
use xshell::cmd;

use super::sqlite::{self, Sources};
use super::{Build, Workload, optimize};
use crate::bench::Bench;
use crate::debian;

const OPTIMIZE: [&str; 4] = ["--with", "clang", "--tool", "llvm-profgen-19"];
/// These are the flags that `tracer optimize` prints.
const INFER: &str = "-fsample-profile-use-profi";
const PROBES: [&str; 2] = ["-fpseudo-probe-for-profiling", "-fno-omit-frame-pointer"];

/// Builds the program with some more flags, under a name.
type Compile<'a> = &'a dyn Fn(&[&str], &str) -> Result<()>;

pub fn sqlite(bench: &Bench) -> Result<(Workload, Vec<Build>)> {
    let sh = bench.sh;
    debian::install(sh, &["clang-19", "libclang-rt-19-dev", "llvm-19"])?;
    let sources = Sources::fetch(sh)?;
    sources.build_plain(sh, "plain")?;
    let workload = seeded("60", "6");
    let compile = |flags: &[&str], program: &str| sources.build_with(sh, program, flags);
    let builds = guided_builds(bench, &workload, &compile)?;
    Ok((workload, builds))
}

pub fn json(bench: &Bench) -> Result<(Workload, Vec<Build>)> {
    let sh = bench.sh;
    let packages = [
        "clang-19",
        "g++",
        "libclang-rt-19-dev",
        "llvm-19",
        "nlohmann-json3-dev",
    ];
    debian::install(sh, &packages)?;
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
    let workload = seeded("150", "15");
    let mut builds = guided_builds(bench, &workload, &compile)?;

    compile(&PROBES, "probed")?;
    optimize(bench, &OPTIMIZE, "probed", &workload, "contexts.prof")?;
    let profile = [INFER, "-fprofile-sample-use=contexts.prof"];
    compile(&[PROBES, profile].concat(), "clang-contexts")?;
    builds.push(builds[0].rival("clang-contexts", "clang, tracer with contexts"));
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

fn guided_builds(bench: &Bench, workload: &Workload, compile: Compile) -> Result<Vec<Build>> {
    let (sh, arguments) = (bench.sh, workload.counted());
    compile(&["-fprofile-generate"], "counting")?;
    let count = cmd!(sh, "./counting {arguments...}").env("LLVM_PROFILE_FILE", "exact.profraw");
    count.ignore_stdout().run()?;
    cmd!(sh, "llvm-profdata-19 merge exact.profraw -o exact.profdata").run()?;
    compile(&["-fprofile-use=exact.profdata"], "clang-exact")?;

    optimize(bench, &OPTIMIZE, "plain", workload, "tracer.prof")?;
    compile(&[INFER, "-fprofile-sample-use=tracer.prof"], "clang-tracer")?;
    let exact = Build::reference("clang-exact", "clang, instrumentation");
    let sampled = exact.rival("clang-tracer", "clang, tracer");
    Ok(vec![exact, sampled])
}
