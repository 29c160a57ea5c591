//! Bounds what the agent takes of a disk.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::statvfs::statvfs;

use crate::store::format::layout::{BINARIES, HOLDS};
use crate::store::location::Folder;

/// A file counts as at least this large, since it takes a block and an inode.
const LEAST_SIZE: u64 = 4096;
/// Windows leave this much of a disk free, or a twentieth of a small one.
const RESERVE: u64 = 256 << 20;
/// Measuring the binaries reads all their folders, so it may take only one part in this many of the time.
const PAUSE_PER_MEASUREMENT: u32 = 500;

/// The room that one folder has for binaries.
pub(super) struct Room {
    folder: Folder,
    limit: u64,
    /// What the user can do about the limit.
    cure: &'static str,
    /// What was measured last, and what this agent has added since.
    used: u64,
    next_measurement: Instant,
}

impl Room {
    pub(super) fn new(folder: &Folder, limit: u64, cure: &'static str) -> Self {
        Self {
            folder: folder.clone(),
            limit,
            cure,
            used: 0,
            next_measurement: Instant::now(),
        }
    }

    /// Fails unless binaries, with `size` more bytes, stay within the limit and leave at least as
    /// much of the disk free as they take.
    pub(super) fn check(&mut self, size: u64) -> Result<()> {
        let started = Instant::now();
        if started >= self.next_measurement {
            self.used = size_of_binaries(&self.folder)?;
            let pause = started.elapsed() * PAUSE_PER_MEASUREMENT;
            self.next_measurement = started + pause.min(Duration::from_secs(3600));
        }
        let size = size.max(LEAST_SIZE);
        let used = self.used.saturating_add(size);
        ensure!(used <= self.limit, self.cure);
        ensure!(
            Disk::of(&self.folder)?.is_none_or(|it| used <= it.free.saturating_sub(size)),
            "binaries may take only as much of a disk as they leave free"
        );
        Ok(())
    }

    /// Is like [`Self::check`], and counts the bytes as used.
    pub(super) fn take(&mut self, size: u64) -> Result<()> {
        self.check(size)?;
        self.used += size.max(LEAST_SIZE);
        Ok(())
    }
}

/// The paths of the holds in a folder, and then those of the binaries' files.
pub(super) fn binaries_and_holds(folder: &Folder) -> Result<Vec<String>> {
    Ok([folder.paths_below(HOLDS)?, folder.paths_below(BINARIES)?].concat())
}

/// What the binaries in a folder take, with their holds.
pub(super) fn size_of_binaries(folder: &Folder) -> Result<u64> {
    let paths = binaries_and_holds(folder)?;
    let files = paths
        .iter()
        .flat_map(|it| folder.root().join(it).metadata());
    Ok(files.map(|it| size_on_disk(&it)).sum())
}

/// A copy keeps the holes of a sparse file, and those take no room.
pub(super) fn size_on_disk(file: &Metadata) -> u64 {
    (file.blocks() * 512).max(LEAST_SIZE)
}

/// Fails if a window would take the last of the disk, which the host's own programs need.
pub(super) fn check_for_window(folder: &Folder) -> Result<()> {
    // A folder that is gone is made anew by the write.
    let disk = Disk::of(folder).ok().flatten();
    ensure!(
        disk.is_none_or(|it| it.free >= RESERVE.min(it.size / 20)),
        "the disk of {} is nearly full",
        folder.root().display()
    );
    Ok(())
}

struct Disk {
    size: u64,
    free: u64,
}

impl Disk {
    /// `None` for a file system that has no size.
    fn of(folder: &Folder) -> Result<Option<Self>> {
        let disk = statvfs(folder.root())?;
        Ok((disk.blocks() != 0).then(|| Self {
            size: disk.blocks().saturating_mul(disk.fragment_size()),
            free: disk.blocks_available().saturating_mul(disk.fragment_size()),
        }))
    }
}
