//! The thread that copies each sampled binary to the store's folder, or to the spool, once for
//! each hold that the agent takes on it.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use anyhow::Result;
use foldhash::HashMap;

use super::destination::{BinaryFile, Destination};
use super::holds::Hold;
use super::room::Room;
use super::sender::Waker;
use super::worker::{Shared, Trouble};
use crate::binary::{Binary, CacheFile};

/// How many binaries wait to be copied. Each holds its files open.
const MAX_QUEUED: usize = 256;
/// The list of stored binaries starts afresh at this length, which costs only a second look at each.
const MAX_REMEMBERED: usize = 1 << 13;

/// The binaries that are stored or queued, by their IDs, with the latest hold on each.
#[derive(Clone, Default)]
struct Handled(Arc<Mutex<HashMap<String, Hold>>>);

impl Handled {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Hold>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Copier {
    queue: SyncSender<(String, Hold, Vec<CacheFile>)>,
    handled: Handled,
    includes_private: bool,
    thread: JoinHandle<()>,
}

impl Copier {
    pub(super) fn start(
        destination: Destination,
        includes_private: bool,
        mut room: Room,
        sender: Option<Waker>,
        shared: &Arc<Shared>,
    ) -> Result<Self> {
        let (queue, binaries) = mpsc::sync_channel::<(String, Hold, Vec<CacheFile>)>(MAX_QUEUED);
        let (handled, mut failing) = (Handled::default(), Trouble::default());
        let failed = handled.clone();
        let work = move |shared: &Shared| {
            for (id, hold, files) in binaries {
                match copy(&id, &hold, &files, &destination, &mut room) {
                    Ok(()) => _ = failing.ends(),
                    Err(error) => {
                        // The next window that samples it tries again.
                        failed.lock().remove(&id);
                        let path = files[0].binary.display();
                        failing.occurs(shared, || format!("cannot store {path}: {error:#}"));
                    }
                }
                sender.iter().for_each(Waker::wake);
            }
        };
        Ok(Self {
            queue,
            handled,
            includes_private,
            thread: shared.spawn("binaries", work)?,
        })
    }

    /// Has a binary stored and held, unless that is done already.
    pub(super) fn offer(&self, binary: &Binary, hold: Hold) {
        let mut handled = self.handled.lock();
        let Some(id) = binary
            .stored_id()
            .filter(|id| handled.get(id) != Some(&hold))
        else {
            return;
        };
        if handled.len() >= MAX_REMEMBERED {
            handled.clear();
        }
        let files = binary.files_to_store(self.includes_private);
        if !files.is_empty()
            && self
                .queue
                .try_send((id.clone(), hold.clone(), files))
                .is_ok()
        {
            handled.insert(id, hold);
        }
    }

    pub(super) fn finish(self) {
        drop(self.queue);
        let _ = self.thread.join();
    }
}

fn copy(
    id: &str,
    hold: &Hold,
    files: &[CacheFile],
    destination: &Destination,
    room: &mut Room,
) -> Result<()> {
    let mut folders = BTreeMap::<String, Vec<BinaryFile>>::new();
    for file in files {
        folders
            .entry(file.stored_id())
            .or_default()
            .push(BinaryFile {
                name: file.stored_name(),
                size: file.size(),
                fill: Box::new(|copy| Ok(file.copy_to(copy)?)),
            });
    }
    let own = folders.remove(id).unwrap_or_default();
    destination.write_binary(id, hold.clone(), &own, room)?;
    // No row names the debug file that several binaries share, so a merge could not hold it.
    let mut shared = folders.iter();
    shared.try_for_each(|(id, files)| destination.write_binary(id, Hold::ForEver, files, room))
}
