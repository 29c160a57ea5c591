//! Creates output files without destroying anything.

mod walk;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use nix::fcntl::{self, AtFlags, OFlag};
use nix::sys::stat::{self, Mode};
use nix::unistd::{self, UnlinkatFlags};

use crate::cli::invoker::Invoker;
use crate::cli::notice;
use crate::perfdata;
use walk::{Destination, Entry};
pub(crate) use walk::{Missing, open_folder};

/// What is to be written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    Recording,
    /// A program, in the place of one that the caller knows may be replaced.
    Program,
    Other,
}

/// Writes a whole file that is no recording. If that fails, the path is left as it was.
pub(crate) fn write(
    path: &Path,
    owner: Option<&Invoker>,
    write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> Result<()> {
    let (file, change) = open(path, Content::Other, owner)?;
    let mut out = BufWriter::new(file);
    (write(&mut out).and_then(|()| out.flush())).with_context(|| cannot_write(path))?;
    change.keep();
    Ok(())
}

/// Opens `path` for writing, or stdout if it is `-`. The new file is given to `owner`.
///
/// Only its owner can read it, since profiles show addresses and memory of other processes.
pub(crate) fn open(
    path: &Path,
    content: Content,
    owner: Option<&Invoker>,
) -> Result<(File, Change)> {
    if path == Path::new("-") {
        let stdout = io::stdout().as_fd().try_clone_to_owned()?;
        return Ok((stdout.into(), Change(None)));
    }
    let make = || match walk::destination(path, owner)? {
        Destination::Stream(file) => Ok((file, Change(None))),
        Destination::Name(folder, name, previous) => {
            let mut slot = Slot {
                folder,
                name,
                path: path.to_owned(),
                aside: None,
            };
            previous.map_or(Ok(()), |previous| slot.clear(&previous, content))?;
            let file = slot.fill(owner).inspect_err(|_| slot.restore())?;
            anyhow::Ok((file, Change(Some(slot))))
        }
    };
    make().with_context(|| cannot_write(path))
}

fn cannot_write(path: &Path) -> String {
    match path == Path::new("-") {
        true => crate::cli::CANNOT_PRINT.into(),
        false => format!("cannot write {}", path.display()),
    }
}

/// The making of a file. It is undone unless it is kept, so that an attempt which comes to nothing
/// costs neither the previous file nor the one before that.
#[must_use]
pub(crate) struct Change(Option<Slot>);

impl Change {
    /// The previous file, if there was one, becomes `PATH.old`, as in perf. The user is told.
    pub(crate) fn keep(mut self) {
        self.0.take().inspect(Slot::retire_previous);
    }
}

impl Drop for Change {
    fn drop(&mut self) {
        if let Some(slot) = &self.0 {
            let _ = slot.remove();
            slot.restore();
        }
    }
}

/// A name in a folder.
struct Slot {
    folder: OwnedFd,
    name: OsString,
    /// What the user called it.
    path: PathBuf,
    /// The suffix under which the previous file waits.
    aside: Option<String>,
}

impl Slot {
    fn clear(&mut self, previous: &Entry, content: Content) -> Result<()> {
        if previous.size == 0 {
            return Ok(self.remove()?);
        }
        let mut start = [0; perfdata::MAGIC.len()];
        // A file that cannot be read is kept like any other.
        let _ = previous
            .open_for_reading()
            .and_then(|mut file| file.read(&mut start));
        ensure!(
            !start.starts_with(&object::elf::ELFMAG) || content == Content::Program,
            "it is a program or library: give the output another name"
        );
        ensure!(
            start != perfdata::MAGIC || content == Content::Recording,
            "it is a recording: give the output another name"
        );
        let aside = format!(".old.{}", SystemTime::UNIX_EPOCH.elapsed()?.as_micros());
        self.rename("", &aside)?;
        self.aside = Some(aside);
        Ok(())
    }

    fn fill(&self, owner: Option<&Invoker>) -> Result<File> {
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let mode = Mode::S_IRUSR | Mode::S_IWUSR;
        let file = fcntl::openat(&self.folder, &*self.name, flags, mode)?.into();
        // Some file systems have no owners, and the file is of use all the same.
        if let Some(Err(error)) = owner.map(|owner| owner.adopt(&file)) {
            notice(format_args!("{}: {error:#}", self.path.display()));
        }
        Ok(file)
    }

    fn restore(&self) {
        if let Some(aside) = &self.aside
            && self.rename(aside, "").is_err()
        {
            self.tell_of_previous(aside);
        }
    }

    fn retire_previous(&self) {
        let Some(aside) = &self.aside else { return };
        let old = self.name_with(".old");
        let was_taken = stat::fstatat(&self.folder, &*old, AtFlags::AT_SYMLINK_NOFOLLOW).is_ok();
        self.tell_of_previous(match self.rename(aside, ".old") {
            Ok(()) if was_taken => ".old, in place of an older one",
            Ok(()) => ".old",
            Err(_) => aside,
        });
    }

    fn tell_of_previous(&self, ending: &str) {
        let path = self.path.display();
        notice(format_args!("kept the previous file as {path}{ending}"));
    }

    fn remove(&self) -> nix::Result<()> {
        unistd::unlinkat(&self.folder, &*self.name, UnlinkatFlags::NoRemoveDir)
    }

    fn rename(&self, from_suffix: &str, to_suffix: &str) -> nix::Result<()> {
        let [from, to] = [from_suffix, to_suffix].map(|suffix| self.name_with(suffix));
        fcntl::renameat(&self.folder, &*from, &self.folder, &*to)
    }

    fn name_with(&self, suffix: &str) -> OsString {
        OsString::from_iter([&*self.name, suffix.as_ref()])
    }
}
