//! Runs a helper thread on another CPU than the thread that it works with.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::{Pid, gettid};
use procfs::process::Process;

/// A helper that wants to run and gets no CPU time for this long counts as starved.
const STARVED_AFTER: Duration = Duration::from_millis(50);

/// Wraps the work of a new thread, so that it keeps off the caller's CPU if it may use another.
/// Two threads that wake each other otherwise tend to share one CPU, and then gain nothing.
///
/// Real-time threads may hold all the other CPUs. A watchdog then lifts the restriction.
pub(crate) fn elsewhere<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let callers_cpu = sched_getcpu();
    move || {
        let helper = gettid();
        let (Ok(callers_cpu), Ok(allowed)) = (callers_cpu, sched_getaffinity(helper)) else {
            return work();
        };
        thread::scope(|scope| {
            let (_working, finished) = mpsc::channel();
            let watch = move || {
                await_starvation(helper, &finished);
                sched_setaffinity(helper, &allowed)
            };
            if thread::Builder::new().spawn_scoped(scope, watch).is_ok() {
                // The kernel refuses an empty set, and the thread then stays where it is.
                let _ = avoid(callers_cpu, allowed, helper);
            }
            work()
        })
    }
}

fn avoid(cpu: usize, mut allowed: CpuSet, thread: Pid) -> nix::Result<()> {
    allowed.unset(cpu)?;
    sched_setaffinity(thread, &allowed)
}

/// Returns when `helper` is starved, or when the sender of `finished` is dropped.
fn await_starvation(helper: Pid, finished: &Receiver<()>) {
    let mut previous = None;
    while finished.recv_timeout(STARVED_AFTER) == Err(RecvTimeoutError::Timeout) {
        let task = Process::myself().and_then(|it| it.task_from_tid(helper.as_raw()));
        let Ok(stat) = task.and_then(|it| it.stat()) else {
            return;
        };
        let time_if_runnable = (stat.state == 'R').then_some(stat.utime + stat.stime);
        if time_if_runnable.is_some() && time_if_runnable == previous {
            return;
        }
        previous = time_if_runnable;
    }
}
