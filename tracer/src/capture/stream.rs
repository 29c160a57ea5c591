//! Merges the ring buffer and the perf buffers into one stream, in time order.
//!
//! A record is stamped and written within moments, but into different buffers. So once all buffers
//! were emptied at time T, nothing older than T less [`IN_FLIGHT`] can still arrive, and everything
//! up to there can be sorted and handed on. A retrace bears the time of its sample, and adds its
//! own window to that wait.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use aya::maps::{MapData, RingBuf};
use nix::time::{ClockId, clock_gettime};
use tokio::sync::Notify;
use tracer_common::lookahead::RETRACE_WINDOW_NS;
use tracer_common::tally::Tally;

use super::cpu_events::{CpuEvents, with_record_ids};
use super::family::Family;
use super::mapped_files::MappedFiles;
use super::programs::Programs;
use super::retraces::{RetraceCounts, Retraces};
use super::{RingDecoder, Target, kernel_mappings, snapshot};
use crate::abi::Decoder;
use crate::model::{Event, EventInfo, Item, Loss, LossCause, Pid, Timestamp};
use crate::pmu::{Cpu, Machine, Plan, online_cpus};

const IN_FLIGHT: Duration = Duration::from_millis(10);
/// A batch takes about this much from the ring, which bounds the memory in the queue behind it.
const BATCH_BYTES: u64 = 256 << 10;
/// While the reader is stalled, perf buffers are emptied until this many events wait.
const MOST_WAITING: usize = 32 << 10;
/// Each CPU's perf buffer: what the kernel grants any user without counting it as locked memory.
const PERF_BUFFER_SIZE: usize = 512 << 10;

/// What happened to the samples of a capture.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// What the eBPF programs counted.
    pub kernel: Tally,
    /// Bytes that came through the ring buffer.
    pub ring_bytes: u64,
    /// How often the kernel paused an event that fired too often.
    pub throttled: u64,
    /// Records that a full perf buffer dropped.
    pub lost_records: u64,
    /// How many processes' mappings could not be read, for lack of permission.
    pub unreadable_processes: usize,
    /// What became of look-ahead's retraces.
    pub retraces: RetraceCounts,
}

pub struct Stream {
    plan: Plan,
    target: Target,
    pub programs: Programs,
    pub ring: RingBuf<MapData>,
    ring_decoder: RingDecoder,
    perf_decoder: Decoder,
    perf_buffer_size: usize,
    cpus: BTreeMap<Cpu, CpuEvents>,
    /// Rung when a perf buffer has records.
    pub bell: Arc<Notify>,
    retraces: Retraces,
    family: Family,
    files: MappedFiles,
    /// Read from the perf buffers, and not yet known to concern the target.
    unsorted: Vec<Event>,
    /// In the stream, and not yet handed on.
    waiting: Vec<Item>,
    /// Records were missed, so /proc has to be read again.
    is_stale: bool,
    received: u64,
    counts: Counts,
}

fn now() -> Timestamp {
    let time = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has a monotonic clock");
    Timestamp(Duration::from(time).as_nanos() as u64)
}

impl Stream {
    /// Sets everything up, and starts sampling last.
    pub fn open(plan: Plan, event: Arc<EventInfo>, target: Target, ring_size: u32) -> Result<Self> {
        let mut programs = Programs::load(&plan, &target, ring_size)?;
        let online = online_cpus()?;
        let share_of_ring = if plan.pass_through {
            ring_size as usize / online.len().max(1)
        } else {
            0
        };
        let mut stream = Self {
            ring: programs.take_map("RING")?,
            ring_decoder: RingDecoder::new(plan.recorded, Arc::clone(&event)),
            perf_decoder: Decoder::new(with_record_ids(plan.groups[0].leader), event),
            perf_buffer_size: PERF_BUFFER_SIZE.max(share_of_ring),
            cpus: BTreeMap::new(),
            bell: Arc::default(),
            retraces: Retraces::new(programs.preempter_wakeups.take()),
            family: Family::new(&target),
            files: MappedFiles::default(),
            unsorted: Vec::new(),
            waiting: kernel_mappings::all().into_iter().map(Item::from).collect(),
            is_stale: false,
            received: 0,
            counts: Counts::default(),
            plan,
            target,
            programs,
        };
        // Reports start before /proc is read, so that no change falls between the two.
        online
            .into_iter()
            .try_for_each(|cpu| stream.open_cpu(cpu))?;
        stream
            .target
            .running()
            .try_for_each(|(key, _)| stream.programs.trace(key))?;
        stream.describe_processes(Timestamp(0));
        stream
            .cpus
            .values()
            .try_for_each(CpuEvents::start_sampling)?;
        Ok(stream)
    }

