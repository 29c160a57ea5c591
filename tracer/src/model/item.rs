//! An event together with the data that [`Event`] has no field for.

use tracer_common::lookahead::PackedAccess;

use super::{AccessKind, Event, Loss, LossCause, RuntimeAddr, StopReason};

/// One element of the stream.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Item {
    /// What happened.
    pub event: Event,
    /// For a look-ahead sample, what else its trace found.
    pub trace: Option<Trace>,
    /// The filters kept this sample for its branches, but it landed outside the code that they name.
    /// It must not be counted as time in that code.
    pub landed_outside_filters: bool,
    /// The source counts its lost samples apart, as tracer does. Among perf's lost records there can
    /// be samples too.
    pub(crate) counts_lost_samples_apart: bool,
    pub(crate) stack_top: Option<Box<super::StackTop>>,
}

impl From<Event> for Item {
    fn from(event: Event) -> Self {
        Self {
            event,
            trace: None,
            landed_outside_filters: false,
            counts_lost_samples_apart: false,
            stack_top: None,
        }
    }
}

impl Item {
    /// If this is a loss that holds no samples, the number of mapping and task records in it.
    pub fn lost_sideband_records(&self) -> Option<u64> {
        match self.event {
            Event::Loss(Loss {
                count,
                cause: LossCause::Records,
                ..
            }) if self.counts_lost_samples_apart => Some(count),
            _ => None,
        }
    }
}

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
