//! The events that take samples and run the eBPF program on each.

use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;

use anyhow::{Context, Result};

use super::buffers::Buffers;
use super::scope::{self, Role, Scope, Thread};
use crate::abi::attr::{Attr, AttrFlags, TYPE_SOFTWARE};
use crate::pmu::sys::{PerfEvent, Subject};
use crate::pmu::{Cpu, Group, Plan};

/// `cpu-clock` and `task-clock`.
const SOFTWARE_CLOCKS: [u64; 2] = [0, 1];

/// All that it takes to open sampling events.
pub(crate) struct Opener<'a> {
    pub plan: &'a Plan,
    pub program: BorrowedFd<'a>,
    pub buffers: &'a Buffers,
    /// The online CPUs that are to be sampled.
    pub cpus: BTreeSet<Cpu>,
    /// The user chose the CPUs.
    pub has_cpu_list: bool,
}

/// A set of sampling events that together cover the target once. They start disabled.
#[derive(Default)]
pub(crate) struct SamplingEvents {
    events: Vec<PerfEvent>,
    is_per_thread: bool,
}

impl Opener<'_> {
    /// Opens one event for each CPU.
    pub(crate) fn on_cpus(&self, scope: &Scope) -> Result<SamplingEvents> {
        let mut events = Vec::new();
        for (group, cpu) in self.groups_by_cpu() {
            let subject = scope.on_cpu(cpu);
            events.extend(self.open(group, subject, Some(cpu), AttrFlags::empty())?);
        }
        Ok(SamplingEvents {
            events,
            is_per_thread: false,
        })
    }

    /// Opens events on each thread that is traced.
    pub(crate) fn on_threads(&self, threads: &[Thread]) -> Result<SamplingEvents> {
        let (mut events, groups) = (Vec::new(), self.groups_of_a_thread());
        for thread in threads {
            let flags = match thread.role {
                Role::WithChildren => AttrFlags::INHERIT,
                Role::Launcher => AttrFlags::INHERIT | AttrFlags::ENABLE_ON_EXEC,
                Role::Alone => AttrFlags::empty(),
                Role::Sibling => continue,
            };
            for &(group, cpu) in &groups {
                events.extend(self.open(group, Subject::Thread(thread.tid, cpu), cpu, flags)?);
            }
        }
        Ok(SamplingEvents {
            events,
            is_per_thread: true,
        })
    }

    pub(crate) fn descriptors_for_each_thread(&self) -> usize {
        let groups = self.groups_of_a_thread().into_iter();
        groups.map(|(group, _)| 1 + group.members.len()).sum()
    }

    fn groups_by_cpu(&self) -> impl Iterator<Item = (&Group, Cpu)> {
        let group_of = |cpu| self.plan.groups.iter().find(|group| group.serves(cpu));
        let cpus = self.cpus.iter();
        cpus.filter_map(move |&cpu| Some((group_of(cpu)?, cpu)))
    }

    /// One event that follows its thread to every CPU is cheapest, but it cannot write to a perf
    /// buffer. Only a clock at a frequency needs none, since the kernel does not throttle that.
    fn groups_of_a_thread(&self) -> Vec<(&Group, Option<Cpu>)> {
        let needs_no_buffer = |Attr {
                                   type_,
                                   config,
                                   flags,
                                   ..
                               }: Attr| {
            type_ == TYPE_SOFTWARE
                && SOFTWARE_CLOCKS.contains(&config)
                && flags.contains(AttrFlags::FREQ)
                && !self.plan.pass_through
        };
        match self.plan.groups.as_slice() {
            [group] if needs_no_buffer(group.leader) && !self.has_cpu_list => vec![(group, None)],
            _ => self
                .groups_by_cpu()
                .map(|(group, cpu)| (group, Some(cpu)))
                .collect(),
        }
    }

    fn open(
        &self,
        group: &Group,
        subject: Subject<'_>,
        cpu: Option<Cpu>,
        flags: AttrFlags,
    ) -> Result<Option<PerfEvent>> {
        let with_flags = |attr: &Attr| Attr {
            flags: attr.flags | flags,
            ..*attr
        };
        let members: Vec<_> = group.members.iter().map(with_flags).collect();
        let Some(event) = scope::open(with_flags(&group.leader), &members, subject)? else {
            return Ok(None);
        };
        cpu.map_or(Ok(()), |cpu| self.buffers.connect(&event, cpu))?;
        event
            .attach(self.program)
            .context("PERF_EVENT_IOC_SET_BPF failed")?;
        Ok(Some(event))
    }
}

impl SamplingEvents {
    pub(crate) fn is_per_thread(&self) -> bool {
        self.is_per_thread
    }

    pub(crate) fn enable(&self) -> Result<()> {
        let mut events = self.events.iter();
        events
            .try_for_each(PerfEvent::enable)
            .context("PERF_EVENT_IOC_ENABLE failed")
    }

    /// Closes the events, and with them the copies that new tasks inherited. Returns once no
    /// sample is being taken any more.
    pub(crate) fn close(&mut self) -> Result<()> {
        // A child of tracer's holds copies of the descriptors until it calls `exec`.
        let mut events = std::mem::take(self).events.into_iter();
        events
            .try_for_each(|event| event.disable())
            .context("PERF_EVENT_IOC_DISABLE failed")
    }
}