    fn open_cpu(&mut self, cpu: Cpu) -> Result<()> {
        let is_traced = self
            .target
            .cpus
            .as_ref()
            .is_none_or(|cpus| cpus.contains(&cpu));
        let group = self
            .plan
            .groups
            .iter()
            .find(|group| is_traced && group.serves(cpu));
        let is_sampled = group.is_some();
        let sampling = group.zip(Some(self.programs.sampler()?));
        let events = CpuEvents::open(cpu, sampling, self.perf_buffer_size, Arc::clone(&self.bell))?;
        self.cpus.insert(cpu, events);
        if is_sampled {
            self.retraces.serve(cpu);
        }
        Ok(())
    }

    fn describe_processes(&mut self, time: Timestamp) {
        let mut pids: BTreeSet<Pid> = self.programs.traced_processes().collect();
        pids.iter().for_each(|pid| self.family.add(*pid, true));
        for (_, pid) in self.target.running() {
            self.family.add(pid, false);
            pids.insert(pid);
        }
        if !self.target.lists_tasks() {
            pids.extend(snapshot::all_processes());
        }
        let mut events = Vec::new();
        let unreadable = pids
            .into_iter()
            .filter(|pid| snapshot::describe(*pid, time, &mut events).is_err());
        self.counts.unreadable_processes = self.counts.unreadable_processes.max(unreadable.count());
        events.into_iter().for_each(|event| self.admit(event));
    }

    /// Whether tasks were named, and all of them have ended.
    pub fn target_is_gone(&self) -> bool {
        let is_attached = !self.target.pids.is_empty() || !self.target.tids.is_empty();
        is_attached
            && !self
                .target
                .running()
                .any(|(key, _)| self.programs.traces(key))
    }

    /// Follows CPUs that went offline or came online, and makes up for missed records.
    pub fn maintain(&mut self) -> Result<()> {
        self.programs.flush_log();
        self.read_perf_buffers()?;
        if self.waiting.len() >= MOST_WAITING {
            return Ok(());
        }
        self.cpus.retain(|_, events| events.still_run());
        let mut new = online_cpus()?;
        new.retain(|cpu| !self.cpus.contains_key(cpu));
        if !new.is_empty() {
            self.plan.follow_cpus(&Machine::detect()?);
        }
        for cpu in new {
            // A CPU that is still coming up, or is already going down, is tried again next time.
            if self.open_cpu(cpu).is_ok() {
                self.cpus[&cpu].start_sampling()?;
                self.is_stale = true;
            }
        }
        if std::mem::take(&mut self.is_stale) {
            self.describe_processes(now());
        }
        Ok(())
    }

    /// Empties the perf buffers, and opens the files that they name.
    pub fn read_perf_buffers(&mut self) -> Result<()> {
        if self.waiting.len() < MOST_WAITING {
            self.drain_perf_buffers()
        } else {
            Ok(())
        }
    }

