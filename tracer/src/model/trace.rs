//! What look-ahead finds besides a sample's branches.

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
}

impl Trace {
    /// A trace that ended for this reason.
    pub fn new(stop: StopReason) -> Self {
        Self {
            stop,
            accesses: None,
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
}

impl MemoryAccess {
    /// An access with these fields.
    pub fn new(ip: RuntimeAddr, addr: RuntimeAddr, size: u8, kind: AccessKind) -> Self {
        Self {
            ip,
            addr,
            size,
            kind,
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
