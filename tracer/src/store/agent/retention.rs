//! Removes one host's old windows.

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::worker::{Shared, Trouble};
use crate::store::Store;
use crate::store::format::layout::{self, EscapedHost, Table, WindowName};
use crate::store::location::Location;

/// Listing a bucket costs money, so old windows are looked for only this often,
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// or this many times within the age that windows reach.
const CHECKS_PER_AGE: u32 = 24;

pub struct Retention {
    store: Store,
    host: EscapedHost,
    /// A window is removed once it started this long ago.
    age: Duration,
    /// The start of the newest window that this agent stored. That one stays, however long it is.
    pub newest: Option<DateTime<Utc>>,
    last_applied: Option<Instant>,
    failing: Trouble,
}

impl Retention {
    pub fn new(store: Store, host: EscapedHost, age: Duration) -> Self {
        Self {
            store,
            host,
            age,
            newest: None,
            last_applied: None,
            failing: Trouble::default(),
        }
    }

    pub fn apply_if_due(&mut self, shared: &Shared) {
        let pause = LONGEST_PAUSE.min(self.age / CHECKS_PER_AGE);
        if self.last_applied.is_some_and(|it| it.elapsed() < pause) {
            return;
        }
        self.last_applied = Some(Instant::now());
        match self.apply() {
            Ok(()) => _ = self.failing.ends(),
            Err(error) => {
                let message = || format!("cannot remove old windows: {error:#}");
                self.failing.occurs(shared, message);
            }
        }
    }

    fn apply(&self) -> Result<()> {
        let cutoff = DateTime::<Utc>::from(SystemTime::now() - self.age);
        let cutoff = self.newest.map_or(cutoff, |newest| newest.min(cutoff));
        for table in Table::ALL.into_iter().rev() {
            for name in self.store.list(table.name())?.folders {
                let date = layout::date_of(&name).filter(|it| *it <= cutoff.date_naive());
                let Some(date) = date else { continue };
                let folder = format!("{}/{name}", table.name());
                for file in self.store.files_starting(&folder, &self.host.prefix())? {
                    let window = WindowName::parse(&file);
                    if window.is_some_and(|it| it.host == self.host && it.start < cutoff) {
                        self.store.remove(&format!("{folder}/{file}"))?;
                    }
                }
                if let Location::Folder(root) = &self.store.0
                    && date < cutoff.date_naive()
                {
                    root.prune(&folder);
                }
            }
        }
        Ok(())
    }
}

pub fn remove_window(store: &Store, window: &WindowName) -> Result<()> {
    let mut tables = Table::ALL.into_iter().rev();
    tables.try_for_each(|table| store.remove(&window.path(table)))
}
