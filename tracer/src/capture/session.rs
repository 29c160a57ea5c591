//! Runs a capture on a thread of its own, from the command's start to the last sample.
//!
//! A short queue leads to the reader. When that stalls, the ring buffer fills and the kernel counts
//! what it drops, so the target never waits and memory stays bounded.

use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::{SIGTERM, kill};
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};

use super::signals::Signals;
use super::stream::Stream;
use super::{Counts, readiness};
use crate::model::{Item, Pid};

/// How often a batch is handed on, even an empty one.
const TICK: Duration = Duration::from_millis(50);
const MAINTENANCE: Duration = Duration::from_millis(500);
/// How long a command gets to end by itself, after a Ctrl-C that reached it too.
const GRACE_AFTER_INTERRUPTION: Duration = Duration::from_millis(200);
const GRACE_AFTER_SIGTERM: Duration = Duration::from_secs(2);

/// Why a capture ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The command exited.
    Command(ExitStatus),
    /// The tasks that it was attached to are gone.
    TargetGone,
    /// A signal asked for it.
    Interrupted,
    /// Its time was up, or the reader had had enough.
    Stopped,
}

/// How a capture went.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Why it ended.
    pub ending: Ending,
    /// What became of its samples.
    pub counts: Counts,
    /// How long it sampled.
    pub duration: Duration,
    /// The command, if SIGTERM did not end it.
    pub survivor: Option<Pid>,
}

pub struct Session {
    pub stream: Stream,
    pub signals: Signals,
    pub sender: mpsc::Sender<Vec<Item>>,
    pub stop: Arc<Notify>,
    pub duration: Option<Duration>,
}

impl Session {
    pub async fn run(mut self, mut child: Option<Child>) -> Result<Outcome> {
        let start = Instant::now();
        let ending = self.sample(child.as_mut()).await;
        let (stopped, duration) = (self.stream.stop_sampling(), start.elapsed());
        let interrupted = matches!(ending, Ok(Ending::Interrupted));
        let survivor = match &mut child {
            Some(child) => self.end_command(child, interrupted).await,
            None => None,
        };
        let ending = ending?;
        stopped?;

        let Self {
            mut stream,
            mut signals,
            sender,
            ..
        } = self;
        let drain = async {
            // A reader that has gone needs no more events, but the counts are still due.
            while let (batch, has_more) = stream.next_batch()?
                && (sender.send(batch).await.is_ok() && has_more)
            {}
            let (last, counts) = stream.finish()?;
            let _ = sender.send(last).await;
            Ok(Outcome {
                ending,
                counts,
                duration,
                survivor,
            })
        };
        tokio::select! {
            outcome = drain => outcome,
            // The reader is stuck in a write, and nothing but ending the process frees it.
            () = signals.insistence() => std::process::exit(1),
        }
    }

    async fn sample(&mut self, mut child: Option<&mut Child>) -> Result<Ending> {
        let ring = readiness::watch(&self.stream.ring)?;
        let every = |period| {
            let mut timer = interval_at(Instant::now() + period, period);
            timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
            timer
        };
        let (mut tick, mut maintenance) = (every(TICK), every(MAINTENANCE));
        let mut time_up = std::pin::pin!(sleep(self.duration.unwrap_or(Duration::MAX)));
        let (bell, mut batch_is_due) = (Arc::clone(&self.stream.bell), true);
        loop {
            tokio::select! {
                // Ctrl-C reaches the command too, and its exit must not be taken for the cause.
                biased;
                () = self.signals.interruption.next() => return Ok(Ending::Interrupted),
                () = self.stop.notified() => return Ok(Ending::Stopped),
                () = &mut time_up => return Ok(Ending::Stopped),
                _ = self.signals.child.recv() => {
                    if let Some(status) = child.as_mut().map_or(Ok(None), |child| child.try_wait())? {
                        return Ok(Ending::Command(status));
                    }
                }
                _ = maintenance.tick() => self.stream.maintain()?,
                _ = tick.tick() => {
                    if self.stream.target_is_gone() {
                        return Ok(Ending::TargetGone);
                    }
                    batch_is_due = true;
                }
                room = self.sender.reserve(), if batch_is_due => {
                    let Ok(room) = room else { return Ok(Ending::Stopped) };
                    let batch;
                    (batch, batch_is_due) = self.stream.next_batch()?;
                    room.send(batch);
                }
                () = bell.notified() => self.stream.read_perf_buffers()?,
                ready = ring.readable(), if !batch_is_due => {
                    ready?.clear_ready();
                    batch_is_due = true;
                }
            }
        }
    }

    /// Returns the command's ID if it will not end.
    async fn end_command(&mut self, child: &mut Child, interrupted: bool) -> Option<Pid> {
        let pid = Pid(child.id() as i32);
        let mut exits_within = async |grace| {
            let exit = async {
                while matches!(child.try_wait(), Ok(None)) {
                    self.signals.child.recv().await;
                }
            };
            timeout(grace, exit).await.is_ok()
        };
        if exits_within(GRACE_AFTER_INTERRUPTION * interrupted.into()).await {
            return None;
        }
        // Until it is reaped, its ID cannot belong to anyone else.
        let was_told = kill(nix::unistd::Pid::from_raw(pid.0), SIGTERM).is_ok();
        (!was_told || !exits_within(GRACE_AFTER_SIGTERM).await).then_some(pid)
    }
}
