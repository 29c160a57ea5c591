//! Puts records in time order within bounded memory.
//!
//! perf empties each CPU's buffer in turn and then marks the end of the round. A record that comes
//! after a round's mark is newer than all that came before the mark ahead of that one. So at each
//! mark, whatever is as old as the newest record of the rounds before this one can go.

use std::collections::VecDeque;

use crate::model::Timestamp;

/// How much is held back in a recording that has shown no round mark, and may never.
const LIMIT_WITHOUT_ROUNDS: usize = 32 << 20;
/// How much is held back otherwise: two rounds of full default buffers on 256 CPUs.
const LIMIT_WITH_ROUNDS: usize = 256 << 20;

#[derive(Debug)]
struct PendingRecord {
    time: Timestamp,
    decoder: usize,
    record: Vec<u8>,
}

impl PendingRecord {
    /// The memory that this takes: the record with the allocator's share, a place in each list, and
    /// room for sorting.
    fn cost(&self) -> usize {
        self.record.capacity() + 16 + 3 * size_of::<Self>()
    }
}

#[derive(Debug, Default)]
pub(super) struct Sorter {
    waiting: Vec<PendingRecord>,
    waiting_cost: usize,
    ready: VecDeque<PendingRecord>,
    /// The buffers of records that have been decoded. Most records of a recording have one size.
    spare: Vec<Vec<u8>>,
    newest: Timestamp,
    /// The newest time before the last mark, once there has been one.
    newest_at_mark: Option<Timestamp>,
    /// The newest time that was let go for lack of room.
    forced_out: Timestamp,
    late: u64,
}

impl Sorter {
    /// Adds a record. Those of equal time keep their order, and time zero stands for "at once".
    pub(super) fn push(&mut self, time: Timestamp, decoder: usize, bytes: &[u8]) {
        let fits = |it: &Vec<u8>| (bytes.len()..2 * bytes.len()).contains(&it.capacity());
        let mut record = self.spare.pop().filter(fits).unwrap_or_default();
        bytes.clone_into(&mut record);
        let pending = PendingRecord {
            time,
            decoder,
            record,
        };
        self.newest = self.newest.max(pending.time);
        self.late += u64::from(pending.time.0 != 0 && pending.time < self.forced_out);
        self.waiting_cost += pending.cost();
        self.waiting.push(pending);
        let limit = self
            .newest_at_mark
            .map_or(LIMIT_WITHOUT_ROUNDS, |_| LIMIT_WITH_ROUNDS);
        if self.waiting_cost > limit {
            self.release(|_, waiting_cost| waiting_cost > limit / 4 * 3);
            self.forced_out = self.ready.back().map_or(self.forced_out, |last| last.time);
        }
    }

    pub(super) fn end_round(&mut self) {
        let safe = self.newest_at_mark.replace(self.newest).unwrap_or_default();
        self.release(|pending, _| pending.time <= safe);
    }

    /// Lets everything go, because nothing more will come.
    pub(super) fn finish(&mut self) {
        self.release(|_, _| true);
    }

    /// The oldest record that nothing can come before any more, with the index of its decoder.
    pub(super) fn pop(&mut self) -> Option<(usize, &[u8])> {
        let next = self.ready.pop_front()?;
        Some((next.decoder, self.spare.push_mut(next.record)))
    }

    /// How many records came after newer ones had to be let go.
    pub(super) fn late(&self) -> u64 {
        self.late
    }

    fn release(&mut self, may_go: impl Fn(&PendingRecord, usize) -> bool) {
        self.waiting.sort_by_key(|pending| pending.time);
        let mut count = 0;
        while let Some(pending) = self.waiting.get(count)
            && may_go(pending, self.waiting_cost)
        {
            self.waiting_cost -= pending.cost();
            count += 1;
        }
        self.ready.extend(self.waiting.drain(..count));
    }
}
