//! Keeps the perf events of a capture on the target, and moves them when the target or the machine
//! changes.

use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Notify;

use super::buffers::Buffers;
use super::hotplug::{OnlineCpus, present_cpus};
use super::inheritance::Inheritance;
use super::records::Records;
use super::sampling::{Opener, Sampling, SamplingEvents};
use super::scope::{Role, Scope, Thread, running_threads};
use super::sideband::Sideband;
use super::turnover::{MOST_THREADS, Turnover};
use crate::capture::ebpf::programs::Programs;
use crate::capture::{Limitation, Target, descriptors};
use crate::model::{Event, Tid};
use crate::pmu::{Cpu, Machine, Plan, online_cpus};

/// What the kernel grants any user for each CPU without counting it as locked memory.
const SMALLEST_BUFFER: usize = 512 << 10;

/// How often the threads are listed before tracer gives up attaching to each.
const MOST_ATTACH_ROUNDS: usize = 32;
/// The pause between two rounds, in which `clone` calls that are under way can finish.
const ATTACH_PAUSE: Duration = Duration::from_millis(1);

pub(crate) struct PerfEvents {
    plan: Plan,
    target: Target,
    scope: Scope,
    cpus: OnlineCpus,
    sampling: Sampling,
    sideband: Sideband,
    buffers: Buffers,
    records: Records,
    /// Kept from the first round of attaching until the last, which [`Self::maintain`] makes.
    inheritance: Option<Inheritance>,
    turnover: Turnover,
    is_stopped: bool,
    limitations: mpsc::Sender<Limitation>,
}

/// What [`PerfEvents::maintain`] found.
#[derive(Default)]
pub(crate) struct Changes {
    /// The CPUs that came online.
    pub new_cpus: BTreeSet<Cpu>,
    /// A part of the target has run without sideband events.
    pub missed_records: bool,
}

impl PerfEvents {
    /// Opens nothing yet. `ring_size` is that of the BPF ring buffer.
    pub(crate) fn new(
        plan: Plan,
        target: Target,
        ring_size: u32,
        sampling: Sampling,
        records: Records,
        has_records: Arc<Notify>,
        limitations: mpsc::Sender<Limitation>,
    ) -> Result<Self> {
        // Samples that pass through take the perf buffers in place of the ring buffer.
        let share_of_ring = match plan.pass_through {
            true => ring_size as usize / online_cpus()?.len().max(1),
            false => 0,
        };
        let size = SMALLEST_BUFFER.max(share_of_ring);
        Ok(Self {
            scope: Scope::of(&target)?,
            plan,
            target,
            cpus: OnlineCpus::default(),
            sampling,
            sideband: Sideband::default(),
            buffers: Buffers::new(size, has_records),
            records,
            inheritance: None,
            turnover: Turnover::default(),
            is_stopped: false,
            limitations,
        })
    }

    pub(crate) fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The online CPUs on which the target is sampled.
    pub(crate) fn sampled_cpus(&self) -> BTreeSet<Cpu> {
        let is_chosen = |cpu: &Cpu| self.target.cpus.as_ref().is_none_or(|it| it.contains(cpu));
        let has_pmu = |cpu: &Cpu| self.plan.groups.iter().any(|group| group.serves(*cpu));
        self.cpus.iter().filter(is_chosen).filter(has_pmu).collect()
    }

    /// Opens the sideband events. Every change to the target after this call is reported.
    pub(crate) fn start_sideband(&mut self, programs: &Programs) -> Result<()> {
        let mut online = online_cpus()?.into_iter();
        online.try_for_each(|cpu| self.cpus.add(cpu))?;
        let obstacle = match self.scope {
            Scope::Threads => self.attach(programs)?,
            Scope::Cgroup(_) => self.watch_cpus().err().map(|_| Limitation::NoCgroupEvents),
            Scope::CpuWide => return self.watch_cpus(),
        };
        if let Some(limitation) = obstacle {
            self.widen_sideband(limitation)?;
        }
        // These records tell only a part of what happened, and /proc is about to tell it all.
        self.take_records().map(drop)
    }

    fn watch_cpus(&mut self) -> Result<()> {
        for cpu in self.cpus.iter() {
            self.buffers.add(cpu)?;
            let subject = self.scope.on_cpu(cpu);
            self.sideband.watch_cpu(cpu, subject, &self.buffers)?;
        }
        Ok(())
    }

