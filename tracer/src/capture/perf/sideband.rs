//! The events that report mappings, task names, forks and exits.

use std::collections::BTreeMap;

use anyhow::Result;

use super::buffers::{Buffers, dummy_event};
use super::scope::{self, Role, Thread};
use crate::abi::attr::{Attr, AttrFlags, SampleType};
use crate::pmu::Cpu;
use crate::pmu::sys::{PerfEvent, Subject};

const FORMAT_LOST: u64 = 1 << 4;

/// The sideband events, by the CPU whose buffer they write to.
#[derive(Default)]
pub(crate) struct Sideband(BTreeMap<Cpu, CpuSideband>);

#[derive(Default)]
struct CpuSideband {
    events: Vec<PerfEvent>,
    /// How many lost records [`Sideband::newly_lost`] has returned so far.
    known_lost: u64,
}

impl Sideband {
    /// Watches `subject`, in place of whatever was watched on `cpu` before.
    pub(crate) fn watch_cpu(
        &mut self,
        cpu: Cpu,
        subject: Subject<'_>,
        buffers: &Buffers,
    ) -> Result<()> {
        self.0.remove(&cpu);
        self.open(cpu, subject, AttrFlags::empty(), buffers)
            .map(drop)
    }

    /// Watches a thread and the tasks that it starts from now on. That takes an event for each
    /// CPU, because only one CPU may write to a buffer. Returns false if the thread has ended.
    pub(crate) fn watch_thread(&mut self, thread: Thread, buffers: &Buffers) -> Result<bool> {
        let inherit = match thread.role {
            Role::WithChildren | Role::Launcher => AttrFlags::INHERIT,
            Role::Alone | Role::Sibling => AttrFlags::INHERIT | AttrFlags::INHERIT_THREAD,
        };
        for cpu in buffers.cpus() {
            if !self.open(
                cpu,
                Subject::Thread(thread.tid, Some(cpu)),
                inherit,
                buffers,
            )? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn open(
        &mut self,
        cpu: Cpu,
        subject: Subject<'_>,
        inherit: AttrFlags,
        buffers: &Buffers,
    ) -> Result<bool> {
        let reports = AttrFlags::MMAP
            | AttrFlags::MMAP2
            | AttrFlags::COMM
            | AttrFlags::COMM_EXEC
            | AttrFlags::TASK;
        let attr = Attr {
            sample_type: SampleType::TID | SampleType::TIME | SampleType::CPU,
            read_format: FORMAT_LOST,
            flags: dummy_event().flags | reports | inherit,
            ..dummy_event()
        };
        let Some(event) = scope::open(attr, &[], subject)? else {
            return Ok(false);
        };
        buffers.connect(&event, cpu)?;
        self.0.entry(cpu).or_default().events.push(event);
        Ok(true)
    }

    /// How many records the buffer of `cpu` has dropped since the last call. This reads the events'
    /// own counters, because the kernel writes its LOST record only when a later record arrives.
    pub(crate) fn newly_lost(&mut self, cpu: Cpu) -> u64 {
        let Some(CpuSideband { events, known_lost }) = self.0.get_mut(&cpu) else {
            return 0;
        };
        let counts = events.iter().filter_map(|event| event.read().ok());
        let lost: u64 = counts.map(|[_, lost]| lost).sum();
        lost.saturating_sub(std::mem::replace(known_lost, lost))
    }
}
