//! Starts real-time threads, and moves them between CPUs without leaving them pinned.
//!
//! A pinned thread never runs while a real-time thread of higher priority holds its CPU. It cannot
//! even exit, so its process would keep its eBPF programs loaded after SIGKILL. Pinning is also
//! needless: the kernel wakes a real-time thread on the CPU where it last ran, and picks another
//! CPU only if a real-time thread is running there.

use std::os::unix::thread::JoinHandleExt;
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::{Pid, gettid};

use crate::pmu::Cpu;

const STACK_BYTES: usize = 64 << 10;

/// A thread with the lowest real-time priority. That is above every ordinary thread, and below or
/// equal to every real-time one.
#[derive(Clone, Copy)]
pub(crate) struct RealTimeThread(Pid);

impl RealTimeThread {
    /// Runs `work` on a new thread, which may use every CPU.
    pub(crate) fn spawn(name: &str, work: impl FnOnce(Self) + Send + 'static) -> Result<Self> {
        let (allow_start, start) = mpsc::channel();
        let (send_identity, identity) = mpsc::channel();
        let builder = thread::Builder::new().name(name.into());
        let handle = builder.stack_size(STACK_BYTES).spawn(move || {
            let this = Self(gettid());
            if start.recv().is_ok() {
                this.unpin();
                let _ = send_identity.send(this);
                work(this);
            }
        })?;
        let lowest = libc::sched_param { sched_priority: 1 };
        // SAFETY: the thread is alive, since it waits for `start`, and the call only reads `lowest`.
        let error = unsafe {
            libc::pthread_setschedparam(handle.as_pthread_t(), libc::SCHED_FIFO, &raw const lowest)
        };
        ensure!(
            error == 0,
            "tracer may not start a real-time thread, which needs root or CAP_SYS_NICE"
        );
        allow_start.send(())?;
        identity.recv().context("a real-time thread did not start")
    }

    /// Whether tracer's cpuset lets the thread run on `cpu`.
    pub(crate) fn may_use(self, cpu: Cpu) -> bool {
        sched_getaffinity(self.0).and_then(|cpus| cpus.is_set(cpu.0 as usize)) == Ok(true)
    }

    /// Makes the thread wake up on `cpu`. It must be waiting for what `wake` does.
    ///
    /// This does not wait for the thread to run. Only another thread can do this safely, because a
    /// thread that pinned itself to a held CPU would never get to unpin itself.
    pub(crate) fn wake_on(self, cpu: Cpu, wake: impl FnOnce()) {
        self.allow([cpu.0 as usize]);
        wake();
        self.unpin();
    }

    fn unpin(self) {
        self.allow(0..CpuSet::count());
    }

    fn allow(self, cpus: impl IntoIterator<Item = usize>) {
        let mut set = CpuSet::new();
        let filled = cpus.into_iter().try_for_each(|cpu| set.set(cpu));
        // This fails if the CPU has gone offline or the thread has ended. Neither needs handling.
        let _ = filled.and_then(|()| sched_setaffinity(self.0, &set));
    }
}
