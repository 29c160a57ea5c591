//! Finds the cgroup of a sampled process. Samples do not say it, so it is read from `/proc`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::model::{Event, Pid};

/// A process can be moved, and no record tells of that. So an answer holds only this long.
const SHELF_LIFE: Duration = Duration::from_secs(5);

pub(super) struct Cgroups {
    known: HashMap<Pid, Option<Arc<str>>>,
    cleared: Instant,
}

impl Cgroups {
    pub(super) fn new() -> Self {
        Self {
            known: HashMap::default(),
            cleared: Instant::now(),
        }
    }

    /// A service manager moves a process between its fork and its `exec`.
    pub(super) fn observe(&mut self, event: &Event) {
        match event {
            Event::Fork { parent, child, .. } if parent.pid != child.pid => {
                self.known.remove(&child.pid);
            }
            Event::Name(name) if name.by_exec => _ = self.known.remove(&name.task.pid),
            _ => {}
        }
    }

    /// The path is unknown for a process that ended before it was asked for.
    pub(super) fn of(&mut self, pid: Pid) -> Option<Arc<str>> {
        if self.cleared.elapsed() > SHELF_LIFE {
            self.cleared = Instant::now();
            self.known.clear();
        }
        self.known.entry(pid).or_insert_with(|| read(pid)).clone()
    }
}

fn read(pid: Pid) -> Option<Arc<str>> {
    let bytes = std::fs::read(format!("/proc/{pid}/cgroup")).ok()?;
    path_in(&String::from_utf8_lossy(&bytes)).map(Arc::from)
}

/// The path in the v2 hierarchy. A host that has only v1 has a path for each controller: systemd's
/// names the service or the container, and without systemd the CPU's does.
fn path_in(text: &str) -> Option<&str> {
    let path_of = |wanted| {
        text.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let mut controllers = controllers.split(',');
            controllers.any(|it| it == wanted).then_some(path)
        })
    };
    // Where a container's runtime knows only v1, all its processes are at the top of v2.
    let paths = ["", "name=systemd", "cpu"].map(path_of).into_iter();
    paths.flatten().min_by_key(|path| *path == "/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_host_gives_a_path() {
        for (text, path) in [
            (
                "0::/system.slice/a:b.service\n",
                "/system.slice/a:b.service",
            ),
            ("2:cpu,cpuacct:/x\n1:name=systemd:/y\n0::/z\n", "/z"),
            ("2:cpu,cpuacct:/x\n1:name=systemd:/y\n", "/y"),
            ("3:cpuset:/w\n2:cpuacct,cpu:/docker/1\n0::/\n", "/docker/1"),
            ("2:cpu:/\n", "/"),
        ] {
            assert_eq!(path_in(text), Some(path), "{text}");
        }
    }
}
