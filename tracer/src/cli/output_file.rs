//! Creates output files without destroying anything, and without being led astray as root.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;
use nix::fcntl::{self, AT_FDCWD, OFlag};
use nix::sys::stat::{self, Mode, SFlag};
use nix::unistd::{self, Uid};

use super::invoker::Invoker;
use super::notice;

/// As many links as the kernel follows in one path.
const MAX_LINKS: u32 = 40;

/// Opens `path` for writing, or stdout if it is `-`. A file that is already there is kept as
/// `PATH.old`, as perf does, and the user is told. The new file is given to `owner`.
///
/// Only its owner can read it, since profiles show addresses and memory of other processes.
pub fn create(path: &Path, owner: Option<&Invoker>) -> Result<File> {
    if path == Path::new("-") {
        return Ok(std::io::stdout().as_fd().try_clone_to_owned()?.into());
    }
    let mut walk = Walk { owner, links: 0 };
    let start = fcntl::openat(
        AT_FDCWD,
        ".",
        OFlag::O_PATH | OFlag::O_CLOEXEC,
        Mode::empty(),
    )?;
    walk.create(start, path)
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Follows a path one part at a time, holding each folder open, so that no link is followed
/// unchecked and nothing can be swapped in between the check and the use.
struct Walk<'a> {
    owner: Option<&'a Invoker>,
    links: u32,
}

/// What a name in a folder stands for.
struct Entry {
    handle: OwnedFd,
    kind: SFlag,
    owner: Uid,
    size: i64,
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

    fn open_for_writing(&self) -> Result<File> {
        Ok(File::options()
            .write(true)
            .open(format!("/proc/self/fd/{}", self.handle.as_raw_fd()))?)
    }
}

impl Walk<'_> {
    fn create(&mut self, start: OwnedFd, path: &Path) -> Result<File> {
        let name = path.file_name().context("it is a folder")?;
        let folder = self.enter(start, path.parent().unwrap_or(Path::new("")))?;
        match Entry::open(&folder, name, OFlag::O_NOFOLLOW) {
            Err(Errno::ENOENT) => {}
            Err(error) => return Err(error.into()),
            Ok(entry) if entry.kind == SFlag::S_IFDIR => bail!("it is a folder"),
            Ok(entry) if entry.kind == SFlag::S_IFBLK => bail!("it is a block device"),
            Ok(entry) if entry.kind == SFlag::S_IFREG => {
                if entry.size == 0 {
                    unistd::unlinkat(&folder, name, unistd::UnlinkatFlags::NoRemoveDir)?;
                } else {
                    let mut old = name.to_owned();
                    old.push(".old");
                    fcntl::renameat(&folder, name, &folder, old.as_os_str())?;
                    notice(format_args!(
                        "kept the previous file as {}.old",
                        path.display()
                    ));
                }
            }
            Ok(entry) if entry.kind == SFlag::S_IFLNK => {
                let target = self.follow(&entry, name)?;
                // /dev/stdout and /dev/fd/N end in links that only the kernel can follow.
                let system = nix::sys::statfs::fstatfs(&folder)?.filesystem_type();
                if system == nix::sys::statfs::PROC_SUPER_MAGIC {
                    return Entry::open(&folder, name, OFlag::empty())?.open_for_writing();
                }
                return self.create(folder, Path::new(&target));
            }
            Ok(entry) => {
                ensure!(
                    self.trusts(entry.owner),
                    "it is a pipe or device of another user"
                );
                return entry.open_for_writing();
            }
        }
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let file = fcntl::openat(&folder, name, flags, Mode::S_IRUSR | Mode::S_IWUSR)?.into();
        // Some file systems have no owners, and the file is of use all the same.
        if let Some(Err(error)) = self.owner.map(|owner| owner.adopt(&file)) {
            notice(format_args!("{}: {error:#}", path.display()));
        }
        Ok(file)
    }

    fn enter(&mut self, mut folder: OwnedFd, path: &Path) -> Result<OwnedFd> {
        for name in path.components().map(Component::as_os_str) {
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

    fn follow(&mut self, link: &Entry, name: &OsStr) -> Result<std::ffi::OsString> {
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
