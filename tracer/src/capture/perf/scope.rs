//! Which tasks the perf events of a capture are opened on.

use std::collections::BTreeSet;
use std::os::fd::AsFd;

use anyhow::{Result, anyhow};
use nix::errno::Errno;

use crate::abi::attr::{Attr, AttrFlags};
use crate::capture::ebpf::programs::Programs;
use crate::capture::target::cgroup::Cgroup;
use crate::capture::target::snapshot;
use crate::capture::{Target, descriptors};
use crate::model::{Pid, Tid};
use crate::pmu::Cpu;
use crate::pmu::sys::{PerfEvent, Subject};

pub(crate) enum Scope {
    /// Each thread of the target has its own events, and new tasks inherit them.
    Threads,
    /// Each CPU has events that run only while a task of this cgroup does.
    Cgroup(Cgroup),
    /// Each CPU has events that watch every task.
    CpuWide,
}

impl Scope {
    /// The narrowest scope that holds the whole target.
    pub(crate) fn of(target: &Target) -> Result<Self> {
        if target.lists_tasks() {
            return Ok(Self::Threads);
        }
        Ok(target.open_cgroup()?.map_or(Self::CpuWide, Self::Cgroup))
    }

    /// What to watch with an event that is opened once for `cpu`.
    pub(crate) fn on_cpu(&self, cpu: Cpu) -> Subject<'_> {
        match self {
            Self::Cgroup(cgroup) => Subject::Cgroup(cgroup.as_fd(), cpu),
            Self::Threads | Self::CpuWide => Subject::Cpu(cpu),
        }
    }
}

/// A thread to open events on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Thread {
    pub tid: Tid,
    pub role: Role,
}

/// Why a thread needs events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It is traced, and so is every task that it starts.
    WithChildren,
    /// It is traced alone.
    Alone,
    /// It is not traced, but may map code for a thread of its process that is.
    Sibling,
    /// It is tracer's own, and is about to start the command.
    Launcher,
}

/// The threads of every process that has a traced task now.
pub(crate) fn running_threads(target: &Target, programs: &Programs) -> Vec<Thread> {
    let whole: BTreeSet<Pid> = programs.traced_processes().collect();
    let mut pids = whole.clone();
    pids.extend(target.running().map(|(_, pid)| pid));
    pids.remove(&Pid(std::process::id() as i32));
    let thread = |pid, tid| {
        let role = if whole.contains(&pid) {
            Role::WithChildren
        } else if target.tids.contains(&tid) {
            Role::Alone
        } else {
            Role::Sibling
        };
        Thread { tid, role }
    };
    pids.into_iter()
        .flat_map(|pid| snapshot::threads(pid).map(move |tid| thread(pid, tid)))
        .collect()
}

/// `attr` as it is opened, and so as its records have to be decoded.
pub(crate) fn with_record_ids(attr: Attr) -> Attr {
    Attr {
        flags: attr.flags | AttrFlags::SAMPLE_ID_ALL,
        ..attr
    }
}

/// Opens a group of events. Returns `None` if its subject is a thread that has ended.
pub(crate) fn open(
    leader: Attr,
    members: &[Attr],
    subject: Subject<'_>,
) -> Result<Option<PerfEvent>> {
    match PerfEvent::open(&with_record_ids(leader), members, subject) {
        Ok(event) => Ok(Some(event)),
        Err(Errno::ESRCH) => Ok(None),
        Err(Errno::EMFILE) => Err(descriptors::exhausted()),
        Err(errno) => Err(match subject {
            Subject::Cpu(cpu) | Subject::Cgroup(_, cpu) => {
                anyhow!("perf_event_open failed on CPU {cpu}: {}", errno.desc())
            }
            Subject::Thread(tid, _) => {
                anyhow!("perf_event_open failed on thread {tid}: {}", errno.desc())
            }
        }),
    }
}
