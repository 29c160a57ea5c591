//! Removes what the ended leases of one host cover, and nothing else.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::holds;
use super::lease::{Clocks, Entry, Lease, Terms, Uptimes};
use super::worker::{Shared, Trouble};
use crate::store::Store;
use crate::store::format::layout::{self, EscapedHost, Table, WindowName};
use crate::store::location::{Folder, ReadError};

/// Listing a bucket costs money, so ended leases are looked for once in each step of the terms, or
/// this often if that is longer.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// The file among a host's leases that has its [`Uptimes`].
const UPTIMES: &str = "uptimes.json";
/// The file that the agent which is removing has locked.
const LOCK: &str = "expiry";

pub(super) struct Retention {
    store: Store,
    host: EscapedHost,
    /// The folder in which the agents of this host have their locks.
    locks: Folder,
    pause: Duration,
    last_applied: Option<Instant>,
    failing: Trouble,
}

impl Retention {
    pub(super) fn new(store: Store, terms: &Terms, locks: Folder) -> Self {
        Self {
            store,
            host: terms.host.clone(),
            locks,
            pause: terms.step().min(LONGEST_PAUSE),
            last_applied: None,
            failing: Trouble::default(),
        }
    }

    pub(super) fn apply_if_due(&mut self, shared: &Shared) {
        if (self.last_applied).is_some_and(|it| it.elapsed() < self.pause) {
            return;
        }
        self.last_applied = Some(Instant::now());
        match Clocks::read().and_then(|now| self.apply(&now)) {
            Ok(()) => _ = self.failing.ends(),
            Err(error) => {
                let message = || format!("cannot remove old windows: {error:#}");
                self.failing.occurs(shared, message);
            }
        }
    }

    pub(super) fn apply(&self, now: &Clocks) -> Result<()> {
        let lock = self.locks.open_lock(LOCK)?;
        match lock.try_lock() {
            Err(std::fs::TryLockError::WouldBlock) => return Ok(()),
            locked => locked?,
        }
        let folder = layout::leases_of(&self.host);
        let names = self.store.list(&folder)?.folders;
        let parse = |name| Lease::parse(&format!("{}@{name}", self.host));
        let mut leases = Vec::from_iter(names.iter().filter_map(parse));
        leases.sort();
        let path = format!("{folder}/{UPTIMES}");
        let known: Uptimes = match self.store.get(&path) {
            Err(ReadError::Other(error)) => return Err(error),
            // Without the file, the leases of earlier boots only last longer.
            read => serde_json::from_slice(&read.unwrap_or_default()).unwrap_or_default(),
        };
        let uptimes = known.advanced(now, &leases);
        // One failure holds up nothing else. A full disk, above all, must not keep files from going.
        let mut outcome = self.store.put(&path, &serde_json::to_vec(&uptimes)?);
        for lease in leases.iter().filter(|it| uptimes.has_ended(it)) {
            outcome = outcome.and(self.end(lease));
        }
        outcome
    }

    /// An entry goes after what it covers, so the next try takes up where a failure left off.
    fn end(&self, lease: &Lease) -> Result<()> {
        let names = self.store.list(&lease.folder())?.files;
        for entry in names.iter().filter_map(|it| Entry::parse(it)) {
            match &entry {
                Entry::Window(window) => remove_window(&self.store, window)?,
                Entry::Binary(id) => holds::release(&self.store, id, lease)?,
            }
            self.store.remove(&lease.path_of(&entry))?;
        }
        self.store.prune(&lease.folder());
        Ok(())
    }
}

pub(super) fn remove_window(store: &Store, window: &WindowName) -> Result<()> {
    for table in Table::ALL.into_iter().rev() {
        store.remove(&window.path(table))?;
        store.prune(&window.folder(table));
    }
    Ok(())
}
