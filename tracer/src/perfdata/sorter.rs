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
pub(super) struct PendingRecord {
    pub time: Timestamp,
    pub decoder: usize,
    pub record: Box<[u8]>,
}

impl PendingRecord {
    /// The memory that this takes: the record with the allocator's share, a place in each list, and
    /// room for sorting.
    fn cost(&self) -> usize {
        self.record.len() + 16 + 3 * size_of::<Self>()
    }
}

#[derive(Debug, Default)]
pub(super) struct Sorter {
    waiting: Vec<PendingRecord>,
    waiting_cost: usize,
    ready: VecDeque<PendingRecord>,
    newest: Timestamp,
    /// The newest time before the last mark, once there has been one.
    newest_at_mark: Option<Timestamp>,
    /// The newest time that was let go for lack of room.
    forced_out: Timestamp,
    late: u64,
}

impl Sorter {
    /// Adds a record. Those of equal time keep their order, and time zero stands for "at once".
    pub(super) fn push(&mut self, pending: PendingRecord) {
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

    /// The oldest record that nothing can come before any more.
    pub(super) fn pop(&mut self) -> Option<PendingRecord> {
        self.ready.pop_front()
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
