//! The thread that moves files from the spool to the bucket, and tries again while that fails.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;

use anyhow::Result;

use super::lease::Clocks;
use super::retention::Retention;
use super::spool::{Delivery, Spool};
use super::worker::{Shared, Trouble};
use crate::store::Store;

/// The pause after a failure doubles from the first of these to the second.
const PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));
/// At the end, the agent waits this long for each request. What is not sent stays in the spool.
const CLOSING_PATIENCE: Duration = Duration::from_secs(5);

/// Tells the thread that the spool has a new file. Unparking it would not do, since a request that
/// is under way can use that up.
#[derive(Clone)]
pub(super) struct Waker(SyncSender<()>);

impl Waker {
    pub(super) fn wake(&self) {
        let _ = self.0.try_send(());
    }
}

pub(super) struct Sender {
    waker: Waker,
    is_closing: Arc<AtomicBool>,
    /// It gets a message when a request succeeds, and closes when the thread ends.
    progress: Receiver<()>,
    spool: Arc<Spool>,
}

struct Work {
    bucket: Store,
    spool: Arc<Spool>,
    retention: Option<Retention>,
    is_closing: Arc<AtomicBool>,
    progress: SyncSender<()>,
    wakings: Receiver<()>,
}

impl Sender {
    pub(super) fn start(
        bucket: &Store,
        spool: &Arc<Spool>,
        retention: Option<Retention>,
        shared: &Arc<Shared>,
    ) -> Result<Self> {
        let (is_closing, (tell_progress, progress)) = (Arc::default(), mpsc::sync_channel(1));
        let (wake, wakings) = mpsc::sync_channel(1);
        let work = Work {
            bucket: bucket.clone(),
            spool: spool.clone(),
            retention,
            is_closing: Arc::clone(&is_closing),
            progress: tell_progress,
            wakings,
        };
        shared.spawn("bucket", |shared| work.run(shared))?;
        Ok(Self {
            waker: Waker(wake),
            is_closing,
            progress,
            spool: spool.clone(),
        })
    }

    pub(super) fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// Has the spool emptied once more, and returns how many windows are still in it.
    pub(super) fn finish(self) -> Result<u64> {
        self.is_closing.store(true, Release);
        self.waker.wake();
        while self.progress.recv_timeout(CLOSING_PATIENCE).is_ok() {}
        Ok(self.spool.windows()?.len() as u64)
    }
}

impl Work {
    fn run(mut self, shared: &Shared) {
        let (mut failing, mut pause) = (Trouble::default(), PAUSES.0);
        loop {
            let is_last_try = self.is_closing.load(Acquire);
            let sent = self.send(shared);
            if let Err(error) = &sent {
                let (bucket, spool) = (&self.bucket, self.spool.files().root().display());
                failing.occurs(shared, || {
                    format!("cannot write to {bucket}, so files wait in {spool}: {error:#}")
                });
            } else if failing.ends() {
                shared.tell(format!("{} has taken all files that waited", self.bucket));
            }
            if is_last_try {
                return;
            }
            let is_abandoned = match sent {
                Ok(()) => self.wakings.recv().is_err(),
                Err(_) => self.wakings.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected),
            };
            if is_abandoned {
                return;
            }
            pause = sent.map_or(PAUSES.1.min(2 * pause), |()| PAUSES.0);
        }
    }

    fn send(&mut self, shared: &Shared) -> Result<()> {
        let delivery = Delivery {
            bucket: &self.bucket,
            now: Clocks::read()?,
            progress: &|| _ = self.progress.try_send(()),
        };
        // Windows go first, so that a binary which the bucket refuses holds up nothing else.
        self.spool.send_windows(&delivery, shared)?;
        let sent = self.spool.send_binaries(&delivery);
        (self.retention.iter_mut()).for_each(|it| it.apply_if_due(shared));
        sent
    }
}