    /// Opens sideband events on the running threads, or returns why that cannot be done.
    fn attach(&mut self, programs: &Programs) -> Result<Option<Limitation>> {
        for cpu in self.cpus.iter() {
            self.buffers.add(cpu)?;
        }
        // An offline CPU that gets no buffer here is dealt with if it ever comes online.
        for cpu in present_cpus().unwrap_or_default() {
            let _ = self.buffers.add(cpu);
        }
        self.inheritance = Some(Inheritance::default());
        Ok(self.attach_until_settled(programs)?.err())
    }

    /// Lists the threads and attaches to those that may lack events, until two lists in a row have
    /// none: one list can skip a thread when another exits. A thread that did inherit events after
    /// all gets its records twice, which does no harm. Returns whether any thread was attached to.
    fn attach_until_settled(&mut self, programs: &Programs) -> Result<Result<bool, Limitation>> {
        let (mut clean_rounds, mut has_attached) = (0, false);
        let mut ended = BTreeSet::new();
        for _ in 0..MOST_ATTACH_ROUNDS {
            let mut threads = running_threads(&self.target, programs);
            let count = threads.len();
            self.read_buffers()?;
            let inheritance = self.inheritance.get_or_insert_default();
            threads.retain(|it| !inheritance.has_events(it.tid) && !ended.contains(&it.tid));
            if !descriptors::have_room_for_events(threads.len() * self.buffers.cpus().len()) {
                let (threads, limit) = (count, descriptors::limit());
                return Ok(Err(Limitation::TooManyThreads { threads, limit }));
            }
            for &thread in &threads {
                if self.sideband.watch_thread(thread, &self.buffers)? {
                    inheritance.attached(thread.tid);
                    has_attached = true;
                } else {
                    // /proc lists a thread that has ended until it is reaped.
                    ended.insert(thread.tid);
                }
            }
            clean_rounds = if threads.is_empty() {
                clean_rounds + 1
            } else {
                0
            };
            if clean_rounds == 2 {
                return Ok(Ok(has_attached));
            }
            std::thread::sleep(ATTACH_PAUSE);
        }
        Ok(Err(Limitation::ThreadsStartTooFast))
    }

    /// Replaces the sideband events with CPU-wide ones.
    fn widen_sideband(&mut self, reason: Limitation) -> Result<()> {
        self.read_buffers()?;
        (self.scope, self.inheritance) = (Scope::CpuWide, None);
        self.sideband = Sideband::default();
        self.watch_cpus()?;
        let _ = self.limitations.send(reason);
        Ok(())
    }

    /// Replaces all events with CPU-wide ones for the rest of the capture, and tells the user why.
    /// Records are missed meanwhile.
    pub(crate) fn widen(&mut self, reason: Limitation, programs: &Programs) -> Result<()> {
        self.sampling.close()?;
        self.widen_sideband(reason)?;
        self.sample_on_cpus(programs)
    }

    /// Starts sampling the tasks that run now. A command needs [`Self::follow_next_child`] too.
    pub(crate) fn start_sampling(&mut self, programs: &Programs) -> Result<()> {
        if self.sample_on_threads(programs)? {
            return Ok(());
        }
        self.sample_on_cpus(programs)
    }

    /// Has the next child of the calling thread inherit the events.
    pub(crate) fn follow_next_child(&mut self, programs: &Programs) -> Result<()> {
        let launcher = Thread {
            tid: Tid(nix::unistd::gettid().as_raw()),
            role: Role::Launcher,
        };
        if !matches!(self.scope, Scope::Threads) {
            return Ok(());
        }
        self.sideband.watch_thread(launcher, &self.buffers)?;
        // Running tasks have started sampling already, and one set of events must serve both.
        if self.target.running().next().is_some() {
            self.inheritance = None;
            return self.sample_on_cpus(programs);
        }
        // All of the command's tasks inherit, so none can be missed.
        (self.inheritance, self.turnover) = (None, Turnover::default());
        let events = self.opener(programs)?.on_threads(&[launcher])?;
        self.sampling.hand_over_to(events)
    }

    fn opener<'a>(&'a self, programs: &'a Programs) -> Result<Opener<'a>> {
        Ok(Opener {
            plan: &self.plan,
            program: programs.sampler()?,
            buffers: &self.buffers,
            cpus: self.sampled_cpus(),
            has_cpu_list: self.target.cpus.is_some(),
            cookie: self.sampling.next_cookie(),
        })
    }

