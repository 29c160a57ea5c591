//! The place that holds a store's files. Paths within it have `/` between their parts.

mod bucket;
mod client;
mod folder;
#[cfg(test)]
pub(super) mod interruptions;
mod stretch;
mod transport;

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use crate::Error;
use anyhow::{Result, bail};
use bytes::Bytes;

use super::format::layout::Table;
pub(super) use bucket::Bucket;
pub(super) use folder::Folder;
pub(super) use stretch::Stretch;

/// The largest Parquet file that is read.
const MAX_FILE: u64 = 1 << 30;

/// A folder, or a prefix in an S3-compatible bucket. It displays as the user would name it.
#[derive(Clone, Debug)]
pub struct Store(pub(super) Location);

#[derive(Clone, Debug)]
pub(super) enum Location {
    Folder(Folder),
    Bucket(Arc<Bucket>),
}

/// The names of what is directly in one folder.
#[derive(Debug, Default)]
pub(super) struct Listing {
    pub folders: Vec<String>,
    pub files: Vec<String>,
}

/// What became of a file that may not replace another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Creation {
    Made,
    /// The file that has the name stays. It can be the caller's own, if an answer was lost.
    NameTaken,
}

/// Why a file was not read.
#[derive(Debug, thiserror::Error)]
pub(super) enum ReadError {
    #[error("it is gone")]
    Missing,
    #[error("it is past the limit of {} GiB: have the engine write more files", MAX_FILE >> 30)]
    TooLarge,
    #[error("there is not enough memory for it")]
    NoMemory,
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

impl Store {
    /// `name` is a folder's path or `s3://BUCKET/PREFIX`. A bucket's keys, region and endpoint come
    /// from the usual `AWS_` variables. Nothing is read or sent yet.
    pub fn open(name: &Path) -> std::result::Result<Self, Error> {
        Self::locate(name).map_err(Error::wrapping(Error::Store))
    }

    fn locate(name: &Path) -> Result<Self> {
        Ok(Self(match split_url(name) {
            None => Location::Folder(Folder::new(name)),
            Some((scheme, rest)) if is_s3(scheme) => Location::Bucket(Bucket::open(rest)?.into()),
            Some((scheme, _)) => bail!(
                "a store is a folder or s3://BUCKET/PREFIX, not {scheme}://; for a server other \
                 than Amazon's, set AWS_ENDPOINT_URL"
            ),
        }))
    }

    /// Whether `name` stands for a store rather than for a recording.
    pub fn is_at(name: &Path) -> bool {
        let has = |table: &Table| name.join(table.name()).is_dir();
        split_url(name).is_some() || Table::ALL.iter().any(has)
    }

    /// Its path, unless it is in a bucket.
    pub(crate) fn folder(&self) -> Option<&Path> {
        match &self.0 {
            Location::Folder(folder) => Some(folder.root()),
            Location::Bucket(_) => None,
        }
    }

    /// The place that holds this one, unless its binaries are another user's.
    pub(super) fn parent(&self) -> Option<Self> {
        Some(Self(match &self.0 {
            Location::Folder(folder) => Location::Folder(folder.parent()?),
            Location::Bucket(bucket) => Location::Bucket(bucket.parent()?.into()),
        }))
    }

    /// A folder that does not exist is empty.
    pub(super) fn list(&self, folder: &str) -> Result<Listing> {
        match &self.0 {
            Location::Folder(it) => it.list(folder),
            Location::Bucket(it) => it.list(folder),
        }
    }

    pub(super) fn has_files(&self, folder: &str) -> Result<bool> {
        match &self.0 {
            Location::Folder(it) => Ok(!it.list(folder)?.files.is_empty()),
            Location::Bucket(it) => it.has_files(folder),
        }
    }

    /// Fails if a bucket has no keys. Requests that ran side by side would each wait to find that out.
    pub(super) fn find_keys(&self) -> Result<()> {
        match &self.0 {
            Location::Folder(_) => Ok(()),
            Location::Bucket(it) => it.find_keys(),
        }
    }

    /// Some names of a stretch, and its rest if there is more. A folder gives all its names at once.
    pub(super) fn list_page(&self, stretch: &Stretch) -> Result<(Listing, Option<Stretch>)> {
        match &self.0 {
            Location::Folder(it) => Ok((it.list(&stretch.folder)?, None)),
            Location::Bucket(it) => it.list_page(stretch),
        }
    }

    pub(super) fn get(&self, path: &str) -> Result<Bytes, ReadError> {
        match &self.0 {
            Location::Folder(it) => it.get(path),
            Location::Bucket(it) => it.get(path),
        }
    }

    /// Writes a small file, in the place of any other.
    pub(super) fn put(&self, path: &str, bytes: &[u8]) -> Result<()> {
        match &self.0 {
            Location::Folder(it) => it.put(path, |file| Ok(file.write_all(bytes)?)),
            Location::Bucket(it) => it.put(path, bytes.into()),
        }
    }

    /// Copies a file in, unless the name is taken. `progress` is called while a bucket takes it.
    pub(super) fn create(&self, path: &str, file: &File, progress: &dyn Fn()) -> Result<Creation> {
        match &self.0 {
            Location::Folder(it) => it.create(path, |to| Ok(io::copy(&mut &*file, to).map(drop)?)),
            Location::Bucket(it) => it.create(path, file, progress),
        }
    }

    /// Moves a file within its folder. It is no error if the file is gone already.
    pub(super) fn rename(&self, from: &str, to: &str) -> Result<()> {
        match &self.0 {
            Location::Folder(it) => it.rename(from, to),
            Location::Bucket(it) => it.rename(from, to),
        }
    }

    /// Removes a folder if it is empty. A bucket has no empty folders.
    pub(super) fn prune(&self, folder: &str) {
        if let Location::Folder(it) = &self.0 {
            it.prune(folder);
        }
    }

    /// It is no error if the file is gone already.
    pub(super) fn remove(&self, path: &str) -> Result<()> {
        match &self.0 {
            Location::Folder(it) => it.remove(path),
            Location::Bucket(it) => it.remove(path),
        }
    }
}

impl From<Folder> for Store {
    fn from(folder: Folder) -> Self {
        Self(Location::Folder(folder))
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Location::Folder(folder) => folder.root().display().fmt(f),
            Location::Bucket(bucket) => bucket.fmt(f),
        }
    }
}

/// An empty buffer that can hold a file of this size.
fn room_for(size: u64) -> Result<Vec<u8>, ReadError> {
    if size > MAX_FILE {
        return Err(ReadError::TooLarge);
    }
    let mut bytes = Vec::new();
    (bytes.try_reserve_exact(size as usize)).map_err(|_| ReadError::NoMemory)?;
    Ok(bytes)
}

fn split_url(name: &Path) -> Option<(&str, &str)> {
    let (scheme, rest) = name.to_str()?.trim().split_once("://")?;
    let is_scheme = scheme.bytes().all(|it| it.is_ascii_alphanumeric());
    is_scheme.then_some((scheme, rest))
}

/// Spark and Hadoop say `s3a`.
fn is_s3(scheme: &str) -> bool {
    scheme.eq_ignore_ascii_case("s3") || scheme.eq_ignore_ascii_case("s3a")
}
