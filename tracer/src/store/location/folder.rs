//! A store, a spool or a cache in a folder.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytes::Bytes;
use tempfile::{NamedTempFile, PersistError};

#[cfg(test)]
use super::interruptions::interrupt;
use super::{Creation, Listing, ReadError, room_for};
use crate::binary::open_regular;
use crate::store::format::layout::BINARIES;

/// A store holds other users' programs and what those do, so it is not for everyone to read.
const FILE_MODE: u32 = 0o640;
/// How the name of a file starts while it is written. All such files are at the top of the folder.
const UNFINISHED: &str = ".unfinished-";
/// Another agent can prune a folder just after it was made. A write then tries again, this often.
const TRIES: usize = 8;

/// The simulation has failures and other agents come between any two operations.
#[cfg(not(test))]
fn interrupt() -> Result<()> {
    Ok(())
}

#[derive(Clone, Debug)]
pub(in crate::store) struct Folder(PathBuf);

impl Folder {
    pub(crate) fn new(root: &Path) -> Self {
        Self(root.into())
    }

    pub(crate) fn root(&self) -> &Path {
        &self.0
    }

    /// Anyone could have put binaries in a folder such as `/tmp`.
    pub(crate) fn parent(&self) -> Option<Self> {
        let (parent, owner) = (self.0.join(".."), |path: &Path| {
            Some(path.metadata().ok()?.uid())
        });
        let is_trusted =
            |uid| uid == 0 || Some(uid) == owner(&self.0) || Some(uid) == owner(&parent);
        is_trusted(owner(&parent.join(BINARIES))?).then(|| Self::new(&parent))
    }

    /// Hidden names are left out. They are files that are still being written, or an engine's own.
    pub(crate) fn list(&self, folder: &str) -> Result<Listing> {
        interrupt()?;
        let (path, mut listing) = (self.0.join(folder), Listing::default());
        let failure = || format!("cannot list {}", path.display());
        let entries = match fs::read_dir(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(listing),
            entries => entries.with_context(failure)?,
        };
        for entry in entries {
            let entry = entry.with_context(failure)?;
            let is_folder =
                |it: fs::FileType| it.is_dir() || it.is_symlink() && entry.path().is_dir();
            match entry.file_name().into_string() {
                Ok(name) if name.starts_with(['.', '_']) => {}
                Ok(name) if entry.file_type().is_ok_and(is_folder) => listing.folders.push(name),
                Ok(name) => listing.files.push(name),
                Err(_) => {}
            }
        }
        Ok(listing)
    }

    /// The paths of the files that are two levels below `top`.
    pub(crate) fn paths_below(&self, top: &str) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for folder in self.list(top)?.folders {
            let files = self.list(&format!("{top}/{folder}"))?.files;
            paths.extend(files.iter().map(|file| format!("{top}/{folder}/{file}")));
        }
        Ok(paths)
    }

    pub(crate) fn size(&self, path: &str) -> Option<u64> {
        Some(self.0.join(path).metadata().ok()?.len())
    }

    pub(crate) fn get(&self, path: &str) -> Result<Bytes, ReadError> {
        let failure = |error: io::Error| match error.kind() {
            ErrorKind::NotFound => ReadError::Missing,
            _ => ReadError::Other(error.into()),
        };
        let file = open_regular(&self.0.join(path)).map_err(failure)?;
        let size = file.metadata().map_err(failure)?.len();
        let mut bytes = room_for(size)?;
        file.take(size).read_to_end(&mut bytes).map_err(failure)?;
        Ok(bytes.into())
    }

    /// Makes a file that appears whole or not at all, even if the power fails.
    pub(crate) fn put(&self, path: &str, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        self.write(path, fill, |file, path| file.persist(path))
            .map(drop)
    }

    /// Is like [`Self::put`], but never replaces a file.
    pub(crate) fn create(
        &self,
        path: &str,
        fill: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<Creation> {
        self.write(path, fill, |file, path| file.persist_noclobber(path))
    }

    fn write(
        &self,
        path: &str,
        fill: impl FnOnce(&mut File) -> Result<()>,
        name: fn(NamedTempFile, &Path) -> Result<File, PersistError>,
    ) -> Result<Creation> {
        interrupt()?;
        let path = self.0.join(path);
        let write = || {
            fs::create_dir_all(&self.0)?;
            let mut builder = tempfile::Builder::new();
            let builder = builder.permissions(Permissions::from_mode(FILE_MODE));
            // The temporary file's random name would make each failure look like a new one.
            let made = builder.prefix(UNFINISHED).tempfile_in(&self.0);
            let mut file = made.map_err(|error| io::Error::from(error.kind()))?;
            // The lock tells `remove_unfinished` that the writer lives.
            let _ = file.as_file().try_lock();
            fill(file.as_file_mut())?;
            if file.as_file().metadata()?.len() != 0 {
                file.as_file().sync_data()?;
            }
            for _ in 0..TRIES {
                match fs::create_dir_all(path.parent().unwrap_or(&self.0)) {
                    Err(error) if error.kind() == ErrorKind::NotFound => continue,
                    made => made?,
                }
                file = match name(file, &path) {
                    Ok(_) => return anyhow::Ok(Creation::Made),
                    Err(failed) => match failed.error.kind() {
                        ErrorKind::AlreadyExists => return Ok(Creation::NameTaken),
                        ErrorKind::NotFound => failed.file,
                        _ => return Err(failed.error.into()),
                    },
                };
            }
            Err(io::Error::from(ErrorKind::NotFound).into())
        };
        write().with_context(|| format!("cannot write in {}", self.0.display()))
    }

    /// Removes what killed writers have left. A writer may not have locked an empty file yet.
    pub(crate) fn remove_unfinished(&self) {
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(UNFINISHED)
                && let Ok(file) = open_regular(&entry.path())
                && file.metadata().is_ok_and(|it| it.len() != 0)
                && file.try_lock_shared().is_ok()
            {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    /// Opens a file that only its owner can lock, and makes it if need be.
    pub(crate) fn open_lock(&self, name: &str) -> Result<File> {
        let (path, mut options) = (self.0.join(name), File::options());
        options.read(true).write(true).create(true).mode(0o600);
        options.custom_flags(libc::O_NOFOLLOW);
        let opened = fs::create_dir_all(&self.0).and_then(|()| options.open(&path));
        opened.with_context(|| format!("cannot open {}", path.display()))
    }

    /// Gives a file of `other` the same path here too, unless that is taken.
    pub(crate) fn link_from(&self, other: &Self, path: &str) -> io::Result<()> {
        let link = self.0.join(path);
        fs::create_dir_all(link.parent().unwrap_or(&self.0))?;
        match fs::hard_link(other.0.join(path), link) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            linked => linked,
        }
    }

    pub(crate) fn rename(&self, from: &str, to: &str) -> Result<()> {
        interrupt()?;
        let from = self.0.join(from);
        let renamed = unless_gone(fs::rename(&from, self.0.join(to)));
        renamed.with_context(|| format!("cannot rename {}", from.display()))
    }

    pub(crate) fn remove(&self, path: &str) -> Result<()> {
        interrupt()?;
        let path = self.0.join(path);
        let removed = unless_gone(fs::remove_file(&path));
        removed.with_context(|| format!("cannot remove {}", path.display()))
    }

    /// Removes a folder if it is empty.
    pub(crate) fn prune(&self, folder: &str) {
        let _ = fs::remove_dir(self.0.join(folder));
    }
}

fn unless_gone(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
