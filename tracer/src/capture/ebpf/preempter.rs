//! Preempters: real-time threads that do nothing but wake up on a CPU when eBPF asks for it.
//!
//! To run one, the kernel has to save the vector registers of the thread that was just sampled.
//! That puts them where a retrace can read them.
//!
//! A preempter is [not pinned](super::real_time) to its CPU. When it finds that it woke up on
//! another, it asks a thread called the mover to take it there. So it never goes to a CPU before an
//! ordinary traced thread needs a retrace on that CPU, and that first retrace is missed.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::mpsc::{self, Sender};

use anyhow::{Result, ensure};
use aya::maps::perf::PerfEventArrayBuffer;
use aya::maps::{MapData, PerfEventArray};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::sched_getcpu;

use super::real_time::RealTimeThread;
use crate::pmu::Cpu;

/// The map through which eBPF wakes each CPU's preempter.
pub(crate) type Wakeups = PerfEventArray<MapData>;
type Wakeup = PerfEventArrayBuffer<MapData>;

/// A preempter's request to be moved to its CPU.
struct Move {
    thread: RealTimeThread,
    cpu: Cpu,
    /// The preempter sleeps until this is dropped.
    done: Sender<()>,
}

/// Starts preempters, and runs the mover for them. That thread ends after the last preempter.
pub(crate) struct Preempters {
    wakeups: Wakeups,
    mover: Sender<Move>,
}

impl Preempters {
    pub(crate) fn new(wakeups: Wakeups) -> Result<Self> {
        let (mover, requests) = mpsc::channel();
        // The mover is a real-time thread too, so that nothing delays it while a preempter is pinned.
        RealTimeThread::spawn("preempter-mover", move |_| {
            for Move { thread, cpu, done } in requests {
                thread.wake_on(cpu, || drop(done));
            }
        })?;
        Ok(Self { wakeups, mover })
    }

    pub(crate) fn start(&mut self, cpu: Cpu) -> Result<Preempter> {
        let (stop_reader, stop_writer) = io::pipe()?;
        let (wakeup, mover) = (self.wakeups.open(cpu.0, Some(1))?, self.mover.clone());
        let work = move |thread| serve(thread, cpu, wakeup, &mover, &stop_reader);
        let thread = RealTimeThread::spawn("preempter", work)?;
        ensure!(thread.may_use(cpu), "tracer may not run on CPU {cpu}");
        Ok(Preempter {
            thread,
            stop: Some(stop_writer),
        })
    }
}

/// One CPU's preempter. Dropping this ends its thread.
pub(crate) struct Preempter {
    thread: RealTimeThread,
    /// The thread ends when this pipe is closed.
    stop: Option<PipeWriter>,
}

impl Drop for Preempter {
    /// The thread has to run in order to end. Its own CPU may be held by now, and if that CPU is
    /// isolated, the kernel would not choose another. So the thread ends on the caller's CPU.
    fn drop(&mut self) {
        if let Ok(here) = sched_getcpu() {
            let stop = self.stop.take();
            self.thread.wake_on(Cpu(here as u32), || drop(stop));
        }
    }
}

/// A preempter's whole work. It returns only after `stop` has been closed.
fn serve(
    thread: RealTimeThread,
    cpu: Cpu,
    mut wakeup: Wakeup,
    mover: &Sender<Move>,
    mut stop: &PipeReader,
) {
    while await_wakeup(&mut wakeup, stop) {
        if sched_getcpu() != Ok(cpu.0 as usize) {
            let (done, moved) = mpsc::channel();
            let _ = mover.send(Move { thread, cpu, done });
            let _ = moved.recv();
        }
    }
    // `Preempter::drop` names this thread by its ID, which must not pass to another thread first.
    let _ = io::copy(&mut stop, &mut io::sink());
}

/// Sleeps until eBPF asks for a preemption. Returns false if anything else ended the sleep: trying
/// again could then spin, and no ordinary thread would get the CPU.
fn await_wakeup(wakeup: &mut Wakeup, stop: &PipeReader) -> bool {
    let mut watched = [wakeup.as_fd(), stop.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
    while poll(&mut watched, PollTimeout::NONE) == Err(Errno::EINTR) {}
    let was_asked =
        watched.map(|it| it.revents()) == [PollFlags::POLLIN, PollFlags::empty()].map(Some);
    wakeup.for_each(|_| {});
    was_asked
}