    fn drain_perf_buffers(&mut self) -> Result<()> {
        let start = now();
        for events in self.cpus.values_mut() {
            let take = |record: &[u8]| {
                self.perf_decoder
                    .decode(record)
                    .map(|it| self.unsorted.extend(it))
            };
            events
                .buffer
                .drain(take)
                .context("the kernel wrote a record that tracer cannot read")?;
        }
        // A later record may follow from a fork on a CPU whose buffer was read before that.
        self.unsorted.sort_by_key(Event::time);
        let later = self
            .unsorted
            .split_off(self.unsorted.partition_point(|it| it.time() <= start));
        std::mem::replace(&mut self.unsorted, later)
            .into_iter()
            .for_each(|event| self.admit(event));
        Ok(())
    }

    fn admit(&mut self, mut event: Event) {
        if !self.family.admits(&event) {
            return;
        }
        match &mut event {
            Event::Mapping(mapping) => self.files.attach(mapping, now()),
            // The kernel's own sample is as deep as the hardware.
            Event::Sample(sample) => {
                self.received += 1;
                sample.branches.truncate(self.plan.depth as usize);
                sample.branch_counters.truncate(self.plan.depth as usize);
            }
            Event::Loss(Loss {
                cause: LossCause::Throttled,
                count,
                ..
            }) => self.counts.throttled += *count,
            Event::Loss(loss) => {
                self.counts.lost_records += loss.count;
                self.is_stale = true;
            }
            _ => {}
        }
        self.waiting.push(event.into());
    }

    /// The next events, and whether the ring holds more already.
    pub fn next_batch(&mut self) -> Result<(Vec<Item>, bool)> {
        let (mut complete_to, limit) = (now(), self.counts.ring_bytes + BATCH_BYTES);
        let mut is_cut = false;
        while !is_cut && let Some(record) = self.ring.next() {
            let sample = self
                .ring_decoder
                .decode_item(&record)
                .context("a ring record is cut short")?;
            self.counts.ring_bytes += record.len() as u64;
            is_cut = self.counts.ring_bytes >= limit;
            if is_cut {
                complete_to = complete_to.min(sample.event.time());
            }
            let flags = RingDecoder::flags(&record);
            if let Some(sample) = self.retraces.merge(sample, flags, &mut self.waiting) {
                self.received += 1;
                self.waiting.push(sample);
            }
        }
        self.drain_perf_buffers()?;
        self.note_losses(self.programs.tally()?);

        let wait =
            IN_FLIGHT.as_nanos() as u64 + RETRACE_WINDOW_NS * u64::from(self.retraces.can_come());
        let safe = Timestamp(complete_to.0.saturating_sub(wait));
        self.waiting.sort_by_key(|item| item.event.time());
        let later = self.waiting.split_off(
            self.waiting
                .partition_point(|item| item.event.time() <= safe),
        );
        Ok((std::mem::replace(&mut self.waiting, later), is_cut))
    }

    fn note_losses(&mut self, tally: Tally) {
        let count = tally.lost - std::mem::replace(&mut self.counts.kernel, tally).lost;
        if count > 0 {
            self.waiting.push(Item::from(Event::Loss(Loss {
                time: now(),
                count,
                cause: LossCause::Samples,
            })));
        }
    }

    /// After this, only a retrace can join the samples in the buffers, and none has to.
    pub fn stop_sampling(&self) -> Result<()> {
        self.cpus.values().try_for_each(CpuEvents::stop_sampling)
    }

    /// The events that were held back and the final counts, once the ring is empty.
    pub fn finish(mut self) -> Result<(Vec<Item>, Counts)> {
        let mut tally = self.programs.tally()?;
        self.counts.retraces = std::mem::take(&mut self.retraces.counts);
        tally.filtered -= self.counts.retraces.revived;
        tally.sent += self.counts.retraces.revived;
        // A sample that was let through may have met a full perf buffer.
        let dropped = tally.sent.saturating_sub(self.received);
        self.note_losses(Tally {
            sent: tally.sent - dropped,
            lost: tally.lost + dropped,
            ..tally
        });
        self.waiting.sort_by_key(|item| item.event.time());
        Ok((self.waiting, self.counts))
    }
}
