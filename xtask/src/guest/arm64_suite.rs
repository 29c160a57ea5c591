//! Runs the tests that need an arm64 guest.

use std::{env, io};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use super::{Arch, Options, Series, arm64};

/// A CPU with pointer authentication, BTI, and SVE as wide as Graviton 3's. QEMU computes the
/// architected signatures very slowly.
pub const MODERN_CPU: &str = "max,pauth-impdef=on,sve256=on,sme=off";

/// Downloads and cross-builds all that the tests need. Returns the interpreter's tests.
pub fn set_up(sh: &Shell) -> Result<String> {
    for series in [Series::V6_1, Series::V6_12] {
        super::fetch(sh, Arch::Arm64, series)?;
    }
    arm64::user_space(sh)?;
    arm64::build_tracer(sh)?;
    let messages = arm64::cargo(sh, "test")?
        .args(["--package=tracer-common", "--lib", "--no-run"])
        .arg("--message-format=json-render-diagnostics")
        .read()?;
    let mut messages = messages.lines().flat_map(serde_json::from_str::<Value>);
    let path = messages.find_map(|it| it["executable"].as_str().map(String::from));
    path.context("cargo built no tests for arm64")
}

/// `arguments` are passed to the harness of `tracer/tests/arm64`.
pub fn run(sh: &Shell, arguments: &[String]) -> Result<()> {
    let single_steps = [&set_up(sh)?, "arm64::tests::programs", "--nocapture"];
    if arguments.is_empty() {
        let said = output(sh, Series::V6_12, MODERN_CPU, &single_steps)?;
        print!("{said}");
        ensure!(said.contains(" 1 passed"), "no program was single-stepped");
    }
    Ok(
        cmd!(sh, "cargo test --locked --test arm64 -- {arguments...}")
            .env("TRACER_XTASK", env::current_exe()?)
            .run()?,
    )
}

/// What a command prints in an arm64 guest. It must succeed.
pub fn output(sh: &Shell, kernel: Series, cpu: &str, command: &[&str]) -> Result<String> {
    let options = Options {
        arch: Arch::Arm64,
        cpu: Some(cpu.into()),
        kernel,
        pmu: None,
        share: None,
        debugger: None,
        timeout: 3600,
        command: command.iter().map(|word| (*word).into()).collect(),
    };
    let mut stdout = Vec::new();
    let status = super::run(sh, &options, &mut stdout, io::stderr())?;
    let stdout = String::from_utf8_lossy(&stdout).into_owned();
    ensure!(
        status == 0,
        "{command:?} failed in the arm64 guest\n{stdout}"
    );
    Ok(stdout)
}
