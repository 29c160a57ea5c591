//! Decides whether a file without a build ID is still the version that was mapped.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use nix::sys::stat::makedev;

use crate::model::{Inode, Mapping, Stamp};

/// How a file compares with the one that a recording mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    Same,
    /// It was rebuilt or replaced.
    Changed,
    /// It may be a copy, and nothing can confirm that.
    Unknown,
}

/// Compares `file`, which was opened at `path`, with what `mapping` says of its file.
/// `is_outdated` says that the file at the recorded path is newer than the recording.
pub(crate) fn compare(file: &File, path: &Path, mapping: &Mapping, is_outdated: bool) -> Version {
    let recorded = mapping.inode.unwrap_or_default();
    let is_at_recorded_path =
        path == mapping.path || path.canonicalize().is_ok_and(|path| path == mapping.path);
    // Some file systems report another device to `stat` than to perf, so the path counts too.
    let is_recorded_inode = file.metadata().is_ok_and(|found| {
        let device = makedev(recorded.major.into(), recorded.minor.into());
        found.ino() == recorded.number && (is_at_recorded_path || found.dev() == device)
    });
    match recorded.stamp() {
        Some(stamp) if stamp == Stamp::of(file) => Version::Same,
        Some(_) if is_at_recorded_path || is_recorded_inode => Version::Changed,
        None if is_at_recorded_path && is_outdated => Version::Changed,
        None if is_recorded_inode && is_inode_reused(file, recorded) => Version::Changed,
        None if is_recorded_inode => Version::Same,
        _ => Version::Unknown,
    }
}

/// Whether the recorded inode number has since gone to a new file, as it often does when a linker
/// deletes its old output. Not every file system can tell.
fn is_inode_reused(file: &File, recorded: Inode) -> bool {
    let mut generation: libc::c_long = 0;
    // SAFETY: this request writes at most one `long` to the pointer.
    let status = unsafe {
        libc::ioctl(
            file.as_raw_fd(),
            libc::FS_IOC_GETVERSION,
            &raw mut generation,
        )
    };
    status == 0 && ![0, generation as u32].contains(&recorded.kernel_generation())
}

/// When a recording was finished. perf's recordings have no [`Stamp`], so only this time shows
/// that a file was overwritten in place.
#[derive(Debug)]
pub(crate) struct RecordingEnd {
    pub time: SystemTime,
    answers: HashMap<(PathBuf, Option<Inode>), bool>,
}

impl RecordingEnd {
    pub(crate) fn new(time: SystemTime) -> Self {
        Self {
            time,
            answers: HashMap::default(),
        }
    }

    /// Whether the file at the mapping's path was written or replaced after the recording ended.
    pub(crate) fn precedes_file_of(&mut self, mapping: &Mapping) -> bool {
        let is_newer = || {
            let found = mapping.path.metadata().ok()?;
            let ctime = Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec() as u32);
            let is_replaced = mapping.inode.is_some_and(|it| it.number != found.ino());
            // The change time alone would count `chmod`, and the modification time can be set.
            let is_written = found.modified().ok()? > self.time;
            Some(
                SystemTime::UNIX_EPOCH.checked_add(ctime)? > self.time
                    && (is_written || is_replaced),
            )
        };
        let key = (mapping.path.clone(), mapping.inode);
        // Without an inode the recording may be of another machine, whose times mean nothing here.
        mapping.path.is_absolute()
            && mapping.inode.is_some_and(|it| it.number != 0)
            && *self
                .answers
                .entry(key)
                .or_insert_with(|| is_newer().unwrap_or(false))
    }
}
