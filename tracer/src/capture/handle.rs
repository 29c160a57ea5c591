//! The reader's side of a capture: sets it up, starts its thread, and takes its batches.

use std::process::Command;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::task::coop::unconstrained;

use super::page_size::page_size;
use super::stream::Stream;
use super::target::command::RunningCommand;
use super::worker::{self, Worker};
use super::{CodeFilter, Ending, Limitation, Outcome, StopHandle, Target};
use crate::model::{Event, EventInfo, Source};
use crate::pmu::{Plan, online_cpus};

const QUEUED_BATCHES: usize = 4;
/// Over a second of 10,000 samples a second, each 32 deep.
const RING_BYTES_PER_CPU: u32 = 4 << 20;
const MOST_DEFAULT_RING_BYTES: u32 = 256 << 20;

/// How a capture runs.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// What to trace.
    pub target: Target,
    /// The ring buffer's size in bytes, which is rounded up to a power of two.
    pub buffer_size: Option<u32>,
    /// When to stop.
    pub duration: Option<Duration>,
    /// Each look-ahead trace also lists its loads and stores.
    pub lists_accesses: bool,
}

/// A live capture. It leaves the process's signals and resource limits alone: end it through a
/// [`StopHandle`], and raise `RLIMIT_NOFILE` first if the target is large.
pub(crate) struct Capture {
    event: Arc<EventInfo>,
    code_filter: Option<CodeFilter>,
    batches: mpsc::Receiver<Vec<Event>>,
    limitations: std::sync::mpsc::Receiver<Limitation>,
    stop: StopHandle,
    /// What [`Self::start`] moves to the thread.
    ready: Option<(OwnRuntime, Worker)>,
    thread: Option<JoinHandle<Result<Outcome>>>,
}

impl Capture {
    /// Does all the set-up that can fail, so that a command is not started in vain. `stop` ends the
    /// capture from another thread.
    pub(crate) fn prepare(plan: &Plan, options: Options, stop: StopHandle) -> Result<Self> {
        ensure!(
            !options.lists_accesses || plan.info.source == Some(Source::Lookahead),
            "only look-ahead sees memory accesses: use --source lookahead"
        );
        let runtime = OwnRuntime::new()?;
        let _inside = runtime.get().enter();

        let default = RING_BYTES_PER_CPU.saturating_mul(online_cpus()?.len() as u32);
        let ring_size = options
            .buffer_size
            .unwrap_or(default.min(MOST_DEFAULT_RING_BYTES));
        let ring_size = ring_size
            .max(page_size() as u32)
            .checked_next_power_of_two();
        let ring_size = ring_size.context("the buffer size is too large")?;
        let event = Arc::new(plan.info.clone());
        let (found_limitations, limitations) = std::sync::mpsc::channel();
        let tick = worker::tick_for(plan);
        let mut stream = Stream::open(
            plan,
            Arc::clone(&event),
            options.target,
            ring_size,
            options.lists_accesses,
            found_limitations,
        )?;
        let tables = plan
            .software
            .names_code()
            .then(|| stream.programs.take_map("UNWANTED"));

        let (sender, batches) = mpsc::channel(QUEUED_BATCHES);
        let worker = Worker {
            stream,
            sender,
            stop: stop.clone(),
            duration: options.duration,
            tick,
        };
        let code_filter = tables.transpose()?.map(CodeFilter::new);
        Ok(Self {
            event,
            code_filter,
            batches,
            limitations,
            stop,
            ready: Some((runtime, worker)),
            thread: None,
        })
    }

    /// What the samples will have in common.
    pub(crate) fn event(&self) -> &Arc<EventInfo> {
        &self.event
    }

    /// The in-kernel filter for named code, if there is one. The reader has to keep it informed.
    pub(crate) fn code_filter(&mut self) -> Option<&mut CodeFilter> {
        self.code_filter.as_mut()
    }

    /// Starts the command, if there is one, and the flow of batches.
    pub(crate) fn start(&mut self, command: Option<Command>) -> Result<()> {
        let (runtime, mut worker) = self
            .ready
            .take()
            .context("the capture has started already")?;
        // A Ctrl-C during set-up came too early to reach the command, which must not start now.
        let command = command.filter(|_| self.stop.requested() != Some(Ending::Interrupted));
        if command.is_some() {
            worker.stream.expect_command()?;
        }
        let inside = runtime.get().enter();
        let command = command.map(RunningCommand::spawn).transpose()?;
        drop(inside);
        self.thread = Some(std::thread::spawn(move || {
            runtime.get().block_on(worker.run(command))
        }));
        Ok(())
    }

    /// Waits for the next events, which come many times a second until the capture has ended.
    pub(crate) fn next_batch(&mut self) -> Option<Vec<Event>> {
        self.thread.as_ref()?;
        // tokio's own blocking calls panic on a thread that runs async tasks.
        pollster::block_on(unconstrained(self.batches.recv()))
    }

    /// The limitations that the capture has run into since the last call.
    pub(crate) fn take_limitations(&self) -> Vec<Limitation> {
        self.limitations.try_iter().collect()
    }

    /// Stops sampling. What is in the buffers still comes.
    pub(crate) fn stop(&self) {
        self.stop.stop();
    }

    /// Ends the capture and the command, if they have not ended yet.
    pub(crate) fn finish(mut self) -> Result<Outcome> {
        self.join().context("the capture never started")?
    }

    fn join(&mut self) -> Option<Result<Outcome>> {
        self.stop();
        self.batches.close();
        let outcome = self.thread.take()?.join();
        self.stop.set_draining(false);
        Some(outcome.unwrap_or_else(|_| Err(anyhow!("the capture thread failed"))))
    }
}

/// Whatever makes the reader give up, the command must not be left running.
impl Drop for Capture {
    fn drop(&mut self) {
        self.join();
    }
}

/// The capture's runtime. Unlike a bare [`Runtime`], it may be dropped inside the caller's runtime.
struct OwnRuntime(Option<Runtime>);

impl OwnRuntime {
    fn new() -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        Ok(Self(Some(builder.enable_all().build()?)))
    }

    fn get(&self) -> &Runtime {
        self.0.as_ref().expect("only drop takes the runtime")
    }
}

impl Drop for OwnRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
