//! What the eBPF programs count on each CPU.

use bytemuck::{Pod, Zeroable};

use crate::lookahead::{StopReason, Work};

/// Every sample that is `seen` is then `filtered`, `sent` or `lost`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Tally {
    /// Samples of wanted tasks.
    pub seen: u64,
    /// Samples that the filters left with no branch.
    pub filtered: u64,
    /// Samples handed on.
    pub sent: u64,
    /// Samples that could not be written to the ring.
    pub lost: u64,
    /// Those of `lost` for which the ring had room, but other CPUs held its lock.
    pub lost_to_contention: u64,
    /// Branches that the filters dropped.
    pub branches_filtered: u64,
    /// New processes for which the task map had no room.
    pub unfollowed: u64,
    /// Look-ahead traces, by why they ended.
    pub stops: [u64; StopReason::COUNT],
    /// What those traces and their retraces did.
    pub work: Work,
}

impl Tally {
    /// Adds another CPU's counts. Those of retraces are corrections, and may be below zero.
    pub fn add(&mut self, other: &Self) {
        let totals: &mut [u64] = bytemuck::cast_slice_mut(core::slice::from_mut(self));
        let counts: &[u64] = bytemuck::cast_slice(core::slice::from_ref(other));
        totals
            .iter_mut()
            .zip(counts)
            .for_each(|(total, count)| *total = total.wrapping_add(*count));
    }
}
