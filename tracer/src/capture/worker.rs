//! Runs a capture on a thread of its own, from the command's start to the last sample.
//!
//! A short queue leads to the reader. When that stalls, the ring buffer fills and the kernel counts
//! what it drops, so the target never waits and memory stays bounded.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};

use super::stream::Stream;
use super::target::command::RunningCommand;
use super::{Counts, Ending, StopHandle, readiness};
use crate::abi::attr::AttrFlags;
use crate::model::{Event, Pid};
use crate::pmu::Plan;

/// How often a batch is handed on, even an empty one.
const TICK: Duration = Duration::from_millis(50);
/// At a rate as low as an agent's, waking that often would cost more than the samples do.
const SLOW_TICK: Duration = Duration::from_millis(250);
const MOST_HERTZ_FOR_SLOW_TICK: u64 = 20;
const MAINTENANCE: Duration = Duration::from_millis(500);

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

/// What the capture's thread owns.
pub(super) struct Worker {
    pub stream: Stream,
    pub sender: mpsc::Sender<Vec<Event>>,
    pub stop: StopHandle,
    pub duration: Option<Duration>,
    pub tick: Duration,
}

pub(super) fn tick_for(plan: &Plan) -> Duration {
    let has_low_rate = plan.recorded.flags.contains(AttrFlags::FREQ)
        && plan.recorded.sample_period <= MOST_HERTZ_FOR_SLOW_TICK;
    match has_low_rate {
        true => SLOW_TICK,
        false => TICK,
    }
}

impl Worker {
    pub(super) async fn run(mut self, mut command: Option<RunningCommand>) -> Result<Outcome> {
        let start = Instant::now();
        let ending = self.sample(command.as_mut()).await;
        let (stopped, duration) = (self.stream.stop_sampling(), start.elapsed());
        let survivor = match command {
            Some(command) => command.end(matches!(ending, Ok(Ending::Interrupted))).await,
            None => None,
        };
        let ending = ending?;
        stopped?;

        self.stop.set_draining(true);
        // A reader that has gone needs no more events, but the counts are still due.
        while let (batch, has_more) = self.stream.next_batch()?
            && (self.sender.send(batch).await.is_ok() && has_more)
        {}
        let (last, counts) = self.stream.finish()?;
        let _ = self.sender.send(last).await;
        Ok(Outcome {
            ending,
            counts,
            duration,
            survivor,
        })
    }

    async fn sample(&mut self, command: Option<&mut RunningCommand>) -> Result<Ending> {
        let ring = readiness::watch(&self.stream.ring)?;
        let every = |period| {
            let mut timer = interval_at(Instant::now() + period, period);
            timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
            timer
        };
        let (mut tick, mut maintenance) = (every(self.tick), every(MAINTENANCE));
        let mut time_up = std::pin::pin!(sleep(self.duration.unwrap_or(Duration::MAX)));
        let mut stopped = std::pin::pin!(self.stop.wait());
        let mut exited = std::pin::pin!(async {
            match command {
                Some(command) => command.exit().await,
                None => std::future::pending().await,
            }
        });
        let (has_records, mut batch_is_due) = (Arc::clone(&self.stream.has_records), true);
        loop {
            tokio::select! {
                // Ctrl-C reaches the command too, and its exit must not be taken for the cause.
                biased;
                ending = &mut stopped => return Ok(ending),
                () = &mut time_up => return Ok(Ending::Stopped),
                status = &mut exited => return Ok(Ending::Command(status?)),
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
                () = has_records.notified() => self.stream.read_perf_buffers()?,
                ready = ring.readable() => {
                    ready?.clear_ready();
                    self.stream.read_perf_buffers()?;
                    batch_is_due = true;
                }
            }
        }
    }
}
