//! Follows the target's processes through the records of all processes, to pass on only theirs.

use std::collections::{HashMap, HashSet};

use super::Target;
use crate::model::{Event, Pid, Tid};

/// The processes whose mappings and names belong in the stream.
pub struct Family {
    own_pid: Pid,
    everyone: bool,
    command: bool,
    members: HashMap<Pid, Member>,
}

struct Member {
    with_children: bool,
    threads: HashSet<Tid>,
}

impl Family {
    pub fn new(target: &Target) -> Self {
        Self {
            own_pid: Pid(std::process::id() as i32),
            everyone: !target.lists_tasks(),
            command: target.command,
            members: HashMap::new(),
        }
    }

    /// Adds a process that already runs. Its threads become known from their names.
    pub fn add(&mut self, pid: Pid, with_children: bool) {
        let member = self.members.entry(pid).or_insert(Member {
            with_children,
            threads: HashSet::new(),
        });
        member.with_children |= with_children;
    }

    /// Whether the event concerns the target. Events must come in time order.
    pub fn admits(&mut self, event: &Event) -> bool {
        let task = match event {
            Event::Sample(_) | Event::Loss(_) => return true,
            Event::Mapping(mapping) => mapping.task,
            Event::Name(name) => name.task,
            Event::Fork { child: task, .. } | Event::Exit { task, .. } => *task,
        };
        // Tasks outside tracer's PID namespace have no ID in it.
        if task.pid == Pid(0) {
            return false;
        }
        if self.everyone || task.pid == self.own_pid {
            return task.pid != self.own_pid;
        }
        if let Event::Fork { parent, .. } = event
            && parent.pid != task.pid
        {
            // Whoever had this ID before is gone, even if the record of that was lost.
            self.members.remove(&task.pid);
            let is_command = self.command && parent.pid == self.own_pid;
            if is_command
                || self
                    .members
                    .get(&parent.pid)
                    .is_some_and(|it| it.with_children)
            {
                self.add(task.pid, true);
            }
        }
        let Some(Member { threads, .. }) = self.members.get_mut(&task.pid) else {
            return false;
        };
        match event {
            Event::Exit { .. } => {
                if threads.remove(&task.tid) && threads.is_empty() {
                    self.members.remove(&task.pid);
                }
            }
            Event::Name(name) if name.by_exec => *threads = HashSet::from([task.tid]),
            _ => drop(threads.insert(task.tid)),
        }
        true
    }
}
