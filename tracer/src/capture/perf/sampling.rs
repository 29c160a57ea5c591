//! The events that take samples and run the eBPF program on each.

use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;

use anyhow::{Context, Result};
use aya::maps::{Array, MapData};

use super::buffers::Buffers;
use super::scope::{self, Role, Scope, Thread};
use crate::abi::attr::{Attr, AttrFlags, TYPE_SOFTWARE};
use crate::pmu::sys::{PerfEvent, Subject};
use crate::pmu::{Cpu, Group, Plan};

/// `cpu-clock` and `task-clock`.
const SOFTWARE_CLOCKS: [u64; 2] = [0, 1];

/// The cookie of per-thread events. It is the only one that their inherited copies can have.
const PER_THREAD: u64 = 0;

/// All that it takes to open sampling events.
pub(crate) struct Opener<'a> {
    pub plan: &'a Plan,
    pub program: BorrowedFd<'a>,
    pub buffers: &'a Buffers,
    /// The online CPUs that are to be sampled.
    pub cpus: BTreeSet<Cpu>,
    /// The user chose the CPUs.
    pub has_cpu_list: bool,
    /// The cookie for CPU-wide events, from [`Sampling::next_cookie`].
    pub cookie: u64,
}

/// A set of sampling events that together cover the target once. They start disabled.
pub(crate) struct SamplingEvents {
    events: Vec<PerfEvent>,
    /// Tells the eBPF program which set a sample comes from.
    cookie: u64,
}

/// The set of events whose samples count.
pub(crate) struct Sampling {
    current: Option<SamplingEvents>,
    /// The eBPF program ignores the samples of events that have another cookie than this one.
    active_cookie: Array<MapData, u64>,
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
            cookie: self.cookie,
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
            cookie: PER_THREAD,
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
        let Some(mut event) = scope::open(with_flags(&group.leader), &members, subject)? else {
            return Ok(None);
        };
        cpu.map_or(Ok(()), |cpu| self.buffers.connect(&event, cpu))?;
        let cookie = match subject {
            Subject::Thread(..) => PER_THREAD,
            Subject::Cpu(_) | Subject::Cgroup(..) => self.cookie,
        };
        event
            .attach(self.program, cookie)
            .context("cannot attach the eBPF program to a perf event")?;
        Ok(Some(event))
    }
}

impl SamplingEvents {
    pub(crate) fn enable(&self) -> Result<()> {
        let mut events = self.events.iter();
        events
            .try_for_each(PerfEvent::enable)
            .context("PERF_EVENT_IOC_ENABLE failed")
    }
}

impl Sampling {
    pub(crate) fn new(active_cookie: Array<MapData, u64>) -> Self {
        Self {
            current: None,
            active_cookie,
        }
    }

    pub(crate) fn is_per_thread(&self) -> bool {
        matches!(&self.current, Some(set) if set.cookie == PER_THREAD)
    }

    /// A cookie that neither the current events nor per-thread ones have.
    pub(crate) fn next_cookie(&self) -> u64 {
        self.current.as_ref().map_or(PER_THREAD, |set| set.cookie) + 1
    }

    /// Makes `events` count in place of the current ones. Closing events that a thousand busy
    /// threads have inherited can take seconds, so the change is one write that comes before it.
    /// If `events` are enabled, no time goes unsampled and none is sampled twice.
    pub(crate) fn hand_over_to(&mut self, events: SamplingEvents) -> Result<()> {
        self.active_cookie
            .set(0, events.cookie, 0)
            .context("cannot change to the new sampling events")?;
        let closed = self.close();
        self.current = Some(events);
        closed
    }

    /// Closes the events, and with them the copies that new tasks inherited. Returns once no
    /// sample is being taken any more.
    pub(crate) fn close(&mut self) -> Result<()> {
        // A child of tracer's holds copies of the descriptors until it calls `exec`.
        let mut events = self.current.take().into_iter().flat_map(|set| set.events);
        events
            .try_for_each(|event| event.disable())
            .context("PERF_EVENT_IOC_DISABLE failed")
    }
}
