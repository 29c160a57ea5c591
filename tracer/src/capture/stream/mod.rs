//! Merges the ring buffer and the perf buffers into one stream, in time order.
//!
//! The kernel writes a record moments after it stamps it. So once all buffers were emptied at time
//! T, no record older than T minus [`IN_FLIGHT`] can still arrive, and the records up to that time
//! can be sorted and handed on. A retrace carries the time of its sample, so where retraces are
//! possible the stream waits longer by their window.

mod file_handles;
pub(super) mod kernel_mappings;
pub(super) mod mapped_files;
pub(super) mod processes;
mod surroundings;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use aya::maps::{MapData, RingBuf};
use tokio::sync::Notify;
use tracer_common::lookahead::RETRACE_WINDOW_NS;
use tracer_common::record::Header;
use tracer_common::tally::Tally;

use self::kernel_mappings::KernelMappings;
use super::clock::now;
use super::ebpf::programs::Programs;
use super::ebpf::retraces::{RetraceCounts, Retraces};
use super::ebpf::thread_pointers::ThreadPointers;
use super::perf::perf_events::PerfEvents;
use super::perf::records::Records;
use super::perf::sampling::Sampling;
use super::perf::scope::{Scope, with_record_ids};
use super::target::family::Relevance;
use super::target::snapshot;
use super::{Limitation, RingDecoder, Target};
use crate::abi::Decoder;
use crate::model::{Event, EventInfo, Loss, LossCause, Source, Timestamp};
use crate::pmu::Plan;
use processes::{Processes, Running};

const IN_FLIGHT: Duration = Duration::from_millis(10);
/// A batch takes about this much from the ring buffer, which bounds the memory of queued batches.
const BATCH_BYTES: u64 = 256 << 10;
/// While the reader is stalled, perf buffers are emptied until this many events wait.
const MOST_WAITING: usize = 32 << 10;

/// What happened to the samples of a capture.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// What the eBPF programs counted.
    pub kernel: Tally,
    /// Bytes that came through the ring buffer.
    pub ring_bytes: u64,
    /// How often the kernel paused an event that fired too often.
    pub throttled: u64,
    /// Records of mappings and tasks that a full perf buffer dropped.
    pub lost_records: u64,
    /// How many processes' mappings could not be read, for lack of permission.
    pub unreadable_processes: usize,
    /// What became of look-ahead's retraces.
    pub(crate) retraces: RetraceCounts,
}

pub(super) struct Stream {
    target: Target,
    depth: usize,
    pub programs: Programs,
    pub ring: RingBuf<MapData>,
    ring_decoder: RingDecoder,
    events: PerfEvents,
    /// Notified when a perf buffer wakes its reader.
    pub has_records: Arc<Notify>,
    retraces: Retraces,
    processes: Processes,
    kernel: KernelMappings,
    /// Only look-ahead has these.
    thread_pointers: Option<ThreadPointers>,
    /// The events that have not been handed on yet, in no order.
    waiting: Vec<Event>,
    /// How many samples have reached user space.
    received: u64,
    counts: Counts,
}

impl Stream {
    /// Sets everything up, and starts sampling last.
    pub(super) fn open(
        plan: &Plan,
        event: Arc<EventInfo>,
        target: Target,
        ring_size: u32,
        lists_accesses: bool,
        limitations: mpsc::Sender<Limitation>,
    ) -> Result<Self> {
        let mut programs = Programs::load(plan, &target, ring_size, lists_accesses)?;
        let has_records = Arc::<Notify>::default();
        let decoder = Decoder::new(with_record_ids(plan.groups[0].leader), Arc::clone(&event));
        let mut waiting = Vec::new();
        let mut stream = Self {
            depth: plan.depth as usize,
            ring: programs.take_map("RING")?,
            ring_decoder: RingDecoder::new(plan.recorded, event, plan.depth),
            processes: Processes::new(&target, limitations.clone()),
            events: PerfEvents::new(
                plan.clone(),
                target.clone(),
                ring_size,
                Sampling::new(programs.take_map("ACTIVE_COOKIE")?),
                Records::new(decoder),
                Arc::clone(&has_records),
                limitations,
            )?,
            has_records,
            thread_pointers: match plan.info.source {
                Some(Source::Lookahead) => Some(ThreadPointers::new(
                    programs.take_map("MOVES_THREAD_POINTER")?,
                )),
                _ => None,
            },
            retraces: Retraces::new(programs.preempter_wakeups.take()),
            kernel: KernelMappings::new(&mut waiting),
            waiting,
            received: 0,
            counts: Counts::default(),
            target,
            programs,
        };
        stream.start()?;
        Ok(stream)
    }

