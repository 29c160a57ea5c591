//! The reader's side of a capture: sets it up, starts its thread, and takes its batches.

use std::io::ErrorKind;
use std::process::{Child, Command};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::runtime::Runtime;
use tokio::sync::{Notify, mpsc};

use super::perf_buffer::page_size;
use super::session::Session;
use super::signals::Signals;
use super::stream::Stream;
use super::{CodeFilter, Outcome, Target};
use crate::model::{Event, EventInfo, Item};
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
}

/// A live capture.
pub struct Capture {
    event: Arc<EventInfo>,
    code_filter: Option<CodeFilter>,
    batches: mpsc::Receiver<Vec<Item>>,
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
        let (runtime, mut session) = self
            .ready
            .take()
            .context("the capture has started already")?;
        // A Ctrl-C during set-up came too early to reach the command, which must not start now.
        let is_unwanted = runtime.block_on(session.signals.interruption.is_pending());
        if is_unwanted {
            self.stop();
        }
        let child = command.filter(|_| !is_unwanted).map(spawn).transpose()?;
        self.thread = Some(std::thread::spawn(move || {
            runtime.block_on(session.run(child))
        }));
        Ok(())
    }

    /// Waits for the next events, which come many times a second until the capture has ended.
    pub fn next_batch(&mut self) -> Option<Vec<Event>> {
        let items = self.next_items()?;
        Some(items.into_iter().map(|item| item.event).collect())
    }

    /// Like [`Self::next_batch`], with what look-ahead knows about each sample's trace.
    pub fn next_items(&mut self) -> Option<Vec<Item>> {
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

fn spawn(mut command: Command) -> Result<Child> {
    command.spawn().map_err(|error| {
        let program = command.get_program();
        let was_searched = !program.as_encoded_bytes().contains(&b'/');
        let cause = match error.kind() {
            ErrorKind::NotFound if was_searched && std::env::var_os("SUDO_UID").is_some() => {
                anyhow!("it is not on the PATH that sudo sets: give its whole path")
            }
            _ => error.into(),
        };
        cause.context(format!("cannot run {}", program.display()))
    })
}

/// Whatever makes the reader give up, the command must not be left running.
impl Drop for Capture {
    fn drop(&mut self) {
        self.join();
    }
}
