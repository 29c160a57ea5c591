//! Counts each loss in one of perf's recordings once.
//!
//! The kernel writes a `LOST` record when a full buffer has room again. When it ends, perf reads
//! each event's total of the same losses, and writes that as a `LOST_SAMPLES` record without a time.
//! Either can miss what the other has, so the larger sum is the true one.

use crate::model::{Loss, LossCause, Timestamp};

/// The sums of the two kinds of record so far.
#[derive(Default)]
pub(super) struct Losses {
    by_kernel: u64,
    by_perf: u64,
}

impl Losses {
    /// Takes from `loss` what earlier records have told already, and returns whether any is left.
    pub(super) fn keep_new(&mut self, loss: &mut Loss) -> bool {
        let before = self.by_kernel.max(self.by_perf);
        let sum = match loss.cause {
            LossCause::Records => &mut self.by_kernel,
            LossCause::Samples if loss.time == Timestamp(0) => &mut self.by_perf,
            // Hardware dropped these samples, so they never reached a buffer.
            LossCause::Samples | LossCause::Sideband | LossCause::Throttled => return true,
        };
        *sum = sum.saturating_add(loss.count);
        loss.count = sum.saturating_sub(before);
        loss.count != 0
    }
}
