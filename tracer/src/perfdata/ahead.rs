//! Reads a recording on a thread of its own, while the caller works on the events already read.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{mem, panic, thread};

use super::Reader;
use super::footprint::footprint;
use crate::Error;
use crate::model::{Event, Task, Timestamp};
use crate::threads::elsewhere;

/// A batch is large enough that handing it over costs little, and small enough for the CPU's cache.
const BATCH_BYTES: usize = 256 << 10;
/// This many batches circulate between the two threads, so their samples' buffers are reused.
const BATCHES: usize = 8;
/// How long the caller waits for a batch, before it gets an empty one and so a chance to stop.
const PATIENCE: Duration = Duration::from_millis(50);

/// How the reading ended, and the notices about the recording.
type Ended = (Result<(), Error>, Vec<String>);

/// A recording that another thread is reading. Items wait for their batch to fill, so this does not
/// suit a live view of a pipe.
pub(crate) struct ReadAhead {
    /// Each batch comes with the number of bytes read so far.
    full: Receiver<(Vec<Event>, u64)>,
    spare: Sender<Vec<Event>>,
    /// The batches that the caller has had, and the reading thread has not yet got back.
    taken: Vec<Vec<Event>>,
    bytes_read: u64,
    thread: Option<JoinHandle<Ended>>,
    notices: Vec<String>,
}

impl ReadAhead {
    /// The next events, which may be none if they are slow to come. As with [`Reader::next_event`], a
    /// damaged record fails after the events before it.
    pub(crate) fn next_batch(&mut self) -> Result<Option<&mut [Event]>, Error> {
        // Waking the reading thread is slow in a VM, so it gets several batches back at once.
        if self.taken.len() == BATCHES / 2 {
            // Sending fails once that thread has reached the end, and then it needs no more.
            let _ = self.taken.drain(..).try_for_each(|it| self.spare.send(it));
        }
        match self.full.recv_timeout(PATIENCE) {
            Ok((batch, bytes_read)) => {
                prefetch(&batch);
                self.bytes_read = bytes_read;
                Ok(Some(self.taken.push_mut(batch)))
            }
            Err(RecvTimeoutError::Timeout) => Ok(Some(&mut [])),
            Err(RecvTimeoutError::Disconnected) => self.join().map(|()| None),
        }
    }

    /// How many bytes the batches so far were read from.
    pub(crate) fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    /// What the user should be told about the recording, once it has ended or failed.
    pub(crate) fn take_notices(&mut self) -> Vec<String> {
        mem::take(&mut self.notices)
    }

    fn join(&mut self) -> Result<(), Error> {
        let Some(thread) = self.thread.take() else {
            return Ok(());
        };
        let outcome;
        (outcome, self.notices) = thread
            .join()
            .unwrap_or_else(|cause| panic::resume_unwind(cause));
        outcome
    }
}

impl Reader {
    /// Reads the rest of the recording on a thread of its own.
    pub(crate) fn read_ahead(mut self) -> Result<ReadAhead, Error> {
        let (send_full, full) = mpsc::channel();
        let (spare, spares) = mpsc::channel();
        for _ in 0..BATCHES {
            // `spares` is still open, so this cannot fail.
            let _ = spare.send(Vec::new());
        }
        let read = move || (self.fill(&spares, &send_full), self.take_notices());
        let thread = thread::Builder::new().spawn(elsewhere(read));
        Ok(ReadAhead {
            full,
            spare,
            taken: Vec::new(),
            bytes_read: 0,
            thread: Some(thread.map_err(|error| Error::Thread(error.into()))?),
            notices: Vec::new(),
        })
    }

    /// Fills and sends batches until the recording ends or the caller stops taking them.
    fn fill(
        &mut self,
        spare: &Receiver<Vec<Event>>,
        full: &Sender<(Vec<Event>, u64)>,
    ) -> Result<(), Error> {
        for mut batch in spare {
            let has_more = self.refill(&mut batch);
            if full.send((batch, self.progress().0)).is_err() || !has_more? {
                break;
            }
        }
        Ok(())
    }

    /// Replaces the contents of `batch` with the next events, and returns whether it is full. After
    /// an error, the batch holds the events that came before the error.
    fn refill(&mut self, batch: &mut Vec<Event>) -> Result<bool, Error> {
        let (mut len, mut bytes) = (0, 0);
        let is_full = loop {
            let event = match self.next_event() {
                Ok(Some(event)) => event,
                end => break end.map(|_| false),
            };
            bytes += footprint(event);
            if len == batch.len() {
                batch.push(placeholder());
            }
            // The reader gets the old event's buffers to reuse.
            mem::swap(&mut batch[len], event);
            len += 1;
            if bytes >= BATCH_BYTES {
                break Ok(true);
            }
        };
        batch.truncate(len);
        is_full
    }
}

/// An event that owns no memory, for a slot whose contents are about to be swapped.
fn placeholder() -> Event {
    let (time, task) = (Timestamp(0), Task::default());
    Event::Exit { time, task }
}

/// Touches each cache line of the batch's branches. They are in the other CPU's cache, and loading
/// them all at once is faster than waiting for each when it is needed.
fn prefetch(batch: &[Event]) {
    for event in batch {
        if let Event::Sample(sample) = event {
            let each_line = sample.branches.iter().step_by(2);
            std::hint::black_box(each_line.fold(0, |all, branch| all | branch.from.0));
        }
    }
}
