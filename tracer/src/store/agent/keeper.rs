//! The thread that writes finished windows to the store's folder, or to the spool.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::thread::JoinHandle;

use anyhow::Result;

use super::destination::Destination;
use super::lease::Lease;
use super::retention::Retention;
use super::sender::Waker;
use super::tables::WindowFiles;
use super::worker::{Shared, Trouble};

/// How many windows wait in memory for a disk that has stalled.
const MAX_QUEUED: usize = 16;

type Queued = (WindowFiles, Option<Lease>);

pub(super) struct Keeper {
    queue: SyncSender<Queued>,
    thread: JoinHandle<()>,
    shared: Arc<Shared>,
    stalled: Trouble,
}

impl Keeper {
    pub(super) fn start(
        destination: Destination,
        sender: Option<Waker>,
        retention: Option<Retention>,
        shared: &Arc<Shared>,
    ) -> Result<Self> {
        let (queue, windows) = mpsc::sync_channel(MAX_QUEUED);
        let work =
            move |shared: &Shared| keep_all(&windows, &destination, sender, retention, shared);
        Ok(Self {
            queue,
            thread: shared.spawn("windows", work)?,
            shared: shared.clone(),
            stalled: Trouble::default(),
        })
    }

    pub(super) fn keep(&mut self, window: WindowFiles, lease: Option<Lease>) {
        match self.queue.try_send((window, lease)) {
            Ok(()) => _ = self.stalled.ends(),
            Err(TrySendError::Full((window, _)) | TrySendError::Disconnected((window, _))) => {
                self.shared.count_drop(window.earlier_drops);
                let message = || "the disk has stalled, so windows are dropped".into();
                self.stalled.occurs(&self.shared, message);
            }
        }
    }

    pub(super) fn finish(self) {
        drop(self.queue);
        let _ = self.thread.join();
    }
}

fn keep_all(
    windows: &Receiver<Queued>,
    destination: &Destination,
    sender: Option<Waker>,
    mut retention: Option<Retention>,
    shared: &Shared,
) {
    let (mut unwritable, mut full) = (Trouble::default(), Trouble::default());
    for (window, lease) in windows {
        // This comes first, since it can make the room that the window needs.
        retention.iter_mut().for_each(|it| it.apply_if_due(shared));
        let written = destination.write_window(&window, lease.as_ref());
        if let Err(error) = &written {
            shared.count_drop(window.earlier_drops);
            unwritable.occurs(shared, || format!("{error:#}; windows are dropped"));
        } else if unwritable.ends() {
            shared.tell("windows are written again".into());
        }
        match destination {
            Destination::Folder(_) => _ = shared.stored.fetch_add(written.is_ok().into(), Relaxed),
            Destination::Spool(spool) => match spool.trim(shared) {
                Ok(0) => _ = full.ends(),
                Ok(_) => full.occurs(shared, || {
                    "the spool is full, so its oldest windows are dropped; --spool-size makes \
                         it larger"
                        .into()
                }),
                Err(error) => full.occurs(shared, || format!("{error:#}")),
            },
        }
        sender.iter().for_each(Waker::wake);
    }
}
