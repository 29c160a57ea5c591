//! Adds a capture up in windows of time, and has each one written to a store.
//!
//! ```text
//! Agent -+- windows --> keeper -+-> the store's folder
//!        '- binaries -> copier -'   or a spool -> sender -> the bucket
//! ```
//!
//! The three on the right are threads, so a slow disk or bucket never holds the capture up.

mod cgroups;
mod copier;
mod keeper;
mod retention;
mod sender;
mod spool;
mod tables;
mod window;
mod worker;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::Store;
use super::format::layout::EscapedHost;
use super::location::Location;
use crate::model::Item;
use crate::pmu::Plan;
use crate::process::Symbolizer;
use copier::Copier;
use keeper::Keeper;
use retention::Retention;
use sender::Sender;
use spool::Spool;
use tables::Origin;
use window::Window;
use worker::{Destination, Shared};

/// How an [`Agent`] labels and keeps its windows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AgentOptions {
    /// This machine's name in the store.
    pub host: String,
    /// What every window is labelled with, such as a version.
    pub labels: BTreeMap<String, String>,
    /// How long a window lasts, up to [`Self::MAX_WINDOW`].
    pub window: Duration,
    /// This host's windows are removed once they started this long ago.
    pub keep: Option<Duration>,
    /// Whether the sampled binaries are stored.
    pub stores_binaries: bool,
    /// Whether those that not every user of this machine can read are stored too, and not only their
    /// names.
    pub stores_private_binaries: bool,
    /// The folder in which files wait for a bucket. A store in a folder needs none.
    pub spool: Option<PathBuf>,
    /// The most bytes that may wait there.
    pub spool_size: u64,
    /// The user and the group whose permissions files are made with, if not this process's.
    pub owner: Option<(u32, u32)>,
}

impl AgentOptions {
    /// The longest window. Readers rely on it to pass over old files by their names alone.
    pub const MAX_WINDOW: Duration = Duration::from_secs(24 * 3600);

    /// Windows of five minutes that are kept for ever, with their binaries.
    pub fn new(host: String) -> Self {
        Self {
            host,
            labels: BTreeMap::new(),
            window: Duration::from_secs(300),
            keep: None,
            stores_binaries: true,
            stores_private_binaries: false,
            spool: None,
            spool_size: 1 << 30,
            owner: None,
        }
    }
}

/// What became of an agent's windows.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct AgentTotals {
    /// Those that reached the store, including any that an earlier agent left in the spool.
    pub stored: u64,
    /// Those that still wait in the spool.
    pub waiting: u64,
    /// Those that were given up, because the spool was full or the folder could not be written.
    pub dropped: u64,
}

/// The sink that writes a capture to a store. Give it every item, and [tick](Self::tick) it often.
pub struct Agent {
    origin: Origin,
    window: Window,
    length: Duration,
    opened: Instant,
    shared: Arc<Shared>,
    notices: Receiver<String>,
    keeper: Keeper,
    copier: Option<Copier>,
    sender: Option<Sender>,
}

impl Agent {
    /// Fails if the folder or the spool cannot be written. A bucket need not be up.
    pub fn start(store: &Store, options: AgentOptions, plan: &Plan) -> Result<Self> {
        ensure!(
            options.window <= AgentOptions::MAX_WINDOW,
            "a window can last a day at most"
        );
        let host = EscapedHost::new(&options.host)?;
        let (tell, notices) = mpsc::channel();
        let shared = Arc::new(Shared::new(tell, options.owner));
        let mut retention =
            (options.keep).map(|keep| Retention::new(store.clone(), host.clone(), keep));
        let (destination, sender) = match &store.0 {
            Location::Folder(folder) => (Destination::folder(folder, &shared)?, None),
            Location::Bucket(bucket) => {
                let folder = options.spool.as_deref();
                let folder = folder.context("a bucket needs a folder for its spool")?;
                let spool = Spool::open(folder, bucket, options.spool_size, &shared)?;
                let sender = Sender::start(bucket, &spool, retention.take(), &shared)?;
                (Destination::Spool(spool, sender.waker()), Some(sender))
            }
        };
        let copier = (options.stores_binaries).then(|| {
            Copier::start(
                destination.clone(),
                options.stores_private_binaries,
                &shared,
            )
        });
        Ok(Self {
            origin: Origin::new(&options, host, plan)?,
            window: Window::new(SystemTime::now()),
            length: options.window,
            opened: Instant::now(),
            copier: copier.transpose()?,
            keeper: Keeper::start(destination, retention, &shared)?,
            sender,
            shared,
            notices,
        })
    }

    /// Counts the item that `symbolizer` has just observed.
    pub fn add(&mut self, item: &Item, symbolizer: &Symbolizer) {
        self.window.add(item, symbolizer, |binary| {
            if let Some(copier) = &self.copier {
                copier.offer(binary);
            }
        });
    }

    /// Closes the window if its time is up. It is closed early if it grows large, which bounds
    /// memory and loses nothing.
    pub fn tick(&mut self, symbolizer: &Symbolizer) -> Result<()> {
        if self.opened.elapsed() >= self.length || self.window.is_full() {
            self.close_window(symbolizer)?;
        }
        Ok(())
    }

    fn close_window(&mut self, symbolizer: &Symbolizer) -> Result<()> {
        let now = SystemTime::now();
        self.opened = Instant::now();
        let window = std::mem::replace(&mut self.window, Window::new(now));
        let dropped = self.shared.unreported_drops.swap(0, Relaxed);
        let files = self.origin.encode(window, now, dropped, symbolizer)?;
        self.keeper.keep(files);
        Ok(())
    }

    /// What the user has not been told yet. Untrusted.
    pub fn take_notices(&self) -> Vec<String> {
        self.notices.try_iter().collect()
    }

    /// Writes the open window. It waits for a bucket only while that makes progress.
    pub fn finish(mut self, symbolizer: &Symbolizer) -> Result<(AgentTotals, Vec<String>)> {
        self.close_window(symbolizer)?;
        self.keeper.finish();
        self.copier.into_iter().for_each(Copier::finish);
        let totals = AgentTotals {
            waiting: self.sender.map_or(Ok(0), Sender::finish)?,
            stored: self.shared.stored.load(Relaxed),
            dropped: self.shared.dropped.load(Relaxed),
        };
        Ok((totals, self.notices.try_iter().collect()))
    }
}
