//! Finds the cgroup of a sampled process. Samples do not say it, so it is read from `/proc`.

use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::model::{Event, Pid};

/// A process can be moved, and no record tells of that. So an answer holds only this long.
const SHELF_LIFE: Duration = Duration::from_secs(5);

pub struct Cgroups {
    known: HashMap<Pid, Option<Rc<str>>>,
    cleared: Instant,
}

impl Cgroups {
    pub fn new() -> Self {
        Self {
            known: HashMap::default(),
            cleared: Instant::now(),
        }
    }

    /// A service manager moves a process between its fork and its `exec`.
    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Fork { parent, child, .. } if parent.pid != child.pid => {
                self.known.remove(&child.pid);
            }
            Event::Name(name) if name.by_exec => _ = self.known.remove(&name.task.pid),
            _ => {}
        }
    }

    /// The path in the v2 hierarchy. It is unknown for a process that ended before it was asked for.
    pub fn of(&mut self, pid: Pid) -> Option<Rc<str>> {
        if self.cleared.elapsed() > SHELF_LIFE {
            self.cleared = Instant::now();
            self.known.clear();
        }
        self.known.entry(pid).or_insert_with(|| read(pid)).clone()
    }
}

fn read(pid: Pid) -> Option<Rc<str>> {
    let bytes = std::fs::read(format!("/proc/{pid}/cgroup")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let path = text.lines().find_map(|line| line.strip_prefix("0::"))?;
    Some(path.into())
}
