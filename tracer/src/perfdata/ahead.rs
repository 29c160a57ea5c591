//! Reads a recording on a thread of its own, while the caller works on the events already read.

use std::sync::mpsc::{self, Receiver, Sender};
use std::{mem, panic, thread};

use anyhow::{Context, Result};

use super::Reader;
use super::footprint::footprint;
use crate::model::{Event, Item, Task, Timestamp};
use crate::threads::elsewhere;

/// A batch is large enough that handing it over costs little, and small enough for the CPU's cache.
const BATCH_BYTES: usize = 256 << 10;
/// This many batches circulate between the two threads, so their samples' buffers are reused.
const BATCHES: usize = 8;

/// What a batch is made of: whole items, or only their events.
trait Element: From<Event> + Send + 'static {
    fn event(&self) -> &Event;
    /// Takes the contents of `item`, and leaves its own buffers there for the reader to reuse.
    fn swap_with(&mut self, item: &mut Item);
}

impl Element for Event {
    fn event(&self) -> &Event {
        self
    }

    fn swap_with(&mut self, item: &mut Item) {
        mem::swap(self, &mut item.event);
    }
}

impl Element for Item {
    fn event(&self) -> &Event {
        &self.event
    }

    fn swap_with(&mut self, item: &mut Item) {
        mem::swap(self, item);
    }
}

impl Reader {
    /// Hands all items to `take` in batches, each with the number of bytes read so far, and adds to
    /// `notices`. Items wait for their batch to fill, so this does not suit a live view of a pipe.
    /// As with [`Self::next_item`], a damaged record fails after the items before it.
    pub fn read_items(
        self,
        notices: &mut Vec<String>,
        take: impl FnMut(&mut [Item], u64) -> Result<()>,
    ) -> Result<()> {
        self.read_batches(notices, take)
    }

    /// Like [`Self::read_items`], but hands over only the events.
    pub fn read_all(
        self,
        notices: &mut Vec<String>,
        take: impl FnMut(&mut [Event], u64) -> Result<()>,
    ) -> Result<()> {
        self.read_batches(notices, take)
    }

    fn read_batches<T: Element>(
        mut self,
        notices: &mut Vec<String>,
        mut take: impl FnMut(&mut [T], u64) -> Result<()>,
    ) -> Result<()> {
        let (send_full, full) = mpsc::channel();
        let (send_spare, spare) = mpsc::channel();
        for _ in 0..BATCHES {
            // `spare` is still open, so this cannot fail.
            let _ = send_spare.send(Vec::new());
        }
        let read = move || (self.fill(&spare, &send_full), self.take_notices());
        let reading = thread::Builder::new().spawn(elsewhere(read));
        let reading = reading.context("cannot start a thread")?;
        let mut taken = Vec::new();
        for (mut batch, position) in full {
            prefetch(&batch);
            take(&mut batch, position)?;
            taken.push(batch);
            // Waking the reading thread is slow in a VM, so it gets several batches back at once.
            if taken.len() == BATCHES / 2 {
                // Sending fails once that thread has reached the end, and then it needs no more.
                let _ = taken.drain(..).try_for_each(|batch| send_spare.send(batch));
            }
        }
        let (outcome, noticed) = reading
            .join()
            .unwrap_or_else(|cause| panic::resume_unwind(cause));
        notices.extend(noticed);
        outcome
    }

    /// Fills and sends batches until the recording ends or the caller stops taking them.
    fn fill<T: Element>(
        &mut self,
        spare: &Receiver<Vec<T>>,
        full: &Sender<(Vec<T>, u64)>,
    ) -> Result<()> {
        for mut batch in spare {
            let has_more = self.refill(&mut batch);
            if full.send((batch, self.progress().0)).is_err() || !has_more? {
                break;
            }
        }
        Ok(())
    }

    /// Replaces the contents of `batch` with the next items, and returns whether it is full. After
    /// an error, the batch holds the items that came before the error.
    fn refill<T: Element>(&mut self, batch: &mut Vec<T>) -> Result<bool> {
        let (mut len, mut bytes) = (0, 0);
        let is_full = loop {
            let item = match self.next_item() {
                Ok(Some(item)) => item,
                end => break end.map(|_| false),
            };
            bytes += footprint(item);
            if len == batch.len() {
                let (time, task) = (Timestamp(0), Task::default());
                batch.push(Event::Exit { time, task }.into());
            }
            batch[len].swap_with(item);
            len += 1;
            if bytes >= BATCH_BYTES {
                break Ok(true);
            }
        };
        batch.truncate(len);
        is_full
    }
}

/// Touches each cache line of the batch's branches. They are in the other CPU's cache, and loading
/// them all at once is faster than waiting for each when it is needed.
fn prefetch(batch: &[impl Element]) {
    for element in batch {
        if let Event::Sample(sample) = element.event() {
            let each_line = sample.branches.iter().step_by(2);
            std::hint::black_box(each_line.fold(0, |all, branch| all | branch.from.0));
        }
    }
}
