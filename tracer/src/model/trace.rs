//! What look-ahead finds besides a sample's branches.

use std::num::NonZeroU8;

use bytemuck::{Pod, Zeroable};
use tracer_common::lookahead::PackedAccess;

use super::{AccessKind, RuntimeAddr, StopReason};

/// What look-ahead knows about one sample besides its branches.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trace {
    /// Why the trace ended.
    pub stop: StopReason,
    /// Its loads and stores outside the thread's stack, newest first, if they were captured.
    pub accesses: Option<Vec<MemoryAccess>>,
    /// An estimate of the time that the thread took for it.
    pub(crate) duration: Option<TraceDuration>,
    /// A loop that it entered, and whose length it knew from the start.
    pub(crate) counted_loop: Option<CountedLoop>,
    /// With accesses, whether the clock was fit to time them. It is `None` if it was not needed.
    pub(crate) had_fit_clock: Option<bool>,
}

/// An estimate of the time of a trace.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub(crate) struct TraceDuration {
    /// The time that each run of its branches stands for. For a trace that ended early, it is that
    /// of a whole one at the same pace.
    pub picoseconds: u32,
    /// The time that it waits for memory, on the same scale. It is a part of the above only on average.
    pub stalled_picoseconds: u32,
}

/// One run of a loop whose counter moves evenly toward its bound.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub(crate) struct CountedLoop {
    /// The branch that closes it.
    pub branch: RuntimeAddr,
    /// How many taken branches the whole run has.
    pub length: u64,
}

impl Trace {
    /// A trace that ended for this reason.
    pub fn new(stop: StopReason) -> Self {
        Self {
            stop,
            accesses: None,
            duration: None,
            counted_loop: None,
            had_fit_clock: None,
        }
    }
}

/// One access to memory. An instruction that reads and writes makes two, unless it is atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryAccess {
    /// The instruction.
    pub ip: RuntimeAddr,
    /// The first byte that it accessed.
    pub addr: RuntimeAddr,
    /// How many bytes it accessed, from 1 to 64.
    pub size: u8,
    /// What it did with them.
    pub kind: AccessKind,
    /// How much longer than a hit the load took, if it was the first to touch its cache line. The
    /// clock's noise makes some of these negative.
    pub latency_ns: Option<i16>,
    /// How many accesses earlier the last load was that its address depends on.
    pub(crate) address_from: Option<NonZeroU8>,
}

impl MemoryAccess {
    /// An access with these fields.
    pub fn new(ip: RuntimeAddr, addr: RuntimeAddr, size: u8, kind: AccessKind) -> Self {
        Self {
            ip,
            addr,
            size,
            kind,
            latency_ns: None,
            address_from: None,
        }
    }

    pub(crate) fn pack(&self) -> PackedAccess {
        PackedAccess::new(self.ip, self.addr, self.size.into(), self.kind)
    }

    /// Reads a list of packed accesses, without those of a kind that this release does not have.
    pub(crate) fn unpack(bytes: &[u8]) -> impl DoubleEndedIterator<Item = Self> {
        bytes
            .chunks_exact(size_of::<PackedAccess>())
            .filter_map(|bytes| {
                let packed: PackedAccess = bytemuck::pod_read_unaligned(bytes);
                Some(Self::new(
                    packed.ip,
                    packed.address(),
                    packed.size(),
                    packed.kind()?,
                ))
            })
    }
}
