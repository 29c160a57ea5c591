//! The thread that names the functions of closed windows, and turns the windows into files.
//! Reading symbol tables can take longer than the ring buffer lasts.

use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};

use super::functions::Functions;
use super::keeper::Keeper;
use super::lease::Lease;
use super::tables::ClosedWindow;
use super::worker::Shared;
use crate::binary::{NameRequest, PlaceNamer, Search};

/// A host can start processes without perf maps for ever. The user hears of this many.
const MAX_NOTICES: usize = 4;

pub(super) struct Job {
    pub window: ClosedWindow,
    pub names: Vec<NameRequest>,
    pub search: Search,
    pub lease: Option<Lease>,
}

pub(super) struct Encoder {
    queue: SyncSender<Job>,
    thread: JoinHandle<()>,
}

impl Encoder {
    pub(super) fn start(keeper: Keeper, shared: &Arc<Shared>) -> Result<Self> {
        // No window waits, so that memory holds two at most: the open one, and the one in work.
        let ((queue, jobs), shared) = (mpsc::sync_channel(0), shared.clone());
        let work = move || encode_all(jobs, keeper, &shared);
        // It reads what the capture does, so it keeps the capture's file permissions.
        let thread = thread::Builder::new().name("names".into()).spawn(work);
        let thread = thread.context("cannot start a thread")?;
        Ok(Self { queue, thread })
    }

    pub(super) fn encode(&self, job: Job) -> Result<()> {
        (self.queue.send(job)).map_err(|_| anyhow!("a thread panicked"))
    }

    pub(super) fn finish(self) {
        drop(self.queue);
        let _ = self.thread.join();
    }
}

fn encode_all(jobs: mpsc::Receiver<Job>, mut keeper: Keeper, shared: &Shared) {
    let (mut namer, mut told) = (None, Vec::new());
    for job in jobs {
        let namer = namer.get_or_insert_with(|| PlaceNamer::new(job.search));
        let (functions, notices) = Functions::read(namer, job.names);
        for notice in notices {
            if told.len() < MAX_NOTICES && !told.contains(&notice) {
                shared.tell(notice.clone());
                told.push(notice);
            }
        }
        match job.window.encode(&functions) {
            Ok(files) => keeper.keep(files, job.lease),
            Err(error) => {
                shared.count_drop(job.window.earlier_drops);
                shared.tell(format!("a window is dropped: {error:#}"));
            }
        }
    }
    keeper.finish();
}
