//! Keeps the stream's picture of the target's processes true. Sideband records tell what changes,
//! and /proc tells what they do not: the state at the start, and the state after a gap.

use std::collections::BTreeSet;
use std::sync::mpsc;

use super::mapped_files::MappedFiles;
use crate::capture::ebpf::programs::Programs;
use crate::capture::perf::scope::Scope;
use crate::capture::target::family::{Family, Relevance};
use crate::capture::target::snapshot;
use crate::capture::{Limitation, Target, clock};
use crate::model::{Event, LossCause, Pid, Task, TaskName, Timestamp};

/// The name of a process while its records are missing.
const UNKNOWN_NAME: &str = "[unknown]";

/// After /proc was read again, the next reading waits this many times as long as that one took.
const REREAD_PAUSE_FACTOR: u64 = 10;

const NEVER: Timestamp = Timestamp(u64::MAX);

pub(crate) struct Processes {
    family: Family,
    files: MappedFiles,
    /// Mappings and names from before this time are dropped, because a lost record may have
    /// outdated them. It is [`NEVER`] from a loss until /proc is read again.
    trusted_from: Timestamp,
    needs_rereading: bool,
    /// When the last rereading of /proc ended, and when the next may begin.
    last_rereading: Timestamp,
    next_rereading: Timestamp,
    /// The most processes whose mappings could not be read at one time.
    pub unreadable: usize,
}

impl Processes {
    pub(crate) fn new(target: &Target, limitations: mpsc::Sender<Limitation>) -> Self {
        Self {
            family: Family::new(target),
            files: MappedFiles::new(limitations),
            trusted_from: Timestamp(0),
            needs_rereading: false,
            last_rereading: Timestamp(0),
            next_rereading: Timestamp(0),
            unreadable: 0,
        }
    }

    /// Takes note of a record from a perf buffer. Records must come in time order.
    pub(crate) fn follow(&mut self, event: &Event) -> Relevance {
        match self.family.follow(event) {
            // The exit may well be real, and the mappings before it lost.
            Relevance::FalseExit(_) if self.is_in_gap() => Relevance::Unrelated,
            relevance => relevance,
        }
    }

    /// Adds an event of the target to `stream`, unless a lost record may have outdated it.
    pub(crate) fn pass_on(&mut self, mut event: Event, stream: &mut Vec<Event>) {
        let is_trusted = event.time() >= self.trusted_from;
        match &mut event {
            Event::Mapping(_) | Event::Name(_) if !is_trusted => return,
            Event::Mapping(mapping) => self.files.attach(mapping, &self.family, clock::now()),
            Event::Loss(loss) if loss.cause == LossCause::Sideband => {
                self.begin_gap(loss.time, stream)
            }
            _ => {}
        }
        stream.push(event);
    }

    fn admit(&mut self, events: impl IntoIterator<Item = Event>, stream: &mut Vec<Event>) {
        for event in events {
            if self.follow(&event) == Relevance::Target {
                self.pass_on(event, stream);
            }
        }
    }

    /// Any process may have mapped other code while records were lost. So each is made to forget
    /// its mappings, and its samples get no names until /proc has been read again.
    pub(crate) fn begin_gap(&mut self, start: Timestamp, stream: &mut Vec<Event>) {
        if self.is_in_gap() {
            return;
        }
        // A gap that began while /proc was being read also outdates what that reading found.
        for time in BTreeSet::from([start, start.max(self.last_rereading)]) {
            stream.extend(self.family.pids().map(|pid| forget(pid, time)));
        }
        (self.trusted_from, self.needs_rereading) = (NEVER, true);
    }

    fn is_in_gap(&self) -> bool {
        self.trusted_from == NEVER
    }

    /// Has /proc read again soon, because a part of the target has run unwatched.
    pub(crate) fn request_rereading(&mut self) {
        self.needs_rereading = true;
    }

    pub(crate) fn rereading_is_due(&self) -> bool {
        self.needs_rereading && clock::now() >= self.next_rereading
    }

    /// Describes the processes that run at the start of the capture.
    pub(crate) fn read_first(&mut self, running: &Running, stream: &mut Vec<Event>) {
        self.describe_all(running, || Timestamp(0), stream);
    }

    /// Describes the running processes anew, which ends a gap. The perf buffers must just have
    /// been emptied, at `drained`.
    pub(crate) fn read_again(
        &mut self,
        running: &Running,
        drained: Timestamp,
        stream: &mut Vec<Event>,
    ) {
        if self.is_in_gap() {
            self.family.retain(|pid| running.pids.contains(&pid));
            self.trusted_from = drained;
        }
        self.describe_all(running, clock::now, stream);
        let end = clock::now();
        self.next_rereading = Timestamp(end.0 + REREAD_PAUSE_FACTOR * (end.0 - drained.0));
        (self.last_rereading, self.needs_rereading) = (end, false);
    }

    fn describe_all(
        &mut self,
        running: &Running,
        time: fn() -> Timestamp,
        stream: &mut Vec<Event>,
    ) {
        let mut unreadable = 0;
        for &pid in &running.pids {
            self.family
                .add(pid, !running.without_children.contains(&pid));
            let mut events = Vec::new();
            unreadable += usize::from(snapshot::describe(pid, time(), &mut events).is_err());
            self.admit(events, stream);
        }
        self.unreadable = self.unreadable.max(unreadable);
    }

    pub(crate) fn knows(&self, pid: Pid) -> bool {
        self.family.contains(pid)
    }

    /// Adds a process that has moved into the traced cgroup, with the `events` that describe it.
    pub(crate) fn add_newcomer(&mut self, pid: Pid, events: Vec<Event>, stream: &mut Vec<Event>) {
        self.family.add(pid, true);
        // Without mappings it has ended, and what the stream has said of it must stand.
        let Some(mapping) = events.iter().find(|it| matches!(it, Event::Mapping(_))) else {
            return;
        };
        // It may have been in the cgroup before, with other mappings.
        self.admit([forget(pid, mapping.time())], stream);
        self.admit(events, stream);
    }

    /// Forgets the processes that have left the traced cgroup, since no records tell of them.
    pub(crate) fn forget_all_but(&mut self, running: &Running) {
        self.family.retain(|pid| running.pids.contains(&pid));
    }
}

/// An `exec` of an unknown program. Every consumer of the stream, and of a recording made from it,
/// then drops the process's mappings and names.
fn forget(pid: Pid, time: Timestamp) -> Event {
    Event::Name(TaskName {
        time,
        task: Task::leader(pid),
        name: UNKNOWN_NAME.into(),
        by_exec: true,
    })
}

/// The processes that may be sampled now.
pub(crate) struct Running {
    pids: BTreeSet<Pid>,
    /// Those of which only some threads are traced.
    without_children: BTreeSet<Pid>,
}

impl Running {
    pub(crate) fn list(target: &Target, scope: &Scope, programs: &Programs) -> Self {
        let mut pids: BTreeSet<Pid> = match scope {
            _ if target.lists_tasks() => programs.traced_processes().collect(),
            Scope::Cgroup(cgroup) => cgroup.processes().into_iter().collect(),
            _ => snapshot::all_processes().into_iter().collect(),
        };
        let named = target.running().map(|(_, pid)| pid);
        let without_children = named.filter(|pid| pids.insert(*pid)).collect();
        Self {
            pids,
            without_children,
        }
    }
}
