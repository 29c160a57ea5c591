//! Opens a file by the device, inode number and generation in its mapping's record.
//!
//! This finds a program after its whole container or `chroot` has ended, when nothing says any
//! longer what its path counted from. It needs `CAP_DAC_READ_SEARCH`.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use nix::sys::stat::makedev;
use procfs::process::Process;

use crate::model::Inode;

/// `FILEID_INO32_GEN`, and XFS's flag for an inode number of 64 bits.
const INODE_AND_GENERATION: i32 = 1;
const XFS_WIDE: i32 = 0x80;

/// How a file system lays out its handles. NFS clients keep them, so that never changes.
#[derive(Clone, Copy)]
enum Layout {
    Ext4,
    Xfs,
}

/// The kernel's `struct file_handle`.
#[repr(C)]
struct Handle {
    size: u32,
    kind: i32,
    words: [u32; 3],
}

impl Layout {
    fn handle(self, inode: Inode) -> Handle {
        let (low, high) = (inode.number as u32, (inode.number >> 32) as u32);
        let generation = inode.kernel_generation();
        let (size, flags, words) = match self {
            Self::Ext4 => (8, 0, [low, generation, 0]),
            Self::Xfs => (12, XFS_WIDE, [low, high, generation]),
        };
        let kind = INODE_AND_GENERATION | flags;
        Handle { size, kind, words }
    }
}

/// A mount point for each of tracer's own file systems whose handles are known, by device.
#[derive(Default)]
pub(super) struct Mounts(HashMap<String, (PathBuf, Layout)>);

impl Mounts {
    pub(super) fn list() -> Self {
        let mounts = Process::myself().and_then(|it| it.mountinfo());
        // A later mount of a device is often that of a single file.
        let mounts = Vec::from_iter(mounts.into_iter().flatten());
        let known = mounts.into_iter().rev().filter_map(|mount| {
            let layout = match &*mount.fs_type {
                "ext2" | "ext3" | "ext4" => Layout::Ext4,
                "xfs" => Layout::Xfs,
                _ => return None,
            };
            Some((mount.majmin, (mount.mount_point, layout)))
        });
        Self(known.collect())
    }

    /// A descriptor that only stands for the file, as with `O_PATH`.
    pub(super) fn look_up(&self, inode: Inode) -> Option<OwnedFd> {
        let (path, layout) = self.0.get(&format!("{}:{}", inode.major, inode.minor))?;
        let mut options = File::options();
        let mount = options.read(true).custom_flags(libc::O_DIRECTORY);
        let mount = mount.open(path).ok()?;
        if mount.metadata().ok()?.dev() != makedev(inode.major.into(), inode.minor.into()) {
            return None;
        }
        let (handle, flags) = (layout.handle(inode), libc::O_PATH | libc::O_CLOEXEC);
        // SAFETY: the kernel reads at most `size` bytes of `words`, and a descriptor that it
        // returns has no other owner.
        unsafe {
            let call = libc::SYS_open_by_handle_at;
            let found = libc::syscall(call, mount.as_raw_fd(), &raw const handle, flags);
            (found >= 0).then(|| OwnedFd::from_raw_fd(found as i32))
        }
    }
}
