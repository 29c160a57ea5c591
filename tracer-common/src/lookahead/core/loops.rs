//! Finds how long a counted loop will run, though the trace ends before it does.
//!
//! A CPU predicts the end of a loop that always has the same length. The branches of one trace are
//! too few to show that, but the comparison that closes the loop tells how far its counter has to go.

use bytemuck::Zeroable;

use super::host::{MemoryHost, MemoryRoutine};
use super::trace::{Core, Step};
use crate::branch::RuntimeAddr;

/// The latest run of taken backward branches from one instruction.
#[derive(Zeroable)]
#[repr(C)]
pub struct Loop {
    /// The result of the latest comparison.
    pub(crate) difference: i32,
    pub(super) branch: u64,
    /// The number of its first branch in the trace.
    first: u64,
    /// How far the counter was from its bound at the first branch, and at the latest.
    distances: [u64; 2],
    /// How far it moved from the first branch to the second, or 0 before that.
    step: u64,
    /// The taken branches in one round.
    period: u64,
}

impl Core {
    /// Call this once a conditional branch to `target` has been taken.
    #[inline(always)]
    pub(crate) fn watch_loop(&mut self, host: &mut impl MemoryHost, target: u64) -> Step {
        match target <= self.ip && self.pace.effort.loop_length == 0 {
            true => host.call_memory(MemoryRoutine::CloseRound, self, 0, 0),
            false => Ok(()),
        }
    }

    #[inline(always)]
    pub(super) fn close_round(&mut self) -> Step {
        let (number, run) = (u64::from(self.outcome().0), &mut self.loops);
        let distance = u64::from(run.difference.unsigned_abs());
        let step = core::mem::replace(&mut run.distances[1], distance).saturating_sub(distance);
        if run.branch != self.ip || step == 0 {
            (run.branch, run.first) = (self.ip, number);
            (run.distances[0], run.step) = (distance, 0);
        } else if run.step == 0 {
            (run.step, run.period) = (step, number.wrapping_sub(run.first));
        // Had the trace begun within the loop, it would have met the branch sooner.
        } else if run.step == step && run.first > 2 * run.period {
            let length = (run.distances[0] / step + 1).wrapping_mul(run.period);
            let effort = &mut self.pace.effort;
            effort.loop_branch = RuntimeAddr(self.ip);
            effort.loop_length = length.min(u16::MAX.into()) as u32;
        } else {
            run.step = u64::MAX;
        }
        Ok(())
    }
}
