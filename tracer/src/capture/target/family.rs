//! Follows the target's processes through the sideband records, which may also tell of others.

use std::collections::{HashMap, HashSet};

use crate::capture::Target;
use crate::model::{Event, Pid, Tid};

/// The processes whose mappings and names belong in the stream.
pub(crate) struct Family {
    own_pid: Pid,
    /// The target is no list of tasks, so any process may be sampled.
    is_open_to_all: bool,
    has_command: bool,
    members: HashMap<Pid, Member>,
}

#[derive(Default)]
struct Member {
    parent: Option<Pid>,
    with_children: bool,
    threads: HashSet<Tid>,
    /// It has called `exec`, and the new program is not mapped yet.
    is_in_exec: bool,
}

/// What an event means for the stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relevance {
    Target,
    Unrelated,
    /// The kernel reports an exit when a process runs a set-user-ID program, because it then
    /// closes that process's own perf events. The process lives on.
    FalseExit(Pid),
}

impl Family {
    pub(crate) fn new(target: &Target) -> Self {
        Self {
            own_pid: Pid(std::process::id() as i32),
            is_open_to_all: !target.lists_tasks(),
            has_command: target.command,
            members: HashMap::new(),
        }
    }

    /// Adds a process that already runs. Its threads become known from their name events.
    pub(crate) fn add(&mut self, pid: Pid, with_children: bool) {
        if self.may_include(pid) {
            self.members.entry(pid).or_default().with_children |= with_children;
        }
    }

    pub(crate) fn contains(&self, pid: Pid) -> bool {
        self.members.contains_key(&pid)
    }

    pub(crate) fn pids(&self) -> impl Iterator<Item = Pid> {
        self.members.keys().copied()
    }

    /// The member that started this one, if the fork was seen.
    pub(crate) fn parent_of(&self, pid: Pid) -> Option<Pid> {
        self.members.get(&pid)?.parent
    }

    pub(crate) fn retain(&mut self, stays: impl Fn(Pid) -> bool) {
        self.members.retain(|pid, _| stays(*pid));
    }

    /// Tasks outside tracer's PID namespace have the ID 0 in it.
    fn may_include(&self, pid: Pid) -> bool {
        pid != Pid(0) && pid != self.own_pid
    }

    /// Takes note of an event. Events must come in time order.
    pub(crate) fn follow(&mut self, event: &Event) -> Relevance {
        let task = match event {
            Event::Sample(_) | Event::Loss(_) => return Relevance::Target,
            Event::Mapping(mapping) => mapping.task,
            Event::Name(name) => name.task,
            Event::Fork { child: task, .. } | Event::Exit { task, .. } => *task,
        };
        match event {
            _ if !self.may_include(task.pid) => return Relevance::Unrelated,
            Event::Fork { parent, .. } if parent.pid != task.pid => {
                self.follow_fork(parent.pid, task.pid);
            }
            Event::Name(name) if name.by_exec && self.is_open_to_all => self.add(task.pid, true),
            _ => {}
        }
        let Some(member) = self.members.get_mut(&task.pid) else {
            return match self.is_open_to_all {
                true => Relevance::Target,
                false => Relevance::Unrelated,
            };
        };
        match event {
            Event::Exit { .. } if member.is_in_exec => return Relevance::FalseExit(task.pid),
            Event::Exit { .. } => {
                if member.threads.remove(&task.tid) && member.threads.is_empty() {
                    self.members.remove(&task.pid);
                }
            }
            Event::Name(name) if name.by_exec => {
                (member.threads, member.is_in_exec) = (HashSet::from([task.tid]), true);
            }
            _ => {
                member.threads.insert(task.tid);
                member.is_in_exec = false;
            }
        }
        Relevance::Target
    }

    fn follow_fork(&mut self, parent: Pid, child: Pid) {
        // The process that had this ID before is gone, even if the record of its exit was lost.
        self.members.remove(&child);
        let is_command = self.has_command && parent == self.own_pid;
        let is_followed = self.members.get(&parent).is_some_and(|it| it.with_children);
        if is_command || is_followed {
            self.add(child, true);
        }
        if let Some(member) = self.members.get_mut(&child) {
            member.parent = Some(parent).filter(|_| is_followed);
        }
    }
}
