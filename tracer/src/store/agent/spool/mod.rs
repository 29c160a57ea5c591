//! The bounded folder in which files wait for a bucket. It is laid out as a store.

mod delivery;

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};

use super::holds::Hold;
use super::lease::Lease;
use super::retention::remove_window;
use super::room::{self, Room};
use super::worker::Shared;
use crate::store::format::decode::{Kind, Rows};
use crate::store::format::layout::{LEASES, Table, WindowName};
use crate::store::location::Folder;
pub(super) use delivery::Delivery;

/// The file that carries the count of unreported drops across a restart.
const DROPS: &str = "dropped";

pub(super) struct Spool {
    files: Folder,
    limit: u64,
    /// The window that is being sent, and so must not be dropped.
    sending: Mutex<Option<WindowName>>,
    /// It is locked while a binary and its holds come or go.
    binaries: Mutex<()>,
    _lock: File,
}

impl Spool {
    /// Takes the first spool for the bucket in `parent` that no other agent is using, and moves into
    /// it what waits in the other unused ones.
    pub(super) fn open(
        parent: &Path,
        bucket: &str,
        limit: u64,
        shared: &Shared,
    ) -> Result<Arc<Self>> {
        let mut paths = (1..).map(|number| parent.join(format!("{bucket}-{number}")));
        let failure = || format!("cannot use {} as the spool; see --spool", parent.display());
        let first = paths.find_map(|path| Self::claim(&path, limit).transpose());
        let spool = first.context("no spool is free")?.with_context(failure)?;
        for path in paths.take_while(|it| it.exists()) {
            if let Some(unused) = Self::claim(&path, limit).with_context(failure)? {
                spool.adopt(&unused).with_context(failure)?;
            }
        }
        let whole = spool.windows()?;
        let leases = spool.files.list(LEASES)?.files;
        let mut named = BTreeSet::from_iter(leases.iter().flat_map(|it| WindowName::from_stem(it)));
        for table in Table::ALL {
            named.extend(spool.names_in(table)?);
        }
        (named.difference(&whole)).try_for_each(|cut_off| spool.remove(cut_off))?;
        shared.unreported_drops.store(spool.noted_drops(), Relaxed);
        Ok(Arc::new(spool))
    }

    /// `None` if another agent has it.
    fn claim(path: &Path, limit: u64) -> io::Result<Option<Self>> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let (lock, files) = (File::open(path)?, Folder::new(path));
        match lock.try_lock() {
            Ok(()) => files.remove_unfinished(),
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        Ok(Some(Self {
            files,
            limit,
            sending: Mutex::default(),
            binaries: Mutex::default(),
            _lock: lock,
        }))
    }

    /// A window is whole here before it goes there, so a crash loses none.
    fn adopt(&self, other: &Self) -> Result<()> {
        for window in other.windows()? {
            if other.files.size(&lease_path(&window)).is_some() {
                self.files.link_from(&other.files, &lease_path(&window))?;
            }
            for table in Table::ALL {
                self.files.link_from(&other.files, &window.path(table))?;
            }
            other.remove(&window)?;
        }
        let paths = room::binaries_and_holds(&other.files)?;
        for path in &paths {
            self.files.link_from(&other.files, path)?;
        }
        paths.iter().rev().try_for_each(|it| other.discard(it))?;
        self.note_drops(self.noted_drops().saturating_add(other.noted_drops()))?;
        other.files.remove(DROPS)
    }

    pub(super) fn files(&self) -> &Folder {
        &self.files
    }

    /// The windows that wait, the oldest first.
    pub(super) fn windows(&self) -> Result<BTreeSet<WindowName>> {
        self.names_in(Table::Windows)
    }

    fn names_in(&self, table: Table) -> Result<BTreeSet<WindowName>> {
        let paths = self.files.paths_below(table.name())?;
        let names = paths.iter().filter_map(|path| path.rsplit('/').next());
        Ok(names.filter_map(WindowName::parse).collect())
    }

    pub(super) fn room(&self) -> Room {
        let cure = "binaries may fill only half of the spool; --spool-size makes it larger";
        Room::new(&self.files, self.limit / 2, cure)
    }

    pub(super) fn note_lease(&self, window: &WindowName, lease: &Lease) -> Result<()> {
        (self.files).put(&lease_path(window), |file| Ok(write!(file, "{lease}")?))
    }

    /// Notes the hold, and has `create` write the binary's files.
    pub(super) fn add_binary(
        &self,
        id: &str,
        hold: &Hold,
        create: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let _whole = lock(&self.binaries);
        self.files.put(&hold.path(id), |_| Ok(()))?;
        create()
    }

    /// Removes a file, and its folder if it was the last.
    fn discard(&self, path: &str) -> Result<()> {
        self.files.remove(path)?;
        self.files
            .prune(path.rsplit_once('/').unwrap_or_default().0);
        Ok(())
    }

    pub(super) fn remove(&self, window: &WindowName) -> Result<()> {
        remove_window(&self.files.clone().into(), window)?;
        self.files.remove(&lease_path(window))
    }

    /// Drops the oldest windows until the rest fit, and returns their number. The newest one stays.
    pub(super) fn trim(&self, shared: &Shared) -> Result<usize> {
        let sending = lock(&self.sending);
        let size_of = |window: &WindowName| -> u64 {
            let sizes = Table::ALL.map(|it| self.files.size(&window.path(it)));
            sizes.into_iter().flatten().sum()
        };
        let mut windows = self.windows()?;
        let mut size =
            room::size_of_binaries(&self.files)? + windows.iter().map(size_of).sum::<u64>();
        let mut dropped = 0;
        windows.pop_last();
        for window in windows.iter().filter(|it| sending.as_ref() != Some(it)) {
            if size <= self.limit {
                break;
            }
            size = size.saturating_sub(size_of(window));
            let earlier = self.drops_told_by(window).unwrap_or(0);
            self.remove(window)?;
            shared.count_drop(earlier);
            dropped += 1;
        }
        self.note_drops(shared.unreported_drops.load(Relaxed))?;
        Ok(dropped)
    }

    fn drops_told_by(&self, window: &WindowName) -> Result<u64> {
        let rows = Rows::open(self.files.get(&window.path(Table::Windows))?)?;
        let mut drops = 0;
        rows.for_each(&[("dropped_windows", Kind::Integer)], |cells, _| {
            drops = cells[0].unwrap_or(0).try_into()?;
            Ok(())
        })?;
        Ok(drops)
    }

    fn note_drops(&self, drops: u64) -> Result<()> {
        match drops == self.noted_drops() {
            true => Ok(()),
            false => self.files.put(DROPS, |file| Ok(write!(file, "{drops}")?)),
        }
    }

    fn noted_drops(&self) -> u64 {
        let text = fs::read_to_string(self.files.root().join(DROPS));
        text.ok().and_then(|it| it.parse().ok()).unwrap_or(0)
    }
}

/// The file that names a waiting window's lease, if it has one.
fn lease_path(window: &WindowName) -> String {
    format!("{LEASES}/{window}")
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
