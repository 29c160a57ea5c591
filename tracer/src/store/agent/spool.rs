//! The bounded folder in which files wait for a bucket. It is laid out as a store.
//!
//! A file has the same name in the spool and in the bucket, and leaves the spool only after it was
//! sent. So a crash can make the agent send it twice, but the bucket takes only the first.
//! What belongs together is sent together: a window with its lease, and a binary with its holds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};

use super::holds::{self, Hold};
use super::lease::{Clocks, Entry, Lease};
use super::retention::remove_window;
use super::room::{self, Room};
use super::worker::Shared;
use crate::store::Store;
use crate::store::format::decode::{Kind, Rows};
use crate::store::format::layout::{self, BINARIES, HOLDS, LEASES, Table, WindowName};
use crate::store::location::Folder;

/// The file that carries the count of unreported drops across a restart.
const DROPS: &str = "dropped";

pub struct Spool {
    files: Folder,
    limit: u64,
    /// The window that is being sent, and so must not be dropped.
    sending: Mutex<Option<WindowName>>,
    /// It is locked while a binary and its holds come or go.
    binaries: Mutex<()>,
    _lock: File,
}

/// One try at emptying the spool.
pub struct Delivery<'a> {
    pub bucket: &'a Store,
    pub now: Clocks,
    /// It is called whenever the bucket has taken something.
    pub progress: &'a dyn Fn(),
}

impl Spool {
    /// Takes the first spool for the bucket in `parent` that no other agent is using, and moves into
    /// it what waits in the other unused ones.
    pub fn open(parent: &Path, bucket: &str, limit: u64, shared: &Shared) -> Result<Arc<Self>> {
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
        let paths = [
            other.files.paths_below(HOLDS)?,
            other.files.paths_below(BINARIES)?,
        ]
        .concat();
        for path in &paths {
            self.files.link_from(&other.files, path)?;
        }
        paths.iter().rev().try_for_each(|it| other.discard(it))?;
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
        let paths = self.files.paths_below(table.name())?;
        let names = paths.iter().filter_map(|path| path.rsplit('/').next());
        Ok(names.filter_map(WindowName::parse).collect())
    }

    pub fn room(&self) -> Room {
        let cure = "binaries may fill only half of the spool; --spool-size makes it larger";
        Room::new(&self.files, self.limit / 2, cure)
    }

    pub fn note_lease(&self, window: &WindowName, lease: &Lease) -> Result<()> {
        (self.files).put(&lease_path(window), |file| Ok(write!(file, "{lease}")?))
    }

    /// Notes the hold, and has `create` write the binary's files.
    pub fn add_binary(
        &self,
        id: &str,
        hold: &Hold,
        create: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let _whole = lock(&self.binaries);
        self.files.put(&hold.path(id), |_| Ok(()))?;
        create()
    }

    pub fn send_windows(&self, to: &Delivery, shared: &Shared) -> Result<()> {
        for window in self.windows()? {
            *lock(&self.sending) = Some(window.clone());
            let sent = self.send_window(&window, to);
            *lock(&self.sending) = None;
            shared.stored.fetch_add(sent?.into(), Relaxed);
        }
        Ok(())
    }

    /// Returns false if the window was dropped before its turn.
    fn send_window(&self, name: &WindowName, to: &Delivery) -> Result<bool> {
        let paths = Table::ALL.map(|table| name.path(table));
        let is_whole = paths.iter().all(|it| self.files.size(it).is_some());
        if is_whole {
            let lease = fs::read_to_string(self.files.root().join(lease_path(name)));
            if let Some(lease) = lease.ok().and_then(|it| Lease::parse(&it)) {
                let lease = lease.on_leaving_spool(&to.now);
                to.bucket
                    .put(&lease.path_of(&Entry::Window(name.clone())), &[])?;
            }
            (paths.iter()).try_for_each(|path| self.upload(path, to))?;
        }
        self.remove(name).map(|()| is_whole)
    }

    /// The smallest go first, since a server refuses a file mostly for its size.
    pub fn send_binaries(&self, to: &Delivery) -> Result<()> {
        let mut sizes = BTreeMap::<String, u64>::new();
        for path in [
            self.files.paths_below(HOLDS)?,
            self.files.paths_below(BINARIES)?,
        ]
        .concat()
        {
            let id = path.split(['/', '=']).nth_back(1).unwrap_or_default();
            *sizes.entry(id.into()).or_default() += self.files.size(&path).unwrap_or(0);
        }
        let mut ids = Vec::from_iter(sizes.keys());
        ids.sort_by_key(|id| sizes[*id]);
        (ids.iter()).try_for_each(|id| self.send_binary(id, to))
    }

    fn send_binary(&self, id: &str, to: &Delivery) -> Result<()> {
        let list = || {
            let holds = self.files.list(&layout::holds_on(id))?.files;
            let holds = Vec::from_iter(holds.iter().map(|it| Hold::parse(it)));
            anyhow::Ok((holds, self.files.list(&layout::binary_folder(id))?.files))
        };
        let whole = lock(&self.binaries);
        let (holds, names) = list()?;
        drop(whole);
        let upload = |name: &str| self.upload(&layout::binary_path(id, name), to);
        let borrowed = Vec::from_iter(names.iter().map(String::as_str));
        let renewed = Vec::from_iter(holds.iter().map(|it| it.on_leaving_spool(&to.now)));
        holds::add_binary(to.bucket, id, &renewed, &borrowed, upload)?;
        (to.progress)();
        // A hold that has come meanwhile needs the files when its turn comes.
        let _whole = lock(&self.binaries);
        if list()?.0.len() == holds.len() {
            (names.iter()).try_for_each(|name| self.discard(&layout::binary_path(id, name)))?;
        }
        (holds.iter()).try_for_each(|hold| self.discard(&hold.path(id)))
    }

    fn upload(&self, path: &str, to: &Delivery) -> Result<()> {
        let file = File::open(self.files.root().join(path))?;
        to.bucket.create(path, &file, to.progress).map(drop)
    }

    /// Removes a file, and its folder if it was the last.
    fn discard(&self, path: &str) -> Result<()> {
        self.files.remove(path)?;
        self.files
            .prune(path.rsplit_once('/').unwrap_or_default().0);
        Ok(())
    }

    pub fn remove(&self, window: &WindowName) -> Result<()> {
        remove_window(&self.files.clone().into(), window)?;
        self.files.remove(&lease_path(window))
    }

    /// Drops the oldest windows until the rest fit, and returns their number. The newest one stays.
    pub fn trim(&self, shared: &Shared) -> Result<usize> {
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
