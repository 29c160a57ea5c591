//! Opens and reads files that other people control.
//!
//! Nothing is mapped into memory, as a file that shrinks would then raise SIGBUS.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use nix::errno::Errno;
use nix::fcntl::{self, OFlag, OpenHow, ResolveFlag};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::Mode;
use nix::unistd::{Whence, lseek};

use crate::build_id;
use crate::model::{BuildId, Pid};

/// The most that is read in one piece, and the most that a section may decompress to.
pub(super) const MAX_PIECE: u64 = 2 << 30;

/// Opens a regular file. A FIFO or a device is refused without being opened.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    let flags = OFlag::O_PATH | OFlag::O_CLOEXEC;
    open_handle(fcntl::open(path, flags, Mode::empty())?)
}

/// Like [`open`], but a symlink is refused too.
pub(super) fn open_unless_link(path: &Path) -> io::Result<File> {
    let flags = OFlag::O_PATH | OFlag::O_CLOEXEC | OFlag::O_NOFOLLOW;
    open_handle(fcntl::open(path, flags, Mode::empty())?)
}

/// Like [`open`], but no part of the path may be a symlink.
pub(super) fn open_without_links(path: &Path) -> io::Result<File> {
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    open_handle(fcntl::openat2(fcntl::AT_FDCWD, path, how)?)
}

fn open_handle(handle: OwnedFd) -> io::Result<File> {
    let handle = File::from(handle);
    if !handle.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    // Through the handle, so that the file cannot be swapped after the check.
    File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(format!("/proc/self/fd/{}", handle.as_raw_fd()))
}

/// This process's limit on file descriptors, if too few are left to open a file.
pub(super) fn exhausted_descriptor_limit() -> Option<u64> {
    /// Opening a file takes one for a root folder, one to check the file, and one to read it.
    const NEEDED: usize = 3;
    let spare = || fcntl::open("/", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty());
    let spares: [_; NEEDED] = std::array::from_fn(|_| spare());
    let is_exhausted = spares.iter().any(|it| matches!(it, Err(Errno::EMFILE)));
    let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
    is_exhausted.then_some(limit)
}

/// A running process's root folder.
#[derive(Debug)]
pub(super) struct Root(OwnedFd);

impl Root {
    pub(super) fn of(pid: Pid) -> io::Result<Self> {
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let path = format!("/proc/{pid}/root");
        Ok(Self(fcntl::open(path.as_str(), flags, Mode::empty())?))
    }

    /// A folder in it, as a root of its own.
    pub(super) fn folder(&self, path: &Path) -> io::Result<Self> {
        Ok(Self(self.look_up(path)?))
    }

    /// A path that `/proc/PID/maps` gave, as the process sees it. Where the process is only in a
    /// `chroot`, the kernel puts the way to its root in front.
    fn inner<'a>(&self, path: &'a Path) -> &'a Path {
        let outer = std::fs::read_link(format!("/proc/self/fd/{}", self.0.as_raw_fd()));
        outer
            .ok()
            .and_then(|outer| path.strip_prefix(outer).ok())
            .unwrap_or(path)
    }

    /// Like [`open`], but neither a symlink nor `..` leads out of this root.
    pub(super) fn open(&self, path: &Path) -> io::Result<File> {
        open_handle(self.look_up(self.inner(path))?)
    }

    fn look_up(&self, path: &Path) -> io::Result<OwnedFd> {
        let how = OpenHow::new()
            .flags(OFlag::O_PATH | OFlag::O_CLOEXEC)
            .resolve(ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS);
        Ok(fcntl::openat2(&self.0, path, how)?)
    }
}

/// The bytes of a binary.
#[derive(Clone, Debug)]
pub(crate) enum Contents {
    File(Arc<File>),
    /// The rest of a file from an offset on.
    Tail(Arc<File>, u64),
    Memory(&'static [u8]),
    Unpacked(Arc<[u8]>),
}

impl From<File> for Contents {
    fn from(file: File) -> Self {
        Self::File(Arc::new(file))
    }
}

impl Contents {
    pub(crate) fn len(&self) -> io::Result<u64> {
        match self {
            Self::File(file) => Ok(file.metadata()?.len()),
            Self::Tail(file, start) => Ok(file.metadata()?.len().saturating_sub(*start)),
            Self::Memory(bytes) => Ok(bytes.len() as u64),
            Self::Unpacked(bytes) => Ok(bytes.len() as u64),
        }
    }

    pub(crate) fn build_id(&self) -> Option<BuildId> {
        build_id::of_elf(&|offset, size| self.read(offset, size as u64).ok())
    }

