//! Tells apart the versions of a file without reading it.
//!
//! A program that is overwritten in place keeps its inode number and generation, so a capture also
//! notes the file's size and modification time. The kernel's generation takes only the lower half
//! of [`Inode::generation`], and the stamp is kept in the upper half. It thereby reaches every
//! recording in a field that perf only compares for equality.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use super::Inode;

/// A checksum of a file's size and modification time. It is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Stamp(u32);

impl Stamp {
    /// The stamp of a file that the capture could not open. It matches no file.
    pub(crate) const UNREADABLE: Self = Self(u32::MAX);

    /// The stamp that `file` has now.
    pub(crate) fn of(file: &File) -> Self {
        file.metadata().map_or(Self::UNREADABLE, |it| {
            let fields = [it.size() as i64, it.mtime(), it.mtime_nsec()].map(i64::to_le_bytes);
            Self(crc32fast::hash(fields.as_flattened()).clamp(1, u32::MAX - 1))
        })
    }
}

impl std::fmt::Display for Stamp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

impl Inode {
    /// This inode with a stamp added.
    pub(crate) fn with_stamp(self, stamp: Stamp) -> Self {
        let generation = u64::from(stamp.0) << 32 | u64::from(self.kernel_generation());
        Self { generation, ..self }
    }

    /// The stamp that the file had when it was mapped. perf's recordings have none.
    pub(crate) fn stamp(&self) -> Option<Stamp> {
        let stamp = (self.generation >> 32) as u32;
        (stamp != 0).then_some(Stamp(stamp))
    }

    /// The generation that the kernel reported, or zero.
    pub(crate) fn kernel_generation(&self) -> u32 {
        self.generation as u32
    }
}
