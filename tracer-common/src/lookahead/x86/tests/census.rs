//! Counts which instructions end the traces of real programs, to show what is worth modelling next.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::time::Duration;

use super::programs::{instruction_at, workload};
use super::tracee::{Tracee, thread};
use super::xsave;
use crate::branch::{Branch, MAX_DEPTH};
use crate::lookahead::x86::decode::op::{Op, RareOp, VectorOp};
use crate::lookahead::{DEFAULT_DEPTH, StopReason};

const TRACES_EACH: usize = 300;

/// `WORKLOADS` names the programs. They run in `WORKLOADS_FOLDER`, which has been prepared.
#[test]
#[ignore = "the benchmark runs it"]
fn what_ends_traces() {
    let folder = std::env::var("WORKLOADS_FOLDER").unwrap();
    for name in std::env::var("WORKLOADS").unwrap().split(' ') {
        let mut child = workload(name, folder.as_ref())
            .process_group(0)
            .spawn()
            .unwrap();
        std::thread::sleep(Duration::from_millis(700));
        let (mut endings, mut traces) = (BTreeMap::<String, usize>::new(), 0);
        while traces < TRACES_EACH && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(4));
            if let Some(ending) = running_thread(child.id())
                .and_then(Tracee::borrow)
                .and_then(ending)
            {
                *endings.entry(ending).or_default() += 1;
                traces += 1;
            }
        }
        // SAFETY: the group is the child's, and the child has not been reaped if it still runs.
        unsafe { libc::kill(-(child.id() as i32), libc::SIGKILL) };
        // On a fast machine a short program can end before the first stop.
        let status = child.wait().unwrap();
        assert!(traces > 0 || status.success(), "{name} did not run");
        endings.remove(StopReason::Depth.name());
        let mut endings =
            Vec::from_iter(endings.into_iter().map(|(ending, count)| (count, ending)));
        endings.sort_by(|a, b| b.cmp(a));
        let endings = Vec::from_iter(
            endings
                .iter()
                .take(8)
                .map(|(count, ending)| format!("{count} {ending}")),
        );
        println!("census {name} {traces} {}", endings.join(", "));
    }
}

/// A thread that is running, in this process or in its first child.
fn running_thread(pid: u32) -> Option<i32> {
    let read = |path: String| std::fs::read_to_string(path).unwrap_or_default();
    let is_wrapper = read(format!("/proc/{pid}/comm")) == "timeout\n";
    let children = read(format!("/proc/{pid}/task/{pid}/children"));
    let pid = children
        .split_whitespace()
        .last()
        .filter(|_| is_wrapper)
        .map_or(pid, |it| it.parse().unwrap());
    let threads = std::fs::read_dir(format!("/proc/{pid}/task"))
        .ok()?
        .flatten();
    let mut threads = threads.filter_map(|it| it.file_name().to_str()?.parse().ok());
    threads.find(|tid| read(format!("/proc/{tid}/stat")).contains(") R "))
}

/// How a trace with the vector registers ends, and the instruction that is most likely to blame.
fn ending(mut tracee: Tracee) -> Option<String> {
    let (regs, mut machine) = (tracee.regs(), super::machine());
    if regs.orig_rax as i64 >= 0 {
        return None;
    }
    machine.start(&thread(regs), DEFAULT_DEPTH);
    xsave::load(&mut machine, &xsave::as_linux_saves(&tracee.xstate()));
    let (mut branches, mut last_skipped) = ([Branch::default(); MAX_DEPTH], None);
    while machine.interpret_one(&mut tracee, &mut branches).is_ok() {
        if let Op::Vector(VectorOp::ForgetVector)
        | Op::Rare(
            RareOp::Forget
            | RareOp::ForgetWithFlags
            | RareOp::ReadCounter
            | RareOp::ReadCounterAndCpu,
        ) = machine.instruction.op
        {
            last_skipped = Some(machine.core.ip);
        }
    }
    let (_, reason) = machine.core.outcome();
    let blamed = match reason {
        StopReason::Depth
        | StopReason::Budget
        | StopReason::Syscall
        | StopReason::PageNotPresent => return Some(reason.name().into()),
        _ if reason.lacked_a_value() => last_skipped.unwrap_or(machine.core.ip),
        _ => machine.core.ip,
    };
    Some(format!(
        "{} ({:?})",
        reason.name(),
        instruction_at(&tracee, blamed).code()
    ))
}
