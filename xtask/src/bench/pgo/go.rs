//! The Go program, which formats source as `gofmt` does, with its runtime's profile and tracer's.

use anyhow::Result;
use xshell::{Shell, cmd};

use super::{Build, Workload, optimize};
use crate::bench::Bench;
use crate::debian;

const ROOT: &str = "/usr/lib/go-1.23";

/// A workload on two of the long documents that come with Go's sources.
pub fn documents(
    sh: &Shell,
    sampled_rounds: &'static str,
    timed_rounds: &'static str,
) -> Result<Workload> {
    let sources = sources(sh)?;
    Ok(Workload {
        training_input: format!("{sources}/cmd/compile/abi-internal.md"),
        judging_input: format!("{sources}/runtime/HACKING.md"),
        sampled_rounds,
        timed_rounds,
    })
}

/// The folder of Go's own sources.
fn sources(sh: &Shell) -> Result<String> {
    debian::install_backports(sh, &[debian::NEW_GO])?;
    Ok(format!("{ROOT}/src"))
}

pub fn gofmt(bench: &Bench) -> Result<(Workload, Vec<Build>)> {
    let sh = bench.sh;
    let sources = sources(sh)?;
    sh.write_file("format.go", include_str!("format.go"))?;
    let compile = |profile: &str, program: &str| {
        cmd!(
            sh,
            "{ROOT}/bin/go build -pgo={profile} -o {program} format.go"
        )
        .run()
    };
    let workload = Workload {
        training_input: format!("{sources}/text/template"),
        judging_input: format!("{sources}/encoding/json"),
        sampled_rounds: "150",
        timed_rounds: "9",
    };
    compile("off", "plain")?;

    let arguments = workload.sampled();
    let profile = cmd!(sh, "./plain {arguments...} runtime.pgo");
    profile.ignore_stdout().run()?;
    compile("runtime.pgo", "go-runtime")?;

    optimize(
        bench,
        "--with go -o tracer.pgo",
        &workload.command("./plain"),
    )?;
    compile("tracer.pgo", "go-tracer")?;
    let own = Build::reference("go-runtime", "Go, its runtime's profile");
    let sampled = own.rival("go-tracer", "Go, tracer");
    Ok((workload, vec![own, sampled]))
}
