//! A cgroup of the v2 hierarchy.

use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, statfs};

use crate::model::Pid;

pub(crate) struct Cgroup {
    path: PathBuf,
    folder: File,
}

impl Cgroup {
    /// `name` is the cgroup's folder or, as in perf, its path below the root of the hierarchy.
    pub(crate) fn open(name: &Path) -> Result<Self> {
        let below = |root| Path::new(root).join(name.strip_prefix("/").unwrap_or(name));
        let is_v2 = |path: &PathBuf| {
            statfs(path).is_ok_and(|it| it.filesystem_type() == CGROUP2_SUPER_MAGIC)
        };
        let candidates = [
            name.into(),
            below("/sys/fs/cgroup"),
            below("/sys/fs/cgroup/unified"),
        ];
        let path = candidates.into_iter().find(|it| is_v2(it) && it.is_dir());
        let path = path.with_context(|| {
            format!(
                "{} is no cgroup v2 folder: /proc/PID/cgroup gives a task's",
                name.display()
            )
        })?;
        let folder =
            File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self { path, folder })
    }

    /// The ID by which eBPF knows the cgroup, which is the inode of its folder.
    pub(crate) fn id(&self) -> Result<u64> {
        Ok(self.folder.metadata()?.ino())
    }

    /// The processes in this cgroup and in those below it.
    pub(crate) fn processes(&self) -> Vec<Pid> {
        let (mut pids, mut folders) = (Vec::new(), vec![self.path.clone()]);
        // A cgroup can be removed at any time, so one that cannot be read counts as empty.
        while let Some(folder) = folders.pop() {
            let list = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
            pids.extend(list.lines().filter_map(|line| line.parse().ok()).map(Pid));
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            let children = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
            folders.extend(children.map(|it| it.path()));
        }
        pids
    }
}

impl AsFd for Cgroup {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.folder.as_fd()
    }
}