    /// Moves sampling to the target's own threads if they are few enough. Says whether it did.
    fn sample_on_threads(&mut self, programs: &Programs) -> Result<bool> {
        if !matches!(self.scope, Scope::Threads) {
            return Ok(false);
        }
        let mut threads = running_threads(&self.target, programs);
        threads.retain(|thread| thread.role != Role::Sibling);
        let opener = self.opener(programs)?;
        let needed = threads.len() * opener.descriptors_for_each_thread();
        if threads.len() > MOST_THREADS || !descriptors::have_room_for_events(needed) {
            return Ok(false);
        }
        let events = match opener.on_threads(&threads) {
            Ok(events) => events,
            // A thread that exits between the opening of a group's events makes that fail.
            Err(error) => {
                log::debug!("sampling stays CPU-wide: {error:#}");
                return Ok(false);
            }
        };
        self.replace_sampling(events)?;
        self.turnover.attached(threads.len());
        Ok(true)
    }

    fn sample_on_cpus(&mut self, programs: &Programs) -> Result<()> {
        self.turnover.back_off();
        if self.is_stopped {
            return Ok(());
        }
        let events = self.opener(programs)?.on_cpus(&self.scope)?;
        self.replace_sampling(events)
    }

    fn replace_sampling(&mut self, events: SamplingEvents) -> Result<()> {
        events.enable()?;
        self.sampling.hand_over_to(events)
    }

    pub(crate) fn stop_sampling(&mut self) -> Result<()> {
        self.is_stopped = true;
        self.sampling.close()
    }

    /// Takes note of an event of the target.
    pub(crate) fn observe(&mut self, event: &Event) {
        // Threads that are traced alone pass no events on, so their siblings do not matter.
        if self.target.command || !self.target.pids.is_empty() {
            self.turnover.observe(event);
        }
    }

    pub(crate) fn count_samples(&mut self, count: u64) {
        self.turnover.count_samples(count);
    }

    /// Moves sampling to the CPUs if the target's tasks come and go too fast for their own events.
    pub(crate) fn keep_sampling_unbiased(&mut self, programs: &Programs) -> Result<()> {
        if self.sampling.is_per_thread() && self.turnover.is_too_high() {
            self.sample_on_cpus(programs)?;
        }
        Ok(())
    }

    /// Does the checks that are due about twice a second.
    pub(crate) fn maintain(&mut self, programs: &Programs) -> Result<Changes> {
        let mut changes = Changes::default();
        // One last round finds the children of `clone` calls that were slow to finish.
        if self.inheritance.is_some() {
            let outcome = self.attach_until_settled(programs)?;
            self.inheritance = None;
            changes.missed_records = outcome != Ok(false);
            outcome.map(drop).or_else(|why| self.widen(why, programs))?;
        }
        self.follow_cpus(programs, &mut changes)?;
        let may_return = matches!(self.scope, Scope::Threads)
            && !self.sampling.is_per_thread()
            && self.turnover.has_calmed_down();
        if may_return && !self.sample_on_threads(programs)? {
            self.turnover.back_off();
        }
        Ok(changes)
    }

    fn follow_cpus(&mut self, programs: &Programs, changes: &mut Changes) -> Result<()> {
        let new_cpus = self.cpus.find_new()?;
        if new_cpus.is_empty() {
            return Ok(());
        }
        self.plan.follow_cpus(&Machine::detect()?);
        let added = new_cpus.iter().try_for_each(|cpu| self.add_cpu(*cpu));
        if added.and_then(|()| self.sample_on_cpus(programs)).is_ok() {
            (changes.new_cpus, changes.missed_records) = (new_cpus, true);
        } else {
            // A CPU that is still coming up, or is already going down, is tried again next time.
            new_cpus.into_iter().for_each(|cpu| self.cpus.remove(cpu));
        }
        Ok(())
    }

    fn add_cpu(&mut self, cpu: Cpu) -> Result<()> {
        self.cpus.add(cpu)?;
        // Events on threads outlast a CPU's time offline, if it had a buffer when they were opened.
        let is_new = self.buffers.add(cpu)?;
        if is_new || !matches!(self.scope, Scope::Threads) {
            let subject = self.scope.on_cpu(cpu);
            self.sideband.watch_cpu(cpu, subject, &self.buffers)?;
        }
        Ok(())
    }

    fn read_buffers(&mut self) -> Result<()> {
        let new = self.records.read(&mut self.buffers, &mut self.sideband)?;
        if let Some(inheritance) = &mut self.inheritance {
            new.iter().for_each(|event| inheritance.observe(event));
        }
        Ok(())
    }

    /// Empties the perf buffers, and returns their events in time order.
    pub(crate) fn take_records(&mut self) -> Result<Vec<Event>> {
        self.read_buffers()?;
        Ok(self.records.take())
    }
}
