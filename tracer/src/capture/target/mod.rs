//! What is to be traced.

pub(super) mod cgroup;
pub(super) mod command;
pub(super) mod family;
pub(super) mod privileges;
pub(super) mod snapshot;

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tracer_common::tasks::TaskKey;

use crate::model::{Pid, Task, Tid};
use crate::pmu::{Cpu, Machine};
use cgroup::Cgroup;
use snapshot::status_field;

/// The inode of the initial PID namespace, which is the same on every kernel.
const INITIAL_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

/// How many bytes of a task's name the kernel keeps.
const MAX_NAME_LEN: usize = 15;

/// The tasks to trace: those of `command`, `pids` and `tids` together, or every task but tracer's
/// own if none is given. A task must then also match `comm`, `cgroup` and `cpus`.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// The command that the capture starts, and its children.
    pub command: bool,
    /// These processes, and the children that they go on to have.
    pub pids: Vec<Pid>,
    /// These threads alone.
    pub tids: Vec<Tid>,
    /// Only threads of this name, or in a process of this name.
    pub comm: Option<String>,
    /// Only tasks in or below this cgroup.
    pub cgroup: Option<PathBuf>,
    /// Only on these CPUs.
    pub cpus: Option<BTreeSet<Cpu>>,
}

impl Target {
    /// Says what is wrong if a part of the target does not exist.
    pub(crate) fn check(&self, machine: &Machine) -> Result<()> {
        let own = std::fs::read_link("/proc/self").ok();
        ensure!(
            own.as_deref() == Some(Path::new(&std::process::id().to_string())),
            "/proc belongs to another PID namespace: mount it afresh, as unshare --mount-proc does"
        );
        for &pid in &self.pids {
            let task = running(Tid(pid.0)).with_context(|| {
                format!("there is no process {pid}: find the right ID with ps or pgrep")
            })?;
            ensure!(
                task.pid == pid,
                "{pid} is a thread: use -t {pid}, or -p {} for its process",
                task.pid
            );
        }
        if let Some(tid) = self.tids.iter().find(|tid| running(**tid).is_none()) {
            bail!("there is no thread {tid}: find the right ID with ps -eL");
        }
        if let Some(cpu) = self
            .cpus
            .iter()
            .flatten()
            .find(|cpu| !machine.cpus.contains(cpu))
        {
            bail!("CPU {cpu} is not online: lscpu lists those that are");
        }
        self.cgroup_id().map(drop)
    }

    /// Warns of a name that no running task has. That is no error, since one may yet start.
    pub(crate) fn remark(&self) -> Option<String> {
        let name = self.comm.as_deref()?;
        let kept = String::from_utf8_lossy(&name.as_bytes()[..name.len().min(MAX_NAME_LEN)]);
        let names = snapshot::all_processes()
            .into_iter()
            .flat_map(snapshot::thread_names);
        let similar: Vec<_> = names
            .map(|(_, name)| name)
            .filter(|it| it.eq_ignore_ascii_case(&kept))
            .collect();
        let hint = similar.first().map_or(String::new(), |other| {
            format!(", though one is named `{other}`")
        });
        (!similar.contains(&kept.into_owned()))
            .then(|| format!("no task is named `{name}` yet{hint}"))
    }

    /// Whether the target is a list of tasks, which the eBPF programs keep in the task map.
    pub(super) fn lists_tasks(&self) -> bool {
        self.command || !self.pids.is_empty() || !self.tids.is_empty()
    }

    /// The named tasks that still run: each one's key in the task map, and its process.
    pub(super) fn running(&self) -> impl Iterator<Item = (TaskKey, Pid)> {
        let processes = self
            .pids
            .iter()
            .map(|pid| (TaskKey::process(pid.0 as u32), Tid(pid.0)));
        let threads = self
            .tids
            .iter()
            .map(|tid| (TaskKey::thread(tid.0 as u32), *tid));
        processes
            .chain(threads)
            .filter_map(|(key, tid)| Some((key, running(tid)?.pid)))
    }

    /// The name to match, cut and padded as the kernel stores a task's name.
    pub(super) fn comm_words(&self) -> [u64; 2] {
        let mut bytes = [0; 16];
        let name = self.comm.iter().flat_map(|name| name.bytes());
        bytes[..MAX_NAME_LEN]
            .iter_mut()
            .zip(name)
            .for_each(|(slot, byte)| *slot = byte);
        bytemuck::cast(bytes)
    }

    /// The cgroup that tasks must be in, if one was named.
    pub(super) fn open_cgroup(&self) -> Result<Option<Cgroup>> {
        self.cgroup.as_deref().map(Cgroup::open).transpose()
    }

    pub(super) fn cgroup_id(&self) -> Result<Option<u64>> {
        self.open_cgroup()?.as_ref().map(Cgroup::id).transpose()
    }
}

/// The inode of this process's PID namespace, unless that is the initial one.
pub(super) fn own_pid_namespace() -> Option<u32> {
    let inode = std::fs::metadata("/proc/self/ns/pid").ok()?.ino();
    (inode != INITIAL_PID_NAMESPACE).then_some(inode as u32)
}

/// The thread `tid`, unless it is gone or its process only waits to be reaped.
fn running(tid: Tid) -> Option<Task> {
    let pid = Pid(status_field(tid, "Tgid")?.parse().ok()?);
    let is_over =
        status_field(tid, "State")?.starts_with('Z') && status_field(tid, "Threads")? == "1";
    (!is_over).then_some(Task { pid, tid })
}