    pub(crate) fn file(&self) -> Option<&File> {
        match self {
            Self::File(file) | Self::Tail(file, _) => Some(file),
            Self::Memory(_) | Self::Unpacked(_) => None,
        }
    }

    /// When it was last written.
    pub(crate) fn modified(&self) -> Option<SystemTime> {
        self.file()?.metadata().and_then(|it| it.modified()).ok()
    }

    /// Where the file is, after all links.
    pub(crate) fn path(&self) -> Option<PathBuf> {
        std::fs::read_link(format!("/proc/self/fd/{}", self.file()?.as_raw_fd())).ok()
    }

    /// Exactly `size` bytes from `offset`.
    pub(crate) fn read(&self, offset: u64, size: u64) -> io::Result<Vec<u8>> {
        check_size(size)?;
        // A small read finds the end of the file by itself, and saves a system call.
        let trusted = size <= 4096 && matches!(self, Self::File(_));
        if !trusted && offset.saturating_add(size) > self.len()? {
            return Err(io::Error::other("the file is cut short"));
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize)?;
        match self {
            Self::File(file) => {
                bytes.resize(size as usize, 0);
                file.read_exact_at(&mut bytes, offset)?;
            }
            Self::Tail(file, start) => {
                bytes.resize(size as usize, 0);
                file.read_exact_at(&mut bytes, start.saturating_add(offset))?;
            }
            Self::Memory(all) => bytes.extend(&all[offset as usize..][..size as usize]),
            Self::Unpacked(all) => bytes.extend(&all[offset as usize..][..size as usize]),
        }
        Ok(bytes)
    }

    /// The next stretch from `offset` on that is no hole. It is empty if there is none.
    fn next_data(&self, offset: u64) -> Range<u64> {
        let Self::File(file) = self else {
            return offset..u64::MAX;
        };
        let seek = |from: u64, whence| lseek(file, from as i64, whence).map(|to| to as u64);
        match seek(offset, Whence::SeekData) {
            Ok(start) => start..seek(start, Whence::SeekHole).unwrap_or(u64::MAX),
            Err(Errno::ENXIO) => u64::MAX..u64::MAX,
            Err(_) => offset..u64::MAX,
        }
    }

    /// How many bytes it has outside its holes.
    pub(crate) fn len_without_holes(&self) -> u64 {
        let (len, mut sum, mut offset) = (self.len().unwrap_or(0), 0, 0);
        while let data = self.next_data(offset)
            && data.start < len.min(data.end)
        {
            offset = data.end.min(len);
            sum += offset - data.start;
        }
        sum
    }

    /// Splits a range into blocks, and calls `each` with the offset and the bytes of those that are
    /// not all zeros. Holes are not read, and make no difference to the calls.
    pub(crate) fn for_each_filled_block(
        &self,
        range: Range<u64>,
        mut each: impl FnMut(u64, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        /// Digests depend on this size.
        const BLOCK: u64 = 64 << 10;
        static ZEROS: [u8; BLOCK as usize] = [0; _];
        let (mut offset, mut data) = (range.start, 0..0);
        while offset < range.end {
            if offset >= data.end {
                data = self.next_data(offset);
                if data.start >= range.end {
                    break;
                }
                offset += data.start.saturating_sub(offset) / BLOCK * BLOCK;
            }
            let block = self.read(offset, BLOCK.min(range.end - offset))?;
            if block != ZEROS[..block.len()] {
                each(offset, &block)?;
            }
            offset += block.len() as u64;
        }
        Ok(())
    }

    /// The checksum that `.gnu_debuglink` holds.
    pub(crate) fn crc32(&self) -> io::Result<u32> {
        const STEP: u64 = 1 << 20;
        let len = self.len()?;
        check_size(len)?;
        let mut hasher = crc32fast::Hasher::new();
        for offset in (0..len).step_by(STEP as usize) {
            hasher.update(&self.read(offset, STEP.min(len - offset))?);
        }
        Ok(hasher.finalize())
    }
}

pub(super) fn check_size(size: u64) -> io::Result<()> {
    if size > MAX_PIECE {
        let limit = MAX_PIECE >> 30;
        return Err(io::Error::other(format!(
            "{size} bytes are past the limit of {limit} GiB"
        )));
    }
    Ok(())
}

/// Reads a file from an offset on. Several threads may share the file, so its cursor is not used.
pub(super) struct ReadFrom<'a> {
    pub file: &'a File,
    pub offset: u64,
}

impl io::Read for ReadFrom<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
