//! The bounded folder in which files wait for a bucket. It is laid out as a store.
//!
//! A file has the same name in the spool and in the bucket, and leaves the spool only after it was
//! sent. So a crash can make the agent send it twice, but the second copy replaces the first.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};

use super::retention::remove_window;
use super::worker::Shared;
use crate::store::format::decode::{Kind, Rows};
use crate::store::format::layout::{BINARIES, Table, WindowName};
use crate::store::location::{Bucket, Folder};

/// The file that carries the count of unreported drops across a restart.
const DROPS: &str = "dropped";

pub struct Spool {
    files: Folder,
    limit: u64,
    /// The window that is being sent, and so must not be dropped.
    sending: Mutex<Option<WindowName>>,
    _lock: File,
}

impl Spool {
    /// Takes the first spool for `bucket` in `parent` that no other agent is using, and moves into
    /// it what waits in the other unused ones.
    pub fn open(parent: &Path, bucket: &Bucket, limit: u64, shared: &Shared) -> Result<Arc<Self>> {
        let mut paths =
            (1..).map(|number| parent.join(format!("{}-{number}", bucket.local_name())));
        let failure = || format!("cannot use {} as the spool; see --spool", parent.display());
        let first = paths.find_map(|path| Self::claim(&path, limit).transpose());
        let spool = first.context("no spool is free")?.with_context(failure)?;
        for path in paths.take_while(|it| it.exists()) {
            if let Some(unused) = Self::claim(&path, limit).with_context(failure)? {
                spool.adopt(&unused).with_context(failure)?;
            }
        }
        let whole = spool.windows()?;
        for table in Table::ALL {
            for cut_off in spool.names_in(table)?.difference(&whole) {
                spool.files.remove(&cut_off.path(table))?;
            }
            for day in spool.files.list(table.name())?.folders {
                spool.files.prune(&format!("{}/{day}", table.name()));
            }
        }
        shared.unreported_drops.store(spool.noted_drops(), Relaxed);
        Ok(Arc::new(spool))
    }

    /// `None` if another agent has it.
    fn claim(path: &Path, limit: u64) -> io::Result<Option<Self>> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let (lock, files) = (File::open(path)?, Folder::new(path));
        match lock.try_lock() {
            Ok(()) => files.remove_unfinished(Duration::ZERO),
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        Ok(Some(Self {
            files,
            limit,
            sending: Mutex::default(),
            _lock: lock,
        }))
    }

    /// A window is whole here before it goes there, so a crash loses none.
    fn adopt(&self, other: &Self) -> Result<()> {
        for window in other.windows()? {
            for table in Table::ALL {
                self.files.link_from(&other.files, &window.path(table))?;
            }
            other.remove(&window)?;
        }
        for path in other.binaries()? {
            self.files.link_from(&other.files, &path)?;
            other.files.remove(&path)?;
        }
        self.note_drops(self.noted_drops().saturating_add(other.noted_drops()))?;
        other.files.remove(DROPS)
    }

    pub fn files(&self) -> &Folder {
        &self.files
    }

    /// The windows that wait, the oldest first.
    pub fn windows(&self) -> Result<BTreeSet<WindowName>> {
        self.names_in(Table::Windows)
    }

    fn names_in(&self, table: Table) -> Result<BTreeSet<WindowName>> {
        let paths = self.paths_below(table.name())?;
        let names = paths.iter().filter_map(|path| path.rsplit('/').next());
        Ok(names.filter_map(WindowName::parse).collect())
    }

    /// The paths of the binaries' files that wait.
    pub fn binaries(&self) -> Result<Vec<String>> {
        self.paths_below(BINARIES)
    }

    fn paths_below(&self, top: &str) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for folder in self.files.list(top)?.folders {
            let files = self.files.list(&format!("{top}/{folder}"))?.files;
            paths.extend(files.iter().map(|file| format!("{top}/{folder}/{file}")));
        }
        Ok(paths)
    }

    fn size_of(&self, paths: impl IntoIterator<Item = String>) -> u64 {
        let paths = paths.into_iter();
        paths.filter_map(|path| self.files.size(&path)).sum()
    }

    pub fn has_room_for_binary(&self, size: u64) -> Result<bool> {
        Ok(self.size_of(self.binaries()?) + size <= self.limit / 2)
    }

    fn sending(&self) -> MutexGuard<'_, Option<WindowName>> {
        self.sending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has `send` send a window, and then removes it. Returns false if it was dropped before that.
    pub fn hand_over(
        &self,
        window: &WindowName,
        send: impl FnOnce() -> Result<()>,
    ) -> Result<bool> {
        *self.sending() = Some(window.clone());
        let is_whole = Table::ALL
            .iter()
            .all(|&it| self.files.size(&window.path(it)).is_some());
        let sent = if is_whole { send() } else { Ok(()) };
        let sent = sent.and_then(|()| self.remove(window)).map(|()| is_whole);
        *self.sending() = None;
        sent
    }

    fn remove(&self, window: &WindowName) -> Result<()> {
        remove_window(&self.files.clone().into(), window)
    }

    /// Drops the oldest windows until the rest fit, and returns their number. The newest one stays.
    pub fn trim(&self, shared: &Shared) -> Result<usize> {
        let sending = self.sending();
        let size_of = |window: &WindowName| self.size_of(Table::ALL.map(|it| window.path(it)));
        let mut windows = self.windows()?;
        let mut size = self.size_of(self.binaries()?) + windows.iter().map(size_of).sum::<u64>();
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
