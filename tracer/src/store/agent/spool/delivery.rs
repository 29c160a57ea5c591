//! Moves what waits in the spool to the bucket.
//!
//! A file has the same name in both, and leaves the spool only after it was sent. So a crash can
//! make the agent send it twice, but the bucket takes only the first. What belongs together is sent
//! together: a window with its lease, and a binary with its holds.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;

use super::{Spool, lease_path, lock};
use crate::store::Store;
use crate::store::agent::holds::{self, Hold};
use crate::store::agent::lease::{Clocks, Entry, Lease};
use crate::store::agent::room;
use crate::store::agent::worker::Shared;
use crate::store::format::layout::{self, Table, WindowName};

/// One try at emptying the spool.
pub(crate) struct Delivery<'a> {
    pub bucket: &'a Store,
    pub now: Clocks,
    /// It is called whenever the bucket has taken something.
    pub progress: &'a dyn Fn(),
}

impl Spool {
    pub(crate) fn send_windows(&self, to: &Delivery, shared: &Shared) -> Result<()> {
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
    pub(crate) fn send_binaries(&self, to: &Delivery) -> Result<()> {
        let mut sizes = BTreeMap::<String, u64>::new();
        for path in room::binaries_and_holds(&self.files)? {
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
}