    fn start(&mut self) -> Result<()> {
        for (key, _) in self.target.running() {
            self.programs.trace(key)?;
        }
        // The sideband starts before /proc is read, so that no change falls between the two.
        self.events.start_sideband(&self.programs)?;
        let running = self.running();
        self.processes.read_first(&running, &mut self.waiting);
        for cpu in self.events.sampled_cpus() {
            self.retraces.serve(cpu);
        }
        self.events.start_sampling(&self.programs)
    }

    /// Call this on the thread that starts the command, just before it does.
    pub(super) fn expect_command(&mut self) -> Result<()> {
        match self.target.command {
            true => self.events.follow_next_child(&self.programs),
            false => Ok(()),
        }
    }

    fn running(&self) -> Running {
        Running::list(&self.target, self.events.scope(), &self.programs)
    }

    /// Whether the target names running tasks, and all of them have ended.
    pub(super) fn target_is_gone(&self) -> bool {
        let is_attached = !self.target.pids.is_empty() || !self.target.tids.is_empty();
        let mut running = self.target.running();
        is_attached && !running.any(|(key, _)| self.programs.traces(key))
    }

    /// Does the checks that are due about twice a second, such as for CPUs that came online.
    pub(super) fn maintain(&mut self) -> Result<()> {
        self.read_perf_buffers()?;
        if self.waiting.len() >= MOST_WAITING {
            return Ok(());
        }
        let changes = self.events.maintain(&self.programs)?;
        for cpu in changes.new_cpus.intersection(&self.events.sampled_cpus()) {
            self.retraces.serve(*cpu);
        }
        if changes.missed_records {
            self.processes.request_rereading();
        }
        if matches!(self.events.scope(), Scope::Cgroup(_)) {
            self.processes.forget_all_but(&self.running());
        }
        self.read_perf_buffers()
    }

    /// Empties the perf buffers and opens the files that they name, unless too much waits already.
    pub(super) fn read_perf_buffers(&mut self) -> Result<()> {
        if self.waiting.len() < MOST_WAITING {
            self.drain_perf_buffers()?;
        }
        Ok(())
    }

    fn drain_perf_buffers(&mut self) -> Result<()> {
        let mut has_escaped = None;
        for mut event in self.events.take_records()? {
            self.count(&mut event);
            match self.processes.follow(&event) {
                Relevance::Target => {
                    self.events.observe(&event);
                    self.processes.pass_on(event, &mut self.waiting);
                }
                Relevance::FalseExit(pid) => has_escaped = Some(pid),
                Relevance::Unrelated => {}
            }
        }
        if let (Some(pid), Scope::Threads) = (has_escaped, self.events.scope()) {
            self.processes.begin_gap(now(), &mut self.waiting);
            let reason = Limitation::PrivilegedProgram(pid);
            self.events.widen(reason, &self.programs)?;
        }
        self.events.keep_sampling_unbiased(&self.programs)?;
        if self.processes.rereading_is_due() {
            let (drained, running) = (now(), self.running());
            self.processes
                .read_again(&running, drained, &mut self.waiting);
        }
        Ok(())
    }

    fn count(&mut self, event: &mut Event) {
        match event {
            // A sample that the kernel wrote itself has all the branches that the hardware holds.
            Event::Sample(sample) => {
                self.received += 1;
                sample.branches.truncate(self.depth);
                sample.branch_counters.truncate(self.depth);
            }
            Event::Loss(loss) if loss.cause == LossCause::Throttled => {
                self.counts.throttled += loss.count;
            }
            Event::Loss(loss) => self.counts.lost_records += loss.count,
            _ => {}
        }
    }

    /// No record tells that a process has moved into the traced cgroup. So a process is described
    /// from /proc when it is first seen to be sampled or to fork, as of just before that.
    fn describe_newcomers(&mut self) -> Result<()> {
        let mut first_seen = BTreeMap::new();
        for event in &self.waiting {
            let task = match event {
                Event::Sample(sample) => sample.task,
                Event::Fork { parent, .. } => Some(*parent),
                _ => None,
            };
            if let Some(task) = task.filter(|task| !self.processes.knows(task.pid)) {
                let time = first_seen.entry(task.pid).or_insert(event.time());
                *time = event.time().min(*time);
            }
        }
        for (pid, time) in first_seen {
            let mut events = Vec::new();
            let _ = snapshot::describe(pid, Timestamp(time.0 - 1), &mut events);
            // If the process has called `exec` meanwhile, /proc showed the wrong program.
            self.drain_perf_buffers()?;
            if !self.processes.knows(pid) {
                self.processes.add_newcomer(pid, events, &mut self.waiting);
            }
        }
        Ok(())
    }

