//! The x86-64 registers of a child process under ptrace.

use libc::{iovec, user_regs_struct};

pub use crate::lookahead::tracee::Tracee;
use crate::lookahead::{Host, Thread};

/// The general registers, in the order of their encoding.
#[rustfmt::skip]
pub fn general(regs: &mut user_regs_struct) -> [&mut u64; 16] {
    [
        &mut regs.rax, &mut regs.rcx, &mut regs.rdx, &mut regs.rbx,
        &mut regs.rsp, &mut regs.rbp, &mut regs.rsi, &mut regs.rdi,
        &mut regs.r8, &mut regs.r9, &mut regs.r10, &mut regs.r11,
        &mut regs.r12, &mut regs.r13, &mut regs.r14, &mut regs.r15,
    ]
}

pub fn thread(mut regs: user_regs_struct) -> Thread {
    let registers = general(&mut regs).map(|register| *register);
    Thread {
        registers,
        ip: regs.rip,
        flags: regs.eflags,
        fs_base: regs.fs_base,
        ..Thread::default()
    }
}

impl Tracee {
    const XSTATE: usize = 0x202;

    /// Stops a thread of a running child, until the result is dropped.
    pub fn borrow(tid: i32) -> Option<Self> {
        // SAFETY: neither request takes a pointer.
        let is_stopping = unsafe {
            libc::ptrace(libc::PTRACE_SEIZE, tid, 0, 0) == 0
                && libc::ptrace(libc::PTRACE_INTERRUPT, tid, 0, 0) == 0
        };
        let mut tracee = is_stopping.then(|| Self {
            pid: tid,
            ended: false,
            is_borrowed: true,
            regions: Vec::new(),
        })?;
        match tracee.wait()? {
            libc::SIGTRAP => Some(tracee),
            signal => {
                tracee.request(libc::PTRACE_DETACH, 0, signal as usize);
                tracee.ended = true;
                None
            }
        }
    }

    /// Whether the instruction at `ip` raises SIGSEGV. Call this after a step that gave a signal,
    /// which may have been left over from an earlier instruction.
    pub fn faults_again_at(&mut self, ip: u64) -> bool {
        if self.regs().rip != ip || self.step() {
            return false;
        }
        // SAFETY: it is made of integers.
        let mut signal: libc::siginfo_t = unsafe { std::mem::zeroed() };
        self.request(libc::PTRACE_GETSIGINFO, 0, &raw mut signal as usize);
        signal.si_signo == libc::SIGSEGV
    }

    pub fn regs(&self) -> user_regs_struct {
        // SAFETY: it is made of integers.
        let mut regs = unsafe { std::mem::zeroed() };
        self.request(libc::PTRACE_GETREGS, 0, &raw mut regs as usize);
        regs
    }

    pub fn set_regs(&self, regs: &user_regs_struct) {
        self.request(libc::PTRACE_SETREGS, 0, &raw const *regs as usize);
    }

    /// The vector registers, as `xsave` lays them out.
    pub fn xstate(&self) -> Vec<u8> {
        let mut state = vec![0_u8; 16 << 10];
        let mut room = iovec {
            iov_base: state.as_mut_ptr().cast(),
            iov_len: state.len(),
        };
        self.request(libc::PTRACE_GETREGSET, Self::XSTATE, &raw mut room as usize);
        state.truncate(room.iov_len);
        state
    }

    pub fn set_xstate(&self, state: &[u8]) {
        let room = iovec {
            iov_base: state.as_ptr().cast_mut().cast(),
            iov_len: state.len(),
        };
        self.request(
            libc::PTRACE_SETREGSET,
            Self::XSTATE,
            &raw const room as usize,
        );
    }

    /// Its memory, as a file that can write to code too.
    pub fn memory(&self) -> std::fs::File {
        std::fs::File::options()
            .write(true)
            .open(format!("/proc/{}/mem", self.pid))
            .unwrap()
    }
}

impl Host for Tracee {}
