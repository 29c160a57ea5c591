//! The header that starts every record, and the numbers that go in it.

use anyhow::Context;
use bytemuck::{Pod, Zeroable};

use super::Put;
use crate::model::Mode;

/// In the mappings that tracer writes, this word and a digest follow the path. perf ignores them.
pub(crate) const DIGEST_MARK: u64 = u64::from_le_bytes(*b"TRDIGEST");

/// The kernel's `PERF_RECORD_*` types that tracer uses.
#[allow(missing_docs)]
pub(crate) mod kind {
    pub(crate) const MMAP: u32 = 1;
    pub(crate) const LOST: u32 = 2;
    pub(crate) const COMM: u32 = 3;
    pub(crate) const EXIT: u32 = 4;
    pub(crate) const THROTTLE: u32 = 5;
    pub(crate) const FORK: u32 = 7;
    pub(crate) const SAMPLE: u32 = 9;
    pub(crate) const MMAP2: u32 = 10;
    pub(crate) const LOST_SAMPLES: u32 = 13;
    pub(crate) const CALLCHAIN_DEFERRED: u32 = 22;
}

/// `PERF_RECORD_MISC_*`. What a bit means depends on the record's type.
pub(crate) mod misc {
    pub(crate) const MMAP_DATA: u16 = 1 << 13;
    pub(crate) const COMM_EXEC: u16 = 1 << 13;
    pub(crate) const FORK_EXEC: u16 = 1 << 13;
    pub(crate) const EXACT_IP: u16 = 1 << 14;
    pub(crate) const MMAP_BUILD_ID: u16 = 1 << 14;
    pub(crate) const BUILD_ID_SIZE: u16 = 1 << 15;
    pub(crate) const LOST_SAMPLES_BPF: u16 = 1 << 15;
}

/// `PERF_CONTEXT_*`: entries of a call chain that say whose frames follow.
pub(crate) mod context {
    pub(crate) const KERNEL: u64 = -128i64 as u64;
    pub(crate) const USER: u64 = -512i64 as u64;
    /// The next entry is a cookie, which stands for user frames that come in a later record.
    pub(crate) const USER_DEFERRED: u64 = -640i64 as u64;
    /// Every value from this one up is a marker.
    pub(crate) const LOWEST: u64 = -4095i64 as u64;
}

/// The modes in the order of their numbers in `misc`, from 1.
const MODES: [Mode; 5] = [
    Mode::Kernel,
    Mode::User,
    Mode::Hypervisor,
    Mode::GuestKernel,
    Mode::GuestUser,
];

/// `perf_event_header`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub(crate) struct Header {
    /// One of [`kind`], or a type that only perf.data has.
    pub kind: u32,
    /// The privilege mode, and flags.
    pub misc: u16,
    /// The length of the record, this header included.
    pub size: u16,
}

impl Header {
    /// The length of a header.
    pub(crate) const LEN: usize = size_of::<Self>();

    /// The header at the start of `bytes`, if there is a whole one.
    pub(crate) fn peek(bytes: &[u8]) -> Option<Self> {
        bytes.get(..Self::LEN).map(bytemuck::pod_read_unaligned)
    }

    /// The privilege mode that the record belongs to, if it says.
    pub(crate) fn mode(self) -> Option<Mode> {
        let index = usize::from(self.misc & 7).checked_sub(1)?;
        MODES.get(index).copied()
    }

    pub(crate) fn has(self, flag: u16) -> bool {
        self.misc & flag != 0
    }
}

/// The `misc` bits that stand for `mode`.
pub(crate) fn mode_bits(mode: Option<Mode>) -> u16 {
    let index = MODES.iter().position(|&known| Some(known) == mode);
    index.map_or(0, |index| index as u16 + 1)
}

/// Appends a record whose fields `body` writes. On an error `out` is left as it was.
pub(crate) fn append(
    out: &mut Vec<u8>,
    kind: u32,
    misc: u16,
    body: impl FnOnce(&mut Vec<u8>),
) -> anyhow::Result<()> {
    let start = out.len();
    out.put(Header::zeroed());
    body(out);
    let len = out.len() - start;
    let size = u16::try_from(len)
        .inspect_err(|_| out.truncate(start))
        .with_context(|| format!("a record of {len} bytes is more than perf.data can hold"))?;
    out[start..][..Header::LEN].copy_from_slice(bytemuck::bytes_of(&Header { kind, misc, size }));
    Ok(())
}
