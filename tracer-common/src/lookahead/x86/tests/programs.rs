//! Stops real programs at random, predicts their branches, and single-steps them to compare.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use iced_x86::{Decoder, FlowControl, Instruction};

use super::accesses::AccessCheck;
use super::tracee::{Tracee, thread};
use super::xsave;
use crate::branch::{Branch, BranchKind, MAX_DEPTH};

const PROGRAMS: [&str; 7] = ["gzip", "xz", "sqlite3", "python3", "cc1", "hashmap", "node"];

#[test]
fn no_branch_is_false() {
    compare_programs(2_000, 32, Duration::from_millis(10));
}

#[test]
#[ignore = "takes long; the benchmark runs it"]
fn no_branch_in_ten_million_is_false() {
    compare_programs(
        10_000_000_usize.div_ceil(PROGRAMS.len()),
        128,
        Duration::from_millis(2),
    );
}

pub fn workload(name: &str, folder: &Path) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/workloads/run.sh"));
    command.arg(name).current_dir(folder).stdout(Stdio::null());
    command
}

fn compare_programs(branches_each: usize, depth: u32, longest_run: Duration) {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    assert!(workload("prepare", folder).status().unwrap().success());
    std::thread::scope(|scope| {
        for name in PROGRAMS {
            scope.spawn(move || compare(name, folder, branches_each, depth, longest_run));
        }
    });
}

fn compare(name: &str, folder: &Path, wanted: usize, depth: u32, longest_run: Duration) {
    let mut random = fastrand::Rng::with_seed(1);
    let start = || {
        let mut tracee = Tracee::spawn(&mut workload(name, folder));
        assert!(
            tracee.run_for(Duration::from_millis(200)),
            "{name} did not run"
        );
        tracee
    };
    let (mut tracee, mut machine) = (start(), super::machine());
    let mut predicted = [Branch::default(); MAX_DEPTH];
    let (mut compared, mut traces, mut endings) = (0, 0, BTreeMap::<_, u32>::new());
    let mut accesses = AccessCheck::default();
    while compared < wanted {
        if !tracee.run_for(longest_run.mul_f64(random.f64())) {
            tracee = start();
        }
        let regs = tracee.regs();
        let in_syscall = regs.orig_rax as i64 >= 0;
        if in_syscall {
            continue;
        }
        machine.start(&thread(regs), depth);
        // As in a retrace.
        if random.bool() {
            xsave::load(&mut machine, &xsave::as_linux_saves(&tracee.xstate()));
        }
        machine.prepare(&mut tracee, regs.eflags).unwrap();
        while machine.step(&mut tracee, &mut predicted).is_ok() {}
        let (count, reason) = machine.core.outcome();
        *endings.entry(reason.name()).or_default() += 1;
        accesses.expect(machine.core.accesses(), machine.stack_end);
        compared += follow(
            &mut tracee,
            &predicted[..count as usize],
            &mut accesses,
            name,
        );
        traces += 1;
        assert!(
            traces < wanted / 8,
            "{name}: the traces are too short: {endings:?}"
        );
    }
    accesses.assert_nearly_all_were_listed(name);
    println!("compared {name} {traces} {compared}");
}

/// Steps through the branches, and returns how many came before any signal did.
fn follow(
    tracee: &mut Tracee,
    predicted: &[Branch],
    accesses: &mut AccessCheck,
    name: &str,
) -> usize {
    let mut code = HashMap::new();
    let mut regs = tracee.regs();
    let (start, mut ip) = (regs.rip, regs.rip);
    for (index, branch) in predicted.iter().enumerate() {
        let expected = (branch.from.0, branch.to.0, branch.flags.kind());
        loop {
            let instruction = *code.entry(ip).or_insert_with(|| instruction_at(tracee, ip));
            accesses.compare(&instruction, regs, name);
            if !tracee.step() {
                return index;
            }
            regs = tracee.regs();
            ip = regs.rip;
            let taken = (instruction.ip(), ip, kind(&instruction));
            // A condition that leads to the next instruction either way cannot be observed.
            let fell_through = taken.2 == Some(BranchKind::Cond) && ip == instruction.next_ip();
            if taken == expected {
                break;
            }
            assert!(
                taken.2.is_none() || fell_through,
                "{name}: branch {index} from {start:#x} was {taken:x?}, not {expected:x?}"
            );
        }
    }
    predicted.len()
}

pub fn instruction_at(tracee: &Tracee, ip: u64) -> Instruction {
    let mut bytes = [0; 15];
    let length = tracee.read_bytes(ip, &mut bytes);
    Decoder::with_ip(64, &bytes[..length], ip, 0).decode()
}

fn kind(instruction: &Instruction) -> Option<BranchKind> {
    Some(match instruction.flow_control() {
        FlowControl::Next => return None,
        FlowControl::ConditionalBranch => BranchKind::Cond,
        FlowControl::UnconditionalBranch => BranchKind::Jump,
        FlowControl::IndirectBranch => BranchKind::IndJump,
        FlowControl::Call if instruction.is_call_near() => BranchKind::Call,
        FlowControl::IndirectCall => BranchKind::IndCall,
        FlowControl::Return => BranchKind::Ret,
        _ => BranchKind::Syscall,
    })
}
