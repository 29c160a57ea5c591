//! A real-time thread on one CPU that wakes when eBPF rings its bell, and does nothing.
//!
//! To run it, the kernel has to save the vector registers of the thread that was just sampled.
//! That puts them where a retrace can read them.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result};
use aya::maps::perf::PerfEventArrayBuffer;
use aya::maps::{MapData, PerfEventArray};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CpuSet, sched_setaffinity};

use crate::pmu::Cpu;

const STACK_BYTES: usize = 64 << 10;

pub type Bells = PerfEventArray<MapData>;
type Bell = PerfEventArrayBuffer<MapData>;

pub struct Preempter {
    /// The thread ends when this is closed.
    _leash: PipeWriter,
}

impl Preempter {
    pub fn start(cpu: Cpu, bells: &mut Bells) -> Result<Self> {
        let (leash_end, leash) = io::pipe()?;
        let (report, readiness) = mpsc::channel();
        let (hand_over, bell) = mpsc::channel();
        thread::Builder::new()
            .name("preempter".into())
            .stack_size(STACK_BYTES)
            .spawn(move || {
                let _ = report.send(take_precedence(cpu));
                bell.recv().map(|bell| answer(bell, &leash_end))
            })?;
        readiness.recv()??;
        // Only now, since a bell takes locked memory and makes eBPF wait for an answer.
        let _ = hand_over.send(bells.open(cpu.0, Some(1))?);
        Ok(Self { _leash: leash })
    }
}

/// The lowest real-time priority is above every ordinary thread, and delays no real-time one.
fn take_precedence(cpu: Cpu) -> Result<()> {
    let mut only = CpuSet::new();
    only.set(cpu.0 as usize)
        .and_then(|()| sched_setaffinity(nix::unistd::Pid::from_raw(0), &only))
        .with_context(|| format!("tracer may not run on CPU {cpu}"))?;
    let lowest = libc::sched_param { sched_priority: 1 };
    // SAFETY: the call only reads `lowest`.
    Errno::result(unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &raw const lowest) })
        .map(drop)
        .context("tracer may not start a real-time thread, which needs root or CAP_SYS_NICE")
}

fn answer(mut bell: Bell, leash: &PipeReader) {
    loop {
        let mut watched =
            [bell.as_fd(), leash.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
        let result = poll(&mut watched, PollTimeout::NONE);
        let rang =
            watched.map(|it| it.revents()) == [PollFlags::POLLIN, PollFlags::empty()].map(Some);
        // Going on after anything else could spin, and no ordinary thread would get this CPU.
        if !rang && result != Err(Errno::EINTR) {
            return;
        }
        bell.for_each(|_| {});
    }
}
