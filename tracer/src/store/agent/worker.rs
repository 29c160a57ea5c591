//! What the agent's threads have in common.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};
use nix::unistd::{self, Gid, Uid};

pub(super) struct Shared {
    notices: mpsc::Sender<String>,
    owner: Option<(u32, u32)>,
    pub stored: AtomicU64,
    pub dropped: AtomicU64,
    /// The dropped windows that no later window tells of yet.
    pub unreported_drops: AtomicU64,
}

impl Shared {
    pub(super) fn new(notices: mpsc::Sender<String>, owner: Option<(u32, u32)>) -> Self {
        Self {
            notices,
            owner,
            stored: AtomicU64::new(0),
            dropped: AtomicU64::new(0),
            unreported_drops: AtomicU64::new(0),
        }
    }

    pub(super) fn tell(&self, message: String) {
        let _ = self.notices.send(message);
    }

    /// Counts a window that is given up. It was to tell of `earlier` such windows.
    pub(super) fn count_drop(&self, earlier: u64) {
        self.dropped.fetch_add(1, Relaxed);
        self.unreported_drops
            .fetch_add(earlier.saturating_add(1), Relaxed);
    }

    /// Starts a thread that has the file permissions of the store's owner.
    pub(super) fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<JoinHandle<T>> {
        let shared = self.clone();
        let run = move || {
            if let Some((uid, gid)) = shared.owner {
                // These two change only the calling thread.
                unistd::setfsgid(Gid::from_raw(gid));
                unistd::setfsuid(Uid::from_raw(uid));
            }
            work(&shared)
        };
        let thread = thread::Builder::new().name(name.into()).spawn(run);
        thread.context("cannot start a thread")
    }

    /// Does some work at once, with the file permissions of the store's owner.
    pub(super) fn as_owner<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let outcome = self.spawn("set-up", |_| work())?.join();
        outcome.map_err(|_| anyhow!("a thread panicked"))?
    }
}

/// A trouble that can last for days, and is told once each time that it starts.
#[derive(Default)]
pub(super) struct Trouble {
    is_told: bool,
}

impl Trouble {
    pub(super) fn occurs(&mut self, shared: &Shared, message: impl FnOnce() -> String) {
        if !std::mem::replace(&mut self.is_told, true) {
            shared.tell(message());
        }
    }

    /// Returns whether there was trouble.
    pub(super) fn ends(&mut self) -> bool {
        std::mem::take(&mut self.is_told)
    }
}
