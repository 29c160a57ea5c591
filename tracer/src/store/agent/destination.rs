//! Where the agent writes its files: the store's folder, or the spool of a bucket.

use std::fs::{self, File};
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::holds::{self, Hold};
use super::lease::{Entry, Lease};
use super::retention::remove_window;
use super::room::{self, Room};
use super::spool::Spool;
use super::tables::WindowFiles;
use crate::store::Store;
use crate::store::format::layout::{self, Table};
use crate::store::location::Folder;

#[derive(Clone)]
pub(super) enum Destination {
    Folder(Folder),
    Spool(Arc<Spool>),
}

/// One of a binary's files, before it is written.
pub(super) struct BinaryFile<'a> {
    pub name: &'a str,
    pub size: u64,
    pub fill: Box<Fill<'a>>,
}

type Fill<'a> = dyn Fn(&mut File) -> Result<()> + 'a;

impl Destination {
    /// Makes the folder a store, and finds out now whether it can be written.
    pub(super) fn folder(folder: &Folder) -> Result<Self> {
        folder.remove_unfinished();
        let windows = folder.root().join(Table::Windows.name());
        let made = fs::create_dir_all(&windows)
            .and_then(|()| tempfile::tempfile_in(&windows))
            .and_then(|_| tempfile::tempfile_in(folder.root()));
        made.map_err(|error| io::Error::from(error.kind()))
            .with_context(|| format!("cannot write in {}", folder.root().display()))?;
        Ok(Self::Folder(folder.clone()))
    }

    fn files(&self) -> &Folder {
        match self {
            Self::Folder(folder) => folder,
            Self::Spool(spool) => spool.files(),
        }
    }

    /// `limit` is the most that binaries may take of a store's folder.
    pub(super) fn room(&self, limit: u64) -> Room {
        match self {
            Self::Folder(folder) => {
                let cure = "binaries have filled their part of the store; those stored under \
                            --keep go in time, and --binaries-size makes it larger";
                Room::new(folder, limit, cure)
            }
            Self::Spool(spool) => spool.room(),
        }
    }

    /// The lease is noted first, so that it covers whatever a crash leaves of the window.
    pub(super) fn write_window(&self, window: &WindowFiles, lease: Option<&Lease>) -> Result<()> {
        let (folder, name) = (self.files(), &window.name);
        let store = Store::from(folder.clone());
        room::check_for_window(folder)?;
        match (self, lease) {
            (_, None) => {}
            (Self::Spool(spool), Some(lease)) => spool.note_lease(name, lease)?,
            (_, Some(lease)) => store.put(&lease.path_of(&Entry::Window(name.clone())), &[])?,
        }
        let mut files = Table::ALL.into_iter().zip(&window.files);
        let written = files.try_for_each(|(table, bytes)| {
            folder.put(&name.path(table), |file| Ok(file.write_all(bytes)?))
        });
        written.inspect_err(|_| match self {
            Self::Folder(_) => drop(remove_window(&store, name)),
            Self::Spool(spool) => drop(spool.remove(name)),
        })
    }

    pub(super) fn write_binary(
        &self,
        id: &str,
        hold: Hold,
        files: &[BinaryFile],
        room: &mut Room,
    ) -> Result<()> {
        let folder = self.files();
        let is_missing = |name: &str| folder.size(&layout::binary_path(id, name)).is_none();
        let create = |name: &str, room: &mut Room| {
            let file = files.iter().find(|it| it.name == name);
            let file = file.context("a binary lacks a file")?;
            room.check(file.size)?;
            let fill = |copy: &mut File| {
                (file.fill)(copy)?;
                // The size of the kernel's symbols is known only now.
                room.take(room::size_on_disk(&copy.metadata()?))
            };
            folder
                .create(&layout::binary_path(id, name), fill)
                .map(drop)
        };
        let names = Vec::from_iter(files.iter().map(|it| it.name));
        // A full store gets no more holds either, unless they keep something that it has.
        if matches!(self, Self::Spool(_)) || names.iter().all(|name| is_missing(name)) {
            room.take(0)?;
        }
        match self {
            Self::Folder(_) => {
                let store = Store::from(folder.clone());
                holds::add_binary(&store, id, &[hold], &names, |name| create(name, room))
            }
            Self::Spool(spool) => spool.add_binary(id, &hold, || {
                let mut missing = names.iter().filter(|name| is_missing(name));
                missing.try_for_each(|name| create(name, room))
            }),
        }
    }
}
