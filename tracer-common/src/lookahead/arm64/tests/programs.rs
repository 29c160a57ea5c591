//! Stops real programs at random, predicts their branches, and single-steps them to compare.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::branch::{Branch, MAX_DEPTH};
use crate::lookahead::arm64::{Cpu, Host, Thread};
use crate::lookahead::tracee::Tracee;

const PROGRAMS: [&str; 3] = ["gzip", "xz", "sqlite3"];
const PC: usize = 32;
const PR_SVE_GET_VL: i32 = 51;
const NT_PRSTATUS: usize = 1;
const NT_ARM_TLS: usize = 0x401;

impl Host for Tracee {}

impl Tracee {
    fn register_set<const WORDS: usize>(&self, kind: usize) -> [u64; WORDS] {
        let mut words = [0_u64; WORDS];
        let mut room = libc::iovec {
            iov_base: words.as_mut_ptr().cast(),
            iov_len: size_of_val(&words),
        };
        self.request(libc::PTRACE_GETREGSET, kind, &raw mut room as usize);
        words
    }

    fn registers(&self) -> [u64; 34] {
        self.register_set(NT_PRSTATUS)
    }

    /// The kernel may yet restart a system call, or change what it returns.
    fn is_at_syscall(&self, ip: u64) -> bool {
        const SVC: u32 = 0xd400_0001;
        let mut words = [0_u32; 2];
        self.read_bytes(ip - 4, bytemuck::bytes_of_mut(&mut words));
        words.contains(&SVC)
    }
}

#[test]
fn no_branch_is_false() {
    compare_programs(700, 32);
}

#[test]
#[ignore = "takes minutes; the benchmark runs it"]
fn no_branch_in_a_hundred_thousand_is_false() {
    compare_programs(100_000_usize.div_ceil(PROGRAMS.len()), 64);
}

fn compare_programs(branches_each: usize, depth: u32) {
    if super::installed(&PROGRAMS) {
        let folder = tempfile::tempdir().unwrap();
        let input = folder.path().join("binary");
        std::os::unix::fs::symlink(std::env::current_exe().unwrap(), input).unwrap();
        for name in PROGRAMS {
            compare(name, folder.path(), branches_each, depth);
        }
    }
}

/// Starts a workload, and lets it run until the script has become the program.
fn start(name: &str, folder: &Path) -> Tracee {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/workloads/run.sh"));
    let mut tracee = Tracee::spawn(command.arg(name).current_dir(folder).stdout(Stdio::null()));
    while fs::read_to_string(format!("/proc/{}/comm", tracee.pid))
        .unwrap()
        .trim()
        != name
    {
        assert!(
            tracee.run_for(Duration::from_millis(10)),
            "{name} did not run"
        );
    }
    tracee
}

fn compare(name: &str, folder: &Path, wanted: usize, depth: u32) {
    const LONGEST_RUN: Duration = Duration::from_millis(40);
    let mut random = fastrand::Rng::with_seed(1);
    let (mut tracee, mut machine) = (start(name, folder), super::machine());
    let mut predicted = [Branch::default(); MAX_DEPTH];
    let (mut compared, mut traces, mut endings) = (0, 0, BTreeMap::<_, u32>::new());
    while compared < wanted {
        if !tracee.run_for(LONGEST_RUN.mul_f64(random.f64())) {
            tracee = start(name, folder);
        }
        let registers = tracee.registers();
        if tracee.is_at_syscall(registers[PC]) {
            continue;
        }
        let thread = Thread {
            registers: &registers,
            thread_pointer: tracee.register_set::<1>(NT_ARM_TLS)[0],
            may_have_old_thread_pointer: true,
            saved_float_control: 0,
            // SAFETY: the request takes no pointer. A child starts with the same length.
            vector_length: unsafe { libc::prctl(PR_SVE_GET_VL) }.max(0) as u64 & 0xffff,
            traps_on_clock: false,
            cpu: Cpu::current().unwrap(),
        };
        let (count, reason) = machine.trace(&mut tracee, &thread, depth, &mut predicted);
        *endings.entry(reason.name()).or_default() += 1;
        compared += follow(&mut tracee, &predicted[..count as usize], name);
        traces += 1;
        assert!(
            traces < wanted / 2,
            "{name}: the traces are too short: {endings:?}"
        );
    }
    println!("{name}: {endings:?}");
    println!("compared {name} {traces} {compared}");
}

/// Steps through the branches, and returns how many came before any signal did.
fn follow(tracee: &mut Tracee, predicted: &[Branch], name: &str) -> usize {
    let start = tracee.registers()[PC];
    let mut ip = start;
    for (index, branch) in predicted.iter().enumerate() {
        let expected = (branch.from.0, branch.to.0);
        loop {
            if !tracee.step() {
                return index;
            }
            let step = (ip, tracee.registers()[PC]);
            ip = step.1;
            if step == expected {
                break;
            }
            assert!(
                step.1 == step.0 + 4,
                "{name}: branch {index} from {start:#x} was {step:x?}, not {expected:x?}"
            );
        }
    }
    predicted.len()
}
