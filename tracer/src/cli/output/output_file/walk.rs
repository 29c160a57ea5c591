//! Finds where an output path leads, without following a link that another user has planted.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;
use nix::fcntl::{self, AT_FDCWD, OFlag};
use nix::sys::stat::{self, Mode, SFlag};
use nix::unistd::{self, Uid};

use crate::cli::invoker::Invoker;

/// As many links as the kernel follows in one path.
const MAX_LINKS: u32 = 40;

pub(super) enum Destination {
    /// A pipe, a device or an inherited descriptor, open for writing.
    Stream(File),
    /// A folder, a name in it, and the regular file that has the name now.
    Name(OwnedFd, OsString, Option<Entry>),
}

/// Links and pipes are trusted if they are root's, this process's or `owner`'s.
pub(super) fn destination(path: &Path, owner: Option<&Invoker>) -> Result<Destination> {
    Walk {
        owner,
        links: 0,
        missing: Missing::Fail,
    }
    .find(start_of(path)?, path)
}

/// What to do about a folder that does not exist.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Missing {
    Fail,
    /// Make it, for its owner alone.
    Create,
}

/// Opens a folder, with the same trust in links as [`destination`].
pub(crate) fn open_folder(
    path: &Path,
    missing: Missing,
    owner: Option<&Invoker>,
) -> Result<OwnedFd> {
    let folder = Walk {
        owner,
        links: 0,
        missing,
    }
    .enter(start_of(path)?, path)?;
    Ok(Entry::open(&folder, ".".as_ref(), OFlag::O_DIRECTORY)?.handle)
}

fn start_of(path: &Path) -> nix::Result<OwnedFd> {
    let start = if path.is_absolute() { "/" } else { "." };
    fcntl::openat(
        AT_FDCWD,
        start,
        OFlag::O_PATH | OFlag::O_CLOEXEC,
        Mode::empty(),
    )
}

/// Follows a path one part at a time, holding each folder open, so that no link is followed
/// unchecked and nothing can be swapped in between the check and the use.
struct Walk<'a> {
    owner: Option<&'a Invoker>,
    links: u32,
    missing: Missing,
}

/// What a name in a folder stands for.
pub(super) struct Entry {
    handle: OwnedFd,
    kind: SFlag,
    owner: Uid,
    pub size: i64,
}

impl Entry {
    fn open(folder: &OwnedFd, name: &OsStr, flags: OFlag) -> nix::Result<Self> {
        let flags = flags | OFlag::O_PATH | OFlag::O_CLOEXEC;
        let handle = fcntl::openat(folder, name, flags, Mode::empty())?;
        let status = stat::fstat(&handle)?;
        let kind = SFlag::from_bits_truncate(status.st_mode) & SFlag::S_IFMT;
        Ok(Self {
            handle,
            kind,
            owner: Uid::from_raw(status.st_uid),
            size: status.st_size,
        })
    }

    pub(super) fn open_for_reading(&self) -> io::Result<File> {
        File::open(self.path())
    }

    fn into_stream(self) -> Result<Destination> {
        let file = File::options().write(true).open(self.path())?;
        Ok(Destination::Stream(file))
    }

    fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.handle.as_raw_fd())
    }
}

impl Walk<'_> {
    fn find(&mut self, start: OwnedFd, path: &Path) -> Result<Destination> {
        let ends_in_slash = path.as_os_str().as_bytes().ends_with(b"/");
        let name = path.file_name().filter(|_| !ends_in_slash);
        let name = name.context("it names a folder")?;
        let folder = self.enter(start, path.parent().unwrap_or(Path::new("")))?;
        let entry = match Entry::open(&folder, name, OFlag::O_NOFOLLOW) {
            Err(Errno::ENOENT) => return Ok(Destination::Name(folder, name.into(), None)),
            entry => entry?,
        };
        match entry.kind {
            SFlag::S_IFDIR => bail!("it names a folder"),
            SFlag::S_IFBLK => bail!("it is a block device"),
            SFlag::S_IFREG => Ok(Destination::Name(folder, name.into(), Some(entry))),
            SFlag::S_IFLNK => {
                let target = self.follow(&entry, name)?;
                // /dev/stdout and /dev/fd/N end in links that only the kernel can follow.
                let system = nix::sys::statfs::fstatfs(&folder)?.filesystem_type();
                if system == nix::sys::statfs::PROC_SUPER_MAGIC {
                    return Entry::open(&folder, name, OFlag::empty())?.into_stream();
                }
                self.find(folder, Path::new(&target))
            }
            _ => {
                ensure!(
                    self.trusts(entry.owner),
                    "it is a pipe or device of another user"
                );
                entry.into_stream()
            }
        }
    }

    fn enter(&mut self, mut folder: OwnedFd, path: &Path) -> Result<OwnedFd> {
        for name in path.components().map(Component::as_os_str) {
            if self.missing == Missing::Create {
                match stat::mkdirat(&folder, name, Mode::S_IRWXU) {
                    Ok(()) | Err(Errno::EEXIST) => {}
                    Err(errno) => return Err(errno.into()),
                }
            }
            let entry = Entry::open(&folder, name, OFlag::O_NOFOLLOW)?;
            folder = if entry.kind == SFlag::S_IFLNK {
                let target = self.follow(&entry, name)?;
                self.enter(folder, Path::new(&target))?
            } else {
                entry.handle
            };
        }
        Ok(folder)
    }

    fn follow(&mut self, link: &Entry, name: &OsStr) -> Result<OsString> {
        ensure!(
            self.trusts(link.owner),
            "{} is a symbolic link that another user ({}) made",
            name.display(),
            link.owner
        );
        self.links += 1;
        ensure!(self.links <= MAX_LINKS, Errno::ELOOP);
        Ok(fcntl::readlinkat(&link.handle, "")?)
    }

    fn trusts(&self, user: Uid) -> bool {
        user.is_root() || user == unistd::geteuid() || self.owner.is_some_and(|it| it.uid == user)
    }
}
