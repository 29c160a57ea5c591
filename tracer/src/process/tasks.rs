//! Follows processes and threads through fork, exec and exit.

use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;

use super::jit_code::JitCode;
use super::space::Layout;
use crate::binary::{BinaryId, ProcessSerial};
use crate::model::{Pid, Task, TaskName, Tid, Timestamp};

/// A thread is still sampled on its way out, after its exit is reported. It is remembered until
/// this many more have ended.
const LINGERING: usize = 256;

#[derive(Debug, Default)]
struct Thread {
    name: Option<Rc<str>>,
    /// Which exit of the stream was this thread's.
    exit: Option<u64>,
}

#[derive(Debug)]
pub(super) struct Process {
    /// Shared with the parent until either maps something.
    pub layout: Rc<Layout>,
    pub serial: ProcessSerial,
    /// The executable, if the stream showed the `exec`.
    pub program: Option<BinaryId>,
    /// It has called `exec` and mapped nothing since, so its next mapping is its executable.
    pub is_starting: bool,
    pub jit_code: Option<Box<JitCode>>,
    threads: HashMap<Tid, Thread>,
}

/// The processes that are running, and those that have just ended.
#[derive(Debug, Default)]
pub(super) struct Tasks {
    processes: HashMap<Pid, Process>,
    ended: VecDeque<(Task, u64)>,
    /// How many exits have been seen.
    exits: u64,
}

impl Tasks {
    pub(super) fn clear(&mut self) {
        self.processes.clear();
        self.ended.clear();
    }

    pub(super) fn layout(&self, pid: Pid) -> Option<&Layout> {
        Some(&self.processes.get(&pid)?.layout)
    }

    pub(super) fn name(&self, task: Task) -> Option<&Rc<str>> {
        self.processes
            .get(&task.pid)?
            .threads
            .get(&task.tid)?
            .name
            .as_ref()
    }

    pub(super) fn process(&mut self, pid: Pid) -> &mut Process {
        self.processes.entry(pid).or_insert_with(|| Process {
            layout: Rc::default(),
            serial: ProcessSerial::next(),
            program: None,
            is_starting: false,
            jit_code: None,
            threads: HashMap::default(),
        })
    }

    /// Notes that a thread exists, so that its process outlasts its other threads.
    pub(super) fn sight(&mut self, task: Task) -> Option<&mut Process> {
        let process = self.processes.get_mut(&task.pid)?;
        process.threads.entry(task.tid).or_default();
        Some(process)
    }

    pub(super) fn rename(
        &mut self,
        TaskName {
            task,
            name,
            by_exec,
            ..
        }: &TaskName,
    ) {
        if *by_exec {
            self.processes.remove(&task.pid);
            self.process(task.pid).is_starting = true;
        }
        let thread = Thread {
            name: Some(name.as_str().into()),
            exit: None,
        };
        self.process(task.pid).threads.insert(task.tid, thread);
    }

    pub(super) fn fork(&mut self, time: Timestamp, parent: Task, child: Task) {
        // At time zero this only says that the task was there. What is known of it stands.
        if time == Timestamp(0) && self.processes.contains_key(&child.pid) {
            self.sight(child);
            return;
        }
        let name = self.name(parent).cloned();
        if child.pid != parent.pid {
            let parent = self.processes.get(&parent.pid);
            let inherited = parent.map(|it| (it.layout.clone(), it.program));
            self.processes.remove(&child.pid);
            let process = self.process(child.pid);
            (process.layout, process.program) = inherited.unwrap_or_default();
        }
        self.process(child.pid)
            .threads
            .insert(child.tid, Thread { name, exit: None });
    }

    pub(super) fn exit(&mut self, task: Task) {
        let Some(process) = self.processes.get_mut(&task.pid) else {
            return;
        };
        // The first thread may never have been mentioned, but it is there until it exits.
        if process.threads.is_empty() {
            process
                .threads
                .insert(Task::leader(task.pid).tid, Thread::default());
        }
        self.exits += 1;
        process.threads.entry(task.tid).or_default().exit = Some(self.exits);
        self.ended.push_back((task, self.exits));
        if self.ended.len() > LINGERING
            && let Some((task, exit)) = self.ended.pop_front()
        {
            self.forget(task, exit);
        }
    }

    /// Forgets a thread, unless its ID has since gone to another.
    fn forget(&mut self, task: Task, exit: u64) {
        let Some(process) = self.processes.get_mut(&task.pid) else {
            return;
        };
        if process
            .threads
            .get(&task.tid)
            .is_some_and(|thread| thread.exit == Some(exit))
        {
            process.threads.remove(&task.tid);
            if process.threads.is_empty() {
                self.processes.remove(&task.pid);
            }
        }
    }
}
