//! The thread that copies each sampled binary to the store's folder, or to the spool, once.

use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use anyhow::{Result, ensure};
use foldhash::HashSet;

use super::worker::{Destination, Shared, Trouble};
use crate::binary::{Binary, CacheFile};
use crate::store::format::layout;

/// How many binaries wait to be copied. Each holds its files open.
const MAX_QUEUED: usize = 256;
/// The list of stored binaries starts afresh at this length, which costs only a second look at each.
const MAX_REMEMBERED: usize = 1 << 13;

/// The IDs of the binaries that are stored or queued.
#[derive(Clone, Default)]
struct Handled(Arc<Mutex<HashSet<String>>>);

impl Handled {
    fn lock(&self) -> MutexGuard<'_, HashSet<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Copier {
    queue: SyncSender<(String, Vec<CacheFile>)>,
    handled: Handled,
    includes_private: bool,
    thread: JoinHandle<()>,
}

impl Copier {
    pub fn start(
        destination: Destination,
        includes_private: bool,
        shared: &Arc<Shared>,
    ) -> Result<Self> {
        let (queue, binaries) = mpsc::sync_channel::<(String, Vec<CacheFile>)>(MAX_QUEUED);
        let (handled, mut failing) = (Handled::default(), Trouble::default());
        let failed = handled.clone();
        let work = move |shared: &Shared| {
            for (id, files) in binaries {
                for file in files {
                    match copy(&file, &destination) {
                        Ok(()) => _ = failing.ends(),
                        Err(error) => {
                            // The next window that samples it tries again.
                            failed.lock().remove(&id);
                            let path = file.binary.display();
                            failing.occurs(shared, || format!("cannot store {path}: {error:#}"));
                        }
                    }
                }
            }
        };
        Ok(Self {
            queue,
            handled,
            includes_private,
            thread: shared.spawn("binaries", work)?,
        })
    }

    /// Has a binary stored, unless that is done already.
    pub fn offer(&self, binary: &Binary) {
        let mut handled = self.handled.lock();
        let Some(id) = binary.stored_id().filter(|id| !handled.contains(id)) else {
            return;
        };
        if handled.len() >= MAX_REMEMBERED {
            handled.clear();
        }
        let files = binary.files_to_store(self.includes_private);
        if !files.is_empty() && self.queue.try_send((id.clone(), files)).is_ok() {
            handled.insert(id);
        }
    }

    pub fn finish(self) {
        drop(self.queue);
        let _ = self.thread.join();
    }
}

fn copy(file: &CacheFile, destination: &Destination) -> Result<()> {
    let (folder, path) = (
        destination.files(),
        layout::binary_path(&file.stored_id(), file.stored_name()),
    );
    // Any program can claim a build ID, so no file ever takes the place of another.
    if folder.size(&path).is_some() {
        return Ok(());
    }
    match destination {
        Destination::Folder(_) => {
            let disk = nix::sys::statvfs::statvfs(folder.root())?;
            let room = disk.blocks_available().saturating_mul(disk.fragment_size());
            let leaves_room_for_windows = file.size() <= room / 2 || disk.blocks() == 0;
            ensure!(leaves_room_for_windows, "too little of the disk is left");
        }
        Destination::Spool(spool, _) => ensure!(
            spool.has_room_for_binary(file.size())?,
            "binaries may fill only half of the spool; --spool-size makes it larger"
        ),
    }
    folder.create(&path, |copy| Ok(file.copy_to(copy)?))?;
    if let Destination::Spool(_, waker) = destination {
        waker.wake();
    }
    Ok(())
}
