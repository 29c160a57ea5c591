//! Reads a recording on a thread of its own, while the caller works on the events before.

use std::sync::mpsc::{self, Receiver, Sender};
use std::{mem, panic, thread};

use anyhow::{Context, Result};

use super::Reader;
use crate::model::{Event, Task, Timestamp};
use crate::threads::elsewhere;

/// Enough that handing a batch over costs little, and still within the CPU's cache.
const BATCH_BYTES: usize = 256 << 10;
/// These go round between the two threads, so their samples' buffers serve again.
const BATCHES: usize = 8;

impl Reader {
    /// Hands all events to `take` in batches, each with the number of bytes read so far, and adds to
    /// `notices`. Events wait for their batch to fill, so this does not suit a live view of a pipe.
    /// As with [`Self::next_event`], a damaged record fails after the events before it.
    pub fn read_all(
        mut self,
        notices: &mut Vec<String>,
        mut take: impl FnMut(&mut [Event], u64) -> Result<()>,
    ) -> Result<()> {
        let (send_full, full) = mpsc::channel();
        let (send_spare, spare) = mpsc::channel();
        (0..BATCHES).try_for_each(|_| send_spare.send(Vec::new()))?;
        let read = move || (self.fill(&spare, &send_full), self.take_notices());
        let reading = thread::Builder::new().spawn(elsewhere(read));
        let reading = reading.context("cannot start a thread")?;
        let mut taken = Vec::new();
        for (mut batch, position) in full {
            fetch(&batch);
            take(&mut batch, position)?;
            taken.push(batch);
            // Waking the reader is slow in a VM, so it gets several batches back at once.
            if taken.len() == BATCHES / 2 {
                // It needs no more once it has reached the end.
                let _ = taken.drain(..).try_for_each(|batch| send_spare.send(batch));
            }
        }
        let (outcome, noticed) = reading
            .join()
            .unwrap_or_else(|cause| panic::resume_unwind(cause));
        notices.extend(noticed);
        outcome
    }

    fn fill(
        &mut self,
        spare: &Receiver<Vec<Event>>,
        full: &Sender<(Vec<Event>, u64)>,
    ) -> Result<()> {
        loop {
            let mut batch = spare.recv()?;
            let has_more = self.refill(&mut batch);
            full.send((batch, self.progress().0))?;
            if !has_more? {
                return Ok(());
            }
        }
    }

    /// Leaves only the next events in `batch`, on an error too, and returns whether it is full.
    fn refill(&mut self, batch: &mut Vec<Event>) -> Result<bool> {
        let (mut len, mut bytes) = (0, 0);
        let is_full = loop {
            let event = match self.next_event() {
                Ok(Some(event)) => event,
                end => break end.map(|_| false),
            };
            bytes += footprint(event);
            if len == batch.len() {
                let (time, task) = (Timestamp(0), Task::default());
                batch.push(Event::Exit { time, task });
            }
            mem::swap(event, &mut batch[len]);
            len += 1;
            if bytes >= BATCH_BYTES {
                break Ok(true);
            }
        };
        batch.truncate(len);
        is_full
    }
}

/// Brings the branches over from the other CPU's cache, many at a time and not each as it is needed.
fn fetch(batch: &[Event]) {
    for event in batch {
        if let Event::Sample(sample) = event {
            let each_line = sample.branches.iter().step_by(2);
            std::hint::black_box(each_line.fold(0, |all, branch| all | branch.from.0));
        }
    }
}

/// The memory that an event holds, in those parts that a record can make large.
fn footprint(event: &Event) -> usize {
    fn held<T>(list: &Vec<T>) -> usize {
        list.capacity() * size_of::<T>()
    }
    size_of::<Event>()
        + match event {
            Event::Sample(sample) => {
                let sets = sample.regs.iter().chain(&sample.user_regs);
                let banks = sets.map(|set| held(&set.vectors.values) + held(&set.opmasks.values));
                held(&sample.branches)
                    + held(&sample.call_chain)
                    + held(&sample.user_stack)
                    + banks.sum::<usize>()
            }
            Event::Mapping(mapping) => mapping.path.capacity(),
            Event::Name(name) => name.name.capacity(),
            _ => 0,
        }
}