    /// The next events, and whether the ring buffer holds more already.
    pub(super) fn next_batch(&mut self) -> Result<(Vec<Event>, bool)> {
        let (mut complete_to, limit) = (now(), self.counts.ring_bytes + BATCH_BYTES);
        let mut has_more = false;
        while !has_more && let Some(record) = self.ring.next() {
            const CUT_SHORT: &str = "a ring record is cut short";
            let (header, body) = RingDecoder::split(&record).context(CUT_SHORT)?;
            self.counts.ring_bytes += record.len() as u64;
            has_more = self.counts.ring_bytes >= limit;
            if has_more {
                complete_to = complete_to.min(Timestamp(header.time));
            }
            if header.flags & Header::STACK_PIECE != 0 {
                let owner = RingDecoder::owner(&header, &mut self.waiting);
                if let Some(copy) = owner.and_then(|it| it.stack_copy.as_mut()) {
                    copy.add(header.ip.0, body);
                }
                continue;
            }
            let sample = self.ring_decoder.decode(&record).context(CUT_SHORT)?;
            if let Some(sample) = self.retraces.merge(sample, &header, &mut self.waiting) {
                self.received += 1;
                self.kernel.complete(&sample, &mut self.waiting);
                self.waiting.push(Event::Sample(sample));
            }
        }
        self.drain_perf_buffers()?;
        if matches!(self.events.scope(), Scope::Cgroup(_)) {
            self.describe_newcomers()?;
        }
        let tally = self.programs.tally()?;
        self.events
            .count_samples(tally.seen - self.counts.kernel.seen);
        self.note_losses(tally);

        let wait =
            IN_FLIGHT.as_nanos() as u64 + RETRACE_WINDOW_NS * u64::from(self.retraces.can_come());
        let safe = Timestamp(complete_to.0.saturating_sub(wait));
        self.waiting.sort_by_key(Event::time);
        let later = self
            .waiting
            .split_off(self.waiting.partition_point(|event| event.time() <= safe));
        Ok((self.hand_on_all_but(later, has_more), has_more))
    }

    /// Takes the waiting events, which must be in time order, and leaves `later` in their place.
    fn hand_on_all_but(&mut self, later: Vec<Event>, ring_has_more: bool) -> Vec<Event> {
        let mut events = std::mem::replace(&mut self.waiting, later);
        let Some(pointers) = &mut self.thread_pointers else {
            return events;
        };
        events.iter_mut().for_each(|event| pointers.check(event));
        if !ring_has_more {
            // The samples of a process that has just ended are still to come.
            let exit = |event: &Event| match event {
                Event::Exit { task, .. } => Some(task.pid),
                _ => None,
            };
            let ending = BTreeSet::from_iter(self.waiting.iter().filter_map(exit));
            pointers.retain(|pid| self.processes.knows(pid) || ending.contains(&pid));
        }
        events
    }

    fn note_losses(&mut self, tally: Tally) {
        let count = tally.lost - std::mem::replace(&mut self.counts.kernel, tally).lost;
        if count > 0 {
            self.waiting.push(Event::Loss(Loss {
                time: now(),
                count,
                cause: LossCause::Samples,
            }));
        }
    }

    /// No more samples are taken after this. A late retrace may still come, but is not waited for.
    pub(super) fn stop_sampling(&mut self) -> Result<()> {
        self.events.stop_sampling()
    }

    /// The events that were held back and the final counts, once the ring is empty.
    pub(super) fn finish(mut self) -> Result<(Vec<Event>, Counts)> {
        self.counts.unreadable_processes = self.processes.unreadable;
        self.waiting.sort_by_key(Event::time);
        let mut last = self.hand_on_all_but(Vec::new(), false);
        let mut tally = self.programs.tally()?;
        log::debug!("look-ahead did {:?}", tally.work);
        if let Some(pointers) = &self.thread_pointers {
            tally.add(&pointers.corrections);
        }
        self.counts.retraces = std::mem::take(&mut self.retraces.counts);
        tally.filtered -= self.counts.retraces.revived;
        tally.sent += self.counts.retraces.revived;
        // The eBPF program counts a pass-through sample as sent, even if its perf buffer was full.
        let dropped = tally.sent.saturating_sub(self.received);
        self.note_losses(Tally {
            sent: tally.sent - dropped,
            lost: tally.lost + dropped,
            ..tally
        });
        last.append(&mut self.waiting);
        Ok((last, self.counts))
    }
}
