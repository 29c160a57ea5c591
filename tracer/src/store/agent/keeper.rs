//! The thread that writes finished windows to the store's folder, or to the spool.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::thread::JoinHandle;

use anyhow::Result;

use super::retention::{self, Retention};
use super::tables::WindowFiles;
use super::worker::{Destination, Shared, Trouble};
use crate::store::format::layout::Table;
use crate::store::location::Folder;

/// How many windows wait in memory for a disk that has stalled.
const MAX_QUEUED: usize = 16;

pub struct Keeper {
    queue: SyncSender<WindowFiles>,
    thread: JoinHandle<()>,
    shared: Arc<Shared>,
    stalled: Trouble,
}

impl Keeper {
    pub fn start(
        destination: Destination,
        retention: Option<Retention>,
        shared: &Arc<Shared>,
    ) -> Result<Self> {
        let (queue, windows) = mpsc::sync_channel(MAX_QUEUED);
        let work = move |shared: &Shared| keep_all(&windows, &destination, retention, shared);
        Ok(Self {
            queue,
            thread: shared.spawn("windows", work)?,
            shared: shared.clone(),
            stalled: Trouble::default(),
        })
    }

    pub fn keep(&mut self, window: WindowFiles) {
        match self.queue.try_send(window) {
            Ok(()) => _ = self.stalled.ends(),
            Err(TrySendError::Full(window) | TrySendError::Disconnected(window)) => {
                self.shared.count_drop(window.earlier_drops);
                let message = || "the disk has stalled, so windows are dropped".into();
                self.stalled.occurs(&self.shared, message);
            }
        }
    }

    pub fn finish(self) {
        drop(self.queue);
        let _ = self.thread.join();
    }
}

fn keep_all(
    windows: &Receiver<WindowFiles>,
    destination: &Destination,
    mut retention: Option<Retention>,
    shared: &Shared,
) {
    let (mut unwritable, mut full) = (Trouble::default(), Trouble::default());
    for window in windows {
        let written = write(&window, destination.files());
        if let Err(error) = &written {
            shared.count_drop(window.earlier_drops);
            unwritable.occurs(shared, || format!("{error:#}; windows are dropped"));
        } else if unwritable.ends() {
            shared.tell("windows are written again".into());
        }
        match destination {
            Destination::Folder(_) => _ = shared.stored.fetch_add(written.is_ok().into(), Relaxed),
            Destination::Spool(spool, waker) => {
                match spool.trim(shared) {
                    Ok(0) => _ = full.ends(),
                    Ok(_) => full.occurs(shared, || {
                        "the spool is full, so its oldest windows are dropped; --spool-size makes \
                         it larger"
                            .into()
                    }),
                    Err(error) => full.occurs(shared, || format!("{error:#}")),
                }
                waker.wake();
            }
        }
        if let Some(retention) = &mut retention {
            retention.newest = Some(window.name.start);
            retention.apply_if_due(shared);
        }
    }
}

fn write(window: &WindowFiles, folder: &Folder) -> Result<()> {
    let mut files = Table::ALL.into_iter().zip(&window.files);
    let written = files.try_for_each(|(table, bytes)| {
        folder.put(&window.name.path(table), |file| Ok(file.write_all(bytes)?))
    });
    // An SQL engine would count the files of a window that is not whole.
    written.inspect_err(|_| {
        drop(retention::remove_window(
            &folder.clone().into(),
            &window.name,
        ))
    })
}
