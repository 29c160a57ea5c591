//! The perf buffer of each CPU, which all of a capture's events on that CPU write to.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use nix::sys::resource::{Resource, getrlimit};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::perf_buffer::{Drained, PerfBuffer};
use super::scope;
use crate::abi::attr::{Attr, AttrFlags, TYPE_SOFTWARE};
use crate::capture::readiness;
use crate::model::Tid;
use crate::pmu::Cpu;
use crate::pmu::sys::{PerfEvent, Subject};

const SOFTWARE_DUMMY: u64 = 9;
pub(crate) struct Buffers {
    size: usize,
    has_records: Arc<Notify>,
    by_cpu: BTreeMap<Cpu, Buffer>,
}

struct Buffer {
    records: PerfBuffer,
    /// A buffer has to belong to an event. This one is never enabled, and since it is on tracer's
    /// own thread, it outlasts both the target and a CPU that goes offline.
    owner: PerfEvent,
    /// Dropping this ends the task that waits for records.
    _waiter: JoinSet<()>,
}

impl Buffers {
    /// Each buffer will hold `size` bytes, and notify `has_records` when it is a quarter full.
    pub(crate) fn new(size: usize, has_records: Arc<Notify>) -> Self {
        Self {
            size,
            has_records,
            by_cpu: BTreeMap::new(),
        }
    }

    pub(crate) fn cpus(&self) -> impl ExactSizeIterator<Item = Cpu> {
        self.by_cpu.keys().copied()
    }

    /// Gives `cpu` a buffer, unless it has one. Returns whether the buffer is new.
    pub(crate) fn add(&mut self, cpu: Cpu) -> Result<bool> {
        if self.by_cpu.contains_key(&cpu) {
            return Ok(false);
        }
        let dummy = dummy_event();
        let attr = Attr {
            flags: dummy.flags | AttrFlags::DISABLED | AttrFlags::WATERMARK,
            wakeup_events: (self.size / 4) as u32,
            ..dummy
        };
        let main_thread = Subject::Thread(Tid(std::process::id() as i32), Some(cpu));
        let owner = scope::open(attr, &[], main_thread)?.context("the main thread has ended")?;
        let records = PerfBuffer::map(owner.as_fd(), self.size).map_err(explain_map_failure)?;

        let (readable, has_records) = (readiness::watch(&owner)?, Arc::clone(&self.has_records));
        let mut waiter = JoinSet::new();
        waiter.spawn(async move {
            while let Ok(mut guard) = readable.readable().await
                && !guard.ready().is_read_closed()
            {
                guard.clear_ready();
                has_records.notify_one();
            }
        });
        let buffer = Buffer {
            records,
            owner,
            _waiter: waiter,
        };
        self.by_cpu.insert(cpu, buffer);
        Ok(true)
    }

    /// Has `event`, which was opened for `cpu`, write its records to that CPU's buffer.
    pub(crate) fn connect(&self, event: &PerfEvent, cpu: Cpu) -> Result<()> {
        let buffer = self.by_cpu.get(&cpu).context("the CPU has no buffer")?;
        event
            .share_buffer(&buffer.owner)
            .context("PERF_EVENT_IOC_SET_OUTPUT failed")
    }

    /// Empties each buffer in turn.
    pub(crate) fn drain(&mut self) -> impl Iterator<Item = (Cpu, Drained)> {
        let buffers = self.by_cpu.iter_mut();
        buffers.map(|(cpu, buffer)| (*cpu, buffer.records.drain()))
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

/// An event that counts nothing, and is on the capture's clock.
pub(crate) fn dummy_event() -> Attr {
    Attr {
        type_: TYPE_SOFTWARE,
        config: SOFTWARE_DUMMY,
        flags: AttrFlags::USE_CLOCKID,
        clockid: libc::CLOCK_MONOTONIC,
        ..Attr::default()
    }
}
