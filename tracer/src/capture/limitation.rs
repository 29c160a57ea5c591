//! The limits that a capture can run into without failing.

use std::fmt;

use crate::model::Pid;

/// Something that makes a capture less complete or more costly, but does not end it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limitation {
    /// The target has more threads than perf events can be opened for.
    TooManyThreads {
        /// How many threads it has.
        threads: usize,
        /// The limit on open files.
        limit: u64,
    },
    /// The target started threads faster than perf events could be opened for them.
    ThreadsStartTooFast,
    /// A process ran a set-user-ID program, and the kernel took its perf events away.
    PrivilegedProgram(Pid),
    /// The kernel does not open perf events on the target's cgroup.
    NoCgroupEvents,
    /// No more mapped files can be kept open.
    OutOfDescriptors {
        /// The limit on open files.
        limit: u64,
    },
}

impl fmt::Display for Limitation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const CPU_WIDE: &str = "tracer watches whole CPUs, which slows other processes a little";
        match self {
            Self::TooManyThreads { threads, limit } => write!(
                f,
                "{CPU_WIDE}: {threads} threads need too many open files (ulimit -n is {limit})"
            ),
            Self::ThreadsStartTooFast => write!(
                f,
                "{CPU_WIDE}: the target starts threads too fast to attach to each"
            ),
            Self::PrivilegedProgram(pid) => write!(
                f,
                "process {pid} ran a set-user-ID program, whose start may lack samples; from now \
                 on {CPU_WIDE}"
            ),
            Self::NoCgroupEvents => write!(
                f,
                "{CPU_WIDE}: the perf_event controller is missing from cgroup v2"
            ),
            Self::OutOfDescriptors { limit } => write!(
                f,
                "too many open files (RLIMIT_NOFILE is {limit}), so some binaries may lack names: \
                 raise ulimit -n"
            ),
        }
    }
}
