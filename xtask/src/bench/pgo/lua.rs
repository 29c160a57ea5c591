//! Lua, a position-independent interpreter with computed goto: with clang and BOLT from one release
//! to the next, and with each GCC.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::clang::{self, PROBES, build_from};
use super::{Build, Workload, bolt, fetch, go, judge, optimize, overlap, record, sqlite};
use crate::bench::Bench;
use crate::{conda, debian};

/// The version of the crate `lua-src`, and that of the Lua in it.
const RELEASE: [&str; 2] = ["551.1.1", "5.4.9"];
const EARLIER_RELEASE: [&str; 2] = ["546.0.2", "5.4.6"];
/// With a fixed seed for its hashes, every run does the same work.
const OPTIONS: [&str; 4] = ["-fpie", "-pie", "-DLUA_USE_POSIX", "-Dluai_makeseed(L)=1"];
/// Debian has the first. The others are from conda-forge.
const GCC_VERSIONS: [u32; 5] = [12, 13, 14, 15, 16];

struct Sources(PathBuf);

impl Sources {
    fn fetch(sh: &Shell, [version, lua]: [&str; 2]) -> Result<Self> {
        sh.write_file("lua.c", include_str!("lua.c"))?;
        sh.write_file("text.lua", include_str!("text.lua"))?;
        Ok(Self(
            fetch(sh, "lua-src", version)?.join(format!("lua-{lua}")),
        ))
    }

    fn build(&self, sh: &Shell, compiler: &str, flags: &[&str], program: &str) -> Result<()> {
        let (folder, mut files) = (&self.0, sh.read_dir(&self.0)?);
        files.retain(|path| path.extension().is_some_and(|it| it == "c"));
        let command = cmd!(
            sh,
            "{compiler} {OPTIONS...} {flags...} -I {folder} lua.c {files...} -Wl,--emit-relocs -lm -o {program}"
        );
        Ok(command.quiet().run()?)
    }

    fn with_clang(&self, sh: &Shell) -> impl Fn(&[&str], &str) -> Result<()> {
        move |flags, program| {
            let flags = [&sqlite::PROFILING_FLAGS, flags].concat();
            self.build(sh, "clang-19", &flags, program)
        }
    }
}

fn workload(sh: &Shell) -> Result<Workload> {
    go::documents(sh, "600", "30")
}

pub fn with_clang(bench: &Bench) -> Result<()> {
    let sh = bench.sh;
    debian::install(sh, &clang::PACKAGES)?;
    let (sources, earlier) = (
        Sources::fetch(sh, RELEASE)?,
        Sources::fetch(sh, EARLIER_RELEASE)?,
    );
    let (workload, compile) = (workload(sh)?, sources.with_clang(sh));
    compile(&[], "plain")?;
    record(bench, "plain", &workload)?;
    let mut builds = clang::guided_builds(bench, &workload, &compile)?;
    let [exact, probed] = [builds[0], builds[1]];
    build_from(
        bench,
        &workload.command("./clang-tracer"),
        &compile,
        "clang-again",
    )?;
    earlier.with_clang(sh)(&[PROBES], "earlier-probed")?;
    let input = [
        &["--binary", "probed"][..],
        &workload.command("./earlier-probed"),
    ]
    .concat();
    build_from(bench, &input, &compile, "clang-stale")?;

    build_from(bench, &["plain.data"], &compile, "lines")?;
    earlier.with_clang(sh)(&[], "earlier")?;
    let of_earlier = record(bench, "earlier", &workload)?;
    build_from(
        bench,
        &["--binary", "plain", &of_earlier],
        &compile,
        "lines-stale",
    )?;
    let lines = exact.rival("lines", "clang, tracer without probes");
    builds.extend([
        probed.rival("clang-again", "the same, from its own recording"),
        probed.rival("clang-stale", "the same, from the earlier release"),
        lines,
        lines.rival("lines-stale", "the same, from the earlier release"),
    ]);

    let mut bolted = bolt::builds(bench, &workload, &["-skip-funcs=luaV_execute.*"])?;
    let bolt = |flags: &str, input: &str| {
        optimize(
            bench,
            &format!("--tool {} {flags}", bolt::BOLT_19),
            &[input],
        )
    };
    bolt(
        "--binary plain -o bolt-again",
        &record(bench, "bolt-tracer", &workload)?,
    )?;
    bolt("-o earlier-bolted", &of_earlier)?;
    bolt(
        "--binary plain -o bolt-stale",
        &record(bench, "earlier-bolted", &workload)?,
    )?;
    let later = [
        bolted[1].rival("bolt-again", "the same, from its own recording"),
        bolted[1].rival("bolt-stale", "the same, from the earlier release"),
    ];
    bolted.splice(2..2, later);
    judge::print(sh, &workload, &[builds, bolted].concat())?;
    overlap::print(bench, &workload)
}

pub fn with_gcc(bench: &Bench) -> Result<()> {
    let sh = bench.sh;
    let (sources, workload) = (Sources::fetch(sh, RELEASE)?, workload(sh)?);
    for version in GCC_VERSIONS {
        let gcc = match version {
            12 => debian::install(sh, &["gcc-12"]).map(|()| "gcc-12".into())?,
            _ => conda::gcc(sh, version)?.context("the newer GCCs need micromamba")?,
        };
        let compile = |flags: &[&str], program: &str| {
            let flags = [&["-O2", "-g", "-gdwarf-4"], flags].concat();
            sources.build(sh, &gcc.to_string_lossy(), &flags, program)
        };
        compile(&[], "plain")?;
        // GCC names the files of counts after the program, so both builds need one name.
        sh.remove_path("counts")?;
        compile(&["-fprofile-generate=counts"], "gcc-exact")?;
        let arguments = workload.counted();
        cmd!(sh, "./gcc-exact {arguments...}")
            .ignore_stdout()
            .run()?;
        compile(&["-fprofile-use=counts"], "gcc-exact")?;

        let flags = optimize(
            bench,
            "--with gcc -o tracer.afdo",
            &workload.command("./plain"),
        )?;
        compile(
            &Vec::from_iter(flags.iter().map(String::as_str)),
            "gcc-tracer",
        )?;
        println!("\nGCC {version}");
        let exact = Build::reference("gcc-exact", "GCC, instrumentation");
        judge::print(
            sh,
            &workload,
            &[exact, exact.rival("gcc-tracer", "GCC, tracer")],
        )?;
    }
    Ok(())
}
