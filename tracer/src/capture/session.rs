//! Runs a capture on a thread of its own, from the command's start to the last sample.
//!
//! A short queue leads to the reader. When that stalls, the ring buffer fills and the kernel counts
//! what it drops, so the target never waits and memory stays bounded.

use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};

use super::perf_buffer::page_size;
use super::stream::Stream;
use super::{CodeFilter, Counts, Target, readiness};
use crate::model::{Event, EventInfo};
use crate::pmu::{Plan, online_cpus};

/// How often a batch is handed on, even an empty one.
const TICK: Duration = Duration::from_millis(50);
const MAINTENANCE: Duration = Duration::from_millis(500);
const QUEUED_BATCHES: usize = 4;
/// Over a second of 10,000 samples a second, each 32 deep.
const RING_BYTES_PER_CPU: u32 = 4 << 20;
const MOST_DEFAULT_RING_BYTES: u32 = 256 << 20;
/// How long a command gets to end, after Ctrl-C and again after SIGTERM.
const GRACE: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(2)];

/// How a capture runs.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// What to trace.
    pub target: Target,
    /// The ring buffer's size in bytes, which is rounded up to a power of two.
    pub buffer_size: Option<u32>,
    /// When to stop.
    pub duration: Option<Duration>,
}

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
}

/// A live capture.
pub struct Capture {
    event: Arc<EventInfo>,
    code_filter: Option<CodeFilter>,
    batches: mpsc::Receiver<Vec<Event>>,
    stop: Arc<Notify>,
    /// What [`Self::start`] moves to the thread.
    ready: Option<(Runtime, Session)>,
    thread: Option<JoinHandle<Result<Outcome>>>,
}

impl Capture {
    /// Does all the set-up that can fail, so that a command is not started in vain.
    pub fn prepare(plan: &Plan, options: Options) -> Result<Self> {
        // Three for each CPU, and one for each mapped file.
        let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)
            .context("cannot raise ulimit -n")?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let _inside = runtime.enter();
        let signals = Signals::listen()?;

        let default = RING_BYTES_PER_CPU.saturating_mul(online_cpus()?.len() as u32);
        let ring_size = options
            .buffer_size
            .unwrap_or(default.min(MOST_DEFAULT_RING_BYTES));
        let ring_size = ring_size
            .max(page_size() as u32)
            .checked_next_power_of_two();
        let ring_size = ring_size.context("the buffer size is too large")?;
        let event = Arc::new(plan.info.clone());
        let mut stream = Stream::open(plan.clone(), Arc::clone(&event), options.target, ring_size)?;
        let tables = plan
            .software
            .names_code()
            .then(|| stream.programs.take_map("UNWANTED"));

        let (sender, batches) = mpsc::channel(QUEUED_BATCHES);
        let stop = Arc::<Notify>::default();
        let session = Session {
            stream,
            signals,
            sender,
            stop: Arc::clone(&stop),
            duration: options.duration,
        };
        let code_filter = tables.transpose()?.map(CodeFilter::new);
        Ok(Self {
            event,
            code_filter,
            batches,
            stop,
            ready: Some((runtime, session)),
            thread: None,
        })
    }

    /// What the samples will have in common.
    pub fn event(&self) -> &Arc<EventInfo> {
        &self.event
    }

    /// The in-kernel filter for named code, if there is one. The reader has to keep it informed.
    pub fn code_filter(&mut self) -> Option<&mut CodeFilter> {
        self.code_filter.as_mut()
    }

    /// Starts the command, if there is one, and the flow of batches.
    pub fn start(&mut self, command: Option<Command>) -> Result<()> {
        let (runtime, session) = self
            .ready
            .take()
            .context("the capture has started already")?;
        let spawn = |mut command: Command| {
            command
                .spawn()
                .with_context(|| format!("cannot run {}", command.get_program().display()))
        };
        let child = command.map(spawn).transpose()?;
        self.thread = Some(std::thread::spawn(move || {
            runtime.block_on(session.run(child))
        }));
        Ok(())
    }

    /// Waits for the next events, which come many times a second until the capture has ended.
    pub fn next_batch(&mut self) -> Option<Vec<Event>> {
        self.thread
            .as_ref()
            .and_then(|_| self.batches.blocking_recv())
    }

    /// Stops sampling. What is in the buffers still comes.
    pub fn stop(&self) {
        self.stop.notify_one();
    }

    /// Ends the capture and the command, if they have not ended yet.
    pub fn finish(mut self) -> Result<Outcome> {
        self.join().context("the capture never started")?
    }

    fn join(&mut self) -> Option<Result<Outcome>> {
        self.stop();
        self.batches.close();
        Some(
            self.thread
                .take()?
                .join()
                .unwrap_or_else(|_| Err(anyhow!("the capture thread failed"))),
        )
    }
}

/// Whatever makes the reader give up, the command must not be left running.
impl Drop for Capture {
    fn drop(&mut self) {
        self.join();
    }
}

struct Session {
    stream: Stream,
    signals: Signals,
    sender: mpsc::Sender<Vec<Event>>,
    stop: Arc<Notify>,
    duration: Option<Duration>,
}

impl Session {
    async fn run(mut self, mut child: Option<Child>) -> Result<Outcome> {
        let start = Instant::now();
        let ending = self.sample(child.as_mut()).await;
        let (stopped, duration) = (self.stream.stop_sampling(), start.elapsed());
        if let Some(child) = &mut child {
            self.end_command(child, matches!(ending, Ok(Ending::Interrupted)))
                .await;
        }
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

    async fn end_command(&mut self, child: &mut Child, interrupted: bool) {
        let pid = nix::unistd::Pid::from_raw(child.id() as i32);
        let mut exits_within = async |grace| {
            let exit = async {
                while matches!(child.try_wait(), Ok(None)) {
                    self.signals.child.recv().await;
                }
            };
            timeout(grace, exit).await.is_ok()
        };
        // Until it is reaped, its ID cannot belong to anyone else.
        if !exits_within(if interrupted {
            GRACE[0]
        } else {
            Duration::ZERO
        })
        .await
            && nix::sys::signal::kill(pid, nix::sys::signal::SIGTERM).is_ok()
        {
            exits_within(GRACE[1]).await;
        }
    }
}

struct Signals {
    interruption: Interruption,
    child: Signal,
}

struct Interruption([Signal; 4]);

impl Signals {
    fn listen() -> Result<Self> {
        // Once it is handled, passing the file size limit is a failed write like any other.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        let [a, b, c, d] = [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::hangup(),
            SignalKind::quit(),
        ]
        .map(signal);
        Ok(Self {
            interruption: Interruption([a?, b?, c?, d?]),
            child: signal(SignalKind::child())?,
        })
    }

    /// Waits for a signal that is no echo of the first: `timeout` and `sudo` each send theirs twice.
    async fn insistence(&mut self) {
        let echoes = async {
            loop {
                self.interruption.next().await;
            }
        };
        let _ = timeout(Duration::from_secs(1), echoes).await;
        self.interruption.next().await;
    }
}

impl Interruption {
    async fn next(&mut self) {
        let [a, b, c, d] = &mut self.0;
        tokio::select! {
            _ = a.recv() => {}
            _ = b.recv() => {}
            _ = c.recv() => {}
            _ = d.recv() => {}
        }
    }
}
