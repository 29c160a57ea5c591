//! Compares traces of kernel code with single steps, in guests that have one CPU.
//!
//! The debugger stops at each sample's interrupt, lets the kernel return from it, and then steps
//! through the interrupted code. The guest's clock counts instructions, so it stands still meanwhile.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use super::debugger::Debugger;
use crate::bench::{Bench, table};
use crate::guest::{self, Arch, Series};

/// The steps after each sample. They give about 75 branches.
const STEPS: usize = 600;
const SAMPLES: usize = 1000;
/// Where `struct pt_regs` has the instruction pointer and the stack pointer.
const SAVED_IP: u64 = 128;
const SAVED_SP: u64 = 152;

/// Sample by sample: the stack pointer, and each instruction that ran from there.
type Runs = VecDeque<(u64, Vec<u64>)>;

pub fn run(bench: &Bench) -> Result<()> {
    let workloads = super::prepare(bench)?;
    let mut rows = Vec::new();
    for kernel in [Series::V6_1, Series::V6_12] {
        cmd!(bench.sh, "rm -f overflow socket samples")
            .quiet()
            .run()?;
        let (folder, tracer) = (bench.folder.display(), bench.tracer.display());
        let script = format!(
            "cd {folder}; {tracer} run --source lookahead -j k --depth 128 -F 997 --regs sp --json \
             -- sh -c 'grep \" __perf_event_overflow$\" /proc/kallsyms >found; mv found overflow
                       until [ -e enough ]; do {} mixed; done' >samples",
            workloads.display()
        );
        let options = guest::Options {
            arch: Arch::X86_64,
            cpu: None,
            kernel,
            pmu: Some("none".into()),
            share: Some(bench.folder.clone()),
            debugger: Some(bench.folder.join("socket")),
            timeout: 3000,
            command: ["sh".into(), "-c".into(), script].into(),
        };
        bench.sh.remove_path("enough")?;
        let runs = thread::scope(|scope| {
            let guest =
                scope.spawn(|| guest::run(&Shell::new()?, &options, io::sink(), io::stderr()));
            while !bench.folder.join("overflow").exists() {
                ensure!(
                    !guest.is_finished(),
                    "the guest ended before its workload began"
                );
                thread::sleep(Duration::from_millis(20));
            }
            step_after_samples(&bench.folder)
        })?;
        let counts = compare(&bench.sh.read_file("samples")?, runs)?;
        let [traces, branches, false_ones] = counts.map(|it| it.to_string());
        rows.push([kernel.name().into(), traces, branches, false_ones]);
    }
    table::print(
        [
            "Linux",
            "Traces",
            "Branches compared",
            "Traces with a false branch",
        ],
        &rows,
    );
    Ok(())
}

fn step_after_samples(folder: &Path) -> Result<Runs> {
    let symbol = fs::read_to_string(folder.join("overflow"))?;
    let overflow = u64::from_str_radix(symbol.get(..16).context("no symbol")?, 16)?;
    let (mut debugger, mut runs) = (Debugger::connect(&folder.join("socket"))?, Runs::new());
    while runs.len() < SAMPLES {
        let saved = debugger.run_to(overflow)?.fourth_argument();
        let (ip, sp) = (
            debugger.read_word(saved + SAVED_IP)?,
            debugger.read_word(saved + SAVED_SP)?,
        );
        debugger.step()?;
        // If other code gets there first, the kernel has run another task, or a soft interrupt.
        if ip >> 63 == 1 && debugger.run_to(ip)?.sp() == sp {
            let mut run = vec![ip];
            while run.len() < STEPS && run[run.len() - 1] >> 63 == 1 {
                run.push(debugger.step()?.ip());
            }
            runs.push_back((sp, run));
        }
    }
    fs::write(folder.join("enough"), "")?;
    debugger.detach()?;
    Ok(runs)
}

/// Counts the traces that were stepped through, their branches, and the traces that were wrong.
fn compare(samples: &str, mut runs: Runs) -> Result<[usize; 3]> {
    let number = |it: &Value| u64::from_str_radix(it.as_str()?.strip_prefix("0x")?, 16).ok();
    let (mut traces, mut branches, mut false_ones) = (0, 0, 0);
    for line in samples.lines() {
        let sample: Value = serde_json::from_str(line)?;
        let start = number(&sample["regs"]["sp"]).zip(number(&sample["ip"]["addr"]));
        let Some((_, run)) = runs.pop_front_if(|(sp, run)| start == Some((*sp, run[0]))) else {
            continue;
        };
        traces += 1;
        let mut steps = run.array_windows();
        for branch in sample["branches"].as_array().into_iter().flatten().rev() {
            let [from, to] = ["from", "to"].map(|end| number(&branch[end]["addr"]).unwrap_or(0));
            // A string instruction repeats in its place, and no instruction has more than 15 bytes.
            let Some(&step) = steps.find(|&&[at, next]| at == from || next.wrapping_sub(at) > 15)
            else {
                break;
            };
            branches += 1;
            if step != [from, to] {
                false_ones += 1;
                eprintln!(
                    "from {}: {branch} was traced, and {step:x?} ran",
                    sample["ip"]
                );
                break;
            }
        }
    }
    Ok([traces, branches, false_ones])
}
