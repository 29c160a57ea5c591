//! Reads the perf buffers of all CPUs into one list in time order, with what they dropped.

use anyhow::{Context, Result};

use super::buffers::Buffers;
use super::sideband::Sideband;
use crate::abi::Decoder;
use crate::capture::clock;
use crate::model::{Event, Loss, LossCause, Timestamp};

pub(crate) struct Records {
    decoder: Decoder,
    /// Events in time order that no unread record can precede.
    sorted: Vec<Event>,
    /// Events from after the last read began. Another CPU's buffer may still hold an earlier one,
    /// such as the fork that they follow from.
    recent: Vec<Event>,
    last_read: Timestamp,
}

impl Records {
    pub(crate) fn new(decoder: Decoder) -> Self {
        Self {
            decoder,
            sorted: Vec::new(),
            recent: Vec::new(),
            last_read: clock::now(),
        }
    }

    /// Empties the buffers, and returns the events that this adds to [`Self::take`]'s list. Lost
    /// sideband records become a [`Loss`] that is dated no later than the first of them.
    pub(crate) fn read(
        &mut self,
        buffers: &mut Buffers,
        sideband: &mut Sideband,
    ) -> Result<&[Event]> {
        let start = clock::now();
        for (cpu, drained) in buffers.drain() {
            let (mut complete_to, mut may_have_lost) =
                (self.last_read, drained.may_have_overflowed);
            for (record, precedes_overflow) in drained.records() {
                let event = self.decoder.decode(record);
                match event.context("the kernel wrote a record that tracer cannot read")? {
                    // The kernel's count includes samples, which are accounted for separately.
                    Some(Event::Loss(loss)) if loss.cause == LossCause::Records => {
                        may_have_lost = true;
                    }
                    Some(event) => {
                        if precedes_overflow {
                            complete_to = event.time();
                        }
                        self.recent.push(event);
                    }
                    None => {}
                }
            }
            if may_have_lost && let count @ 1.. = sideband.newly_lost(cpu) {
                self.recent.push(Event::Loss(Loss {
                    time: complete_to,
                    count,
                    cause: LossCause::Sideband,
                }));
            }
        }
        self.last_read = start;
        self.recent.sort_by_key(Event::time);
        self.recent.dedup_by(|next, kept| repeats(kept, next));
        let settled = self.recent.partition_point(|it| it.time() <= start);
        let first_new = self.sorted.len();
        self.sorted.extend(self.recent.drain(..settled));
        Ok(&self.sorted[first_new..])
    }

    /// The events that were read since the last call.
    pub(crate) fn take(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.sorted)
    }
}

/// Whether `next` only says again that some memory is anonymous code. A JIT compiler causes such a
/// record whenever it makes its code executable after a change.
fn repeats(first: &Event, next: &Event) -> bool {
    let (Event::Mapping(first), Event::Mapping(next)) = (first, next) else {
        return false;
    };
    (first.task, &first.range) == (next.task, &next.range)
        && [first, next]
            .iter()
            .all(|it| it.path.as_os_str() == "//anon")
}
