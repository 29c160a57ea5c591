//! The perf events of one CPU.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::perf_buffer::PerfBuffer;
use crate::abi::attr::{Attr, AttrFlags, SampleType, TYPE_SOFTWARE};
use crate::pmu::sys::PerfEvent;
use crate::pmu::{Cpu, Group};

const DUMMY_EVENT: u64 = 9;
const READ_TIME_ENABLED: u64 = 1;

/// An event that reports mappings and tasks, and one that samples if this CPU is traced. They share
/// a buffer.
pub struct CpuEvents {
    pub buffer: PerfBuffer,
    tasks: PerfEvent,
    sampling: Option<PerfEvent>,
    time_enabled: u64,
    /// Held so that the task in it ends with this value.
    _watcher: JoinSet<()>,
}

/// `attr` as it is opened, and so as its records have to be decoded.
pub fn with_record_ids(attr: Attr) -> Attr {
    Attr {
        flags: attr.flags | AttrFlags::SAMPLE_ID_ALL,
        ..attr
    }
}

impl CpuEvents {
    /// Starts the reports, which each ring `bell`. Sampling waits for [`Self::start_sampling`].
    pub fn open(
        cpu: Cpu,
        sampling: Option<(&Group, BorrowedFd<'_>)>,
        buffer_size: usize,
        bell: Arc<Notify>,
    ) -> Result<Self> {
        let open = |attr, members: &[Attr]| {
            PerfEvent::open(&with_record_ids(attr), members, cpu).map_err(|errno| match errno {
                Errno::EMFILE => anyhow!("too many open files for all CPUs: raise ulimit -n"),
                _ => anyhow!("perf_event_open failed on CPU {cpu}: {}", errno.desc()),
            })
        };
        let tasks = open(task_reports(), &[])?;
        let buffer = PerfBuffer::map(tasks.as_fd(), buffer_size).map_err(explain_map_failure)?;
        let sampling = sampling.map(|(group, program)| {
            let event = open(group.leader, &group.members)?;
            event
                .share_buffer(&tasks)
                .context("PERF_EVENT_IOC_SET_OUTPUT failed")?;
            event
                .attach(program)
                .context("PERF_EVENT_IOC_SET_BPF failed")?;
            anyhow::Ok(event)
        });
        let sampling = sampling.transpose()?;

        let readable = super::readiness::watch(&tasks)?;
        let mut watcher = JoinSet::new();
        watcher.spawn(async move {
            while let Ok(mut guard) = readable.readable().await
                && !guard.ready().is_read_closed()
            {
                guard.clear_ready();
                bell.notify_one();
            }
        });
        Ok(Self {
            buffer,
            tasks,
            sampling,
            time_enabled: 0,
            _watcher: watcher,
        })
    }

    pub fn start_sampling(&self) -> Result<()> {
        self.sampling
            .iter()
            .try_for_each(PerfEvent::enable)
            .context("PERF_EVENT_IOC_ENABLE failed")
    }

    pub fn stop_sampling(&self) -> Result<()> {
        self.sampling
            .iter()
            .try_for_each(PerfEvent::disable)
            .context("PERF_EVENT_IOC_DISABLE failed")
    }

    /// Whether the events ran since this was last asked. They stop for good when their CPU goes
    /// offline, and stay stopped when it comes back.
    pub fn still_run(&mut self) -> bool {
        let [_, now] = self.tasks.read().unwrap_or_default();
        std::mem::replace(&mut self.time_enabled, now) < now
    }
}

fn task_reports() -> Attr {
    let reports = AttrFlags::MMAP
        | AttrFlags::MMAP2
        | AttrFlags::COMM
        | AttrFlags::COMM_EXEC
        | AttrFlags::TASK;
    Attr {
        type_: TYPE_SOFTWARE,
        config: DUMMY_EVENT,
        sample_type: SampleType::TID | SampleType::TIME | SampleType::CPU,
        read_format: READ_TIME_ENABLED,
        flags: reports | AttrFlags::USE_CLOCKID | AttrFlags::WATERMARK,
        clockid: libc::CLOCK_MONOTONIC,
        // Wake at once: a mapped file has to be opened before its process ends.
        wakeup_events: 1,
        ..Attr::default()
    }
}

fn explain_map_failure(error: std::io::Error) -> anyhow::Error {
    match getrlimit(Resource::RLIMIT_MEMLOCK) {
        Ok((limit, _)) if error.raw_os_error() == Some(libc::EPERM) => anyhow!(
            "the perf buffers exceed the locked-memory limit (RLIMIT_MEMLOCK, {} KiB): raise \
             ulimit -l or the sysctl kernel.perf_event_mlock_kb",
            limit >> 10
        ),
        _ => anyhow!(error).context("cannot map a perf buffer"),
    }
}
