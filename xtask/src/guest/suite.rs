//! Runs `tracer/tests/guest` on each kernel, side by side.

use std::io::{self, Write};
use std::thread;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use super::{Arch, Options, Series};

const KERNELS: [Series; 2] = [Series::V6_1, Series::V6_12];

/// Downloads the kernels and builds the test PMU for them.
pub fn set_up(sh: &Shell) -> Result<()> {
    KERNELS.iter().try_for_each(|series| {
        let (_, kernel) = super::fetch(sh, Arch::X86_64, *series)?;
        kernel.test_pmu(sh).map(drop)
    })
}

/// Runs the tests on both kernels. `arguments` are passed to the test harness.
pub fn run(sh: &Shell, arguments: &[String]) -> Result<()> {
    set_up(sh)?;
    let command = [&[build(sh)?, "--test-threads=1".into()], arguments].concat();
    thread::scope(|scope| {
        let guests = KERNELS.map(|kernel| {
            let command = command.clone();
            scope.spawn(move || run_on(kernel, command))
        });
        guests
            .into_iter()
            .try_for_each(|guest| guest.join().expect("a thread panicked"))
    })
}

/// Builds the guest tests, and returns the path of their executable.
fn build(sh: &Shell) -> Result<String> {
    let json = "--message-format=json-render-diagnostics";
    // Under emulation an unoptimized tracer takes ten seconds to start, so optimizing it saves time.
    let optimized = ["opt-level=1", "debug=false"]
        .map(|setting| format!("--config=profile.dev.package.tracer.{setting}"));
    let messages = cmd!(
        sh,
        "cargo test --locked --test guest --no-run {json} {optimized...}"
    )
    .read()?;
    let mut messages = messages.lines().flat_map(serde_json::from_str::<Value>);
    let tests = messages.find(|it| it["target"]["name"] == "guest" && it["executable"].is_string());
    let path = tests.and_then(|it| it["executable"].as_str().map(String::from));
    path.context("cargo built no guest tests")
}

/// Runs `command` in a guest. Its output is printed only at the end, so that the lines of the two
/// guests do not mix.
fn run_on(kernel: Series, command: Vec<String>) -> Result<()> {
    let options = Options {
        arch: Arch::X86_64,
        cpu: None,
        kernel,
        pmu: Some("none".into()),
        share: None,
        debugger: None,
        timeout: 2400,
        command,
    };
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let status = super::run(&Shell::new()?, &options, &mut stdout, &mut stderr);
    let heading = format!("\nLinux {}", kernel.name()).into_bytes();
    io::stdout().write_all(&[heading, stdout, stderr].concat())?;
    ensure!(status? == 0, "tests failed on Linux {}", kernel.name());
    Ok(())
}
