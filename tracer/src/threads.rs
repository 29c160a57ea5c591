//! Puts a helper thread on another CPU than the thread that it works with.

use nix::sched::{sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

/// Wraps the work of a new thread, so that it keeps off the caller's CPU if it may use another.
/// Two threads that wake each other otherwise tend to share one, and then gain nothing.
pub fn elsewhere<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let taken = sched_getcpu();
    move || {
        let this_thread = Pid::from_raw(0);
        // The kernel refuses an empty set, and the thread then stays where it is.
        let _ = sched_getaffinity(this_thread).and_then(|mut cpus| {
            cpus.unset(taken?)?;
            sched_setaffinity(this_thread, &cpus)
        });
        work()
    }
}
