//! A sample on its way through the ring buffer.
//!
//! A [`Header`] comes first, and then the parts that it announces, in this order: [packed
//! branches](crate::pack), the effort of a trace that began, memory accesses, registers, user registers, XMM registers, the kernel's
//! call stack, the [`GoStacks`], and the frame records that user frame pointers lead to.
//!
//! Each page of the user stack follows in a record of its own, as a [`Header::STACK_PIECE`].

use bytemuck::{Pod, Zeroable};

use crate::branch::RuntimeAddr;
use crate::lookahead::StopReason;

/// The most call-stack entries on each side of the kernel boundary: the kernel's own default.
pub const MAX_CALLS: usize = 127;
/// The most bytes of user stack that are copied for one sample.
pub const MAX_USER_STACK: usize = 2 << 20;
/// The same, unless the user chooses.
pub const DEFAULT_USER_STACK: u32 = 256 << 10;
/// The size of XMM0 to XMM15.
pub const XMM_BYTES: usize = 16 * 16;

/// A per-CPU map value has at most 32 KiB.
const BODY_CAPACITY: usize = 32_000;

/// What every record starts with.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Header {
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub time: u64,
    /// Where the task was.
    pub ip: RuntimeAddr,
    /// How many occurrences of the event the sample stands for.
    pub period: u64,
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The CPU.
    pub cpu: u32,
    /// Any of the constants below, and in the top bits the [stop reason](Self::stop_reason).
    pub flags: u16,
    /// How many packed branches follow.
    pub branches: u8,
    /// How many entries of the kernel's call stack follow.
    pub calls: u8,
}

impl Header {
    /// The task was in user mode.
    pub const USER_MODE: u16 = 1;
    /// The hardware vouches for `ip`.
    pub const EXACT_IP: u16 = 1 << 1;
    /// Each branch has a counter word.
    pub const COUNTERS: u16 = 1 << 2;
    /// The `pt_regs` of the interrupt follow.
    pub const REGS: u16 = 1 << 3;
    /// The `pt_regs` of user mode follow.
    pub const USER_REGS: u16 = 1 << 4;
    /// The XMM registers follow.
    pub const XMM: u16 = 1 << 5;
    /// A retrace, which takes the place of the sample with its thread and time.
    pub const REPLACES: u16 = 1 << 6;
    /// A retrace of a sample that was counted as filtered.
    pub const REVIVES: u16 = 1 << 7;
    /// A word follows that counts the trace's memory accesses, then those, oldest first, and then
    /// the time of each.
    pub const ACCESSES: u16 = 1 << 8;
    /// A retrace that got further than the first trace.
    pub const LENGTHENS: u16 = 1 << 9;
    /// This is no sample. The bytes from the address `ip` on follow, for the sample that has this
    /// thread and time.
    pub const STACK_PIECE: u16 = 1 << 10;

    /// From this bit up, the flags hold the stop reason plus one, or 0 if there was no trace.
    const STOP_SHIFT: u32 = 11;

    /// The flags that say that a look-ahead trace ended for this reason.
    #[inline(always)]
    pub const fn stop_flags(reason: StopReason) -> u16 {
        (reason as u16 + 1) << Self::STOP_SHIFT
    }

    /// Why the sample's look-ahead trace ended, if it has one.
    #[inline(always)]
    pub fn stop_reason(&self) -> Option<StopReason> {
        let index = usize::from(self.flags >> Self::STOP_SHIFT).checked_sub(1)?;
        StopReason::ALL.get(index).copied()
    }
}

const _: () = assert!(StopReason::COUNT < 1 << (u16::BITS - Header::STOP_SHIFT));

/// Where a thread of a Go program has its two stacks. It is all zeros for any other thread.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct GoStacks {
    /// The lowest address of the running goroutine's stack, or 0 if there is none.
    pub low: u64,
    /// The end of that stack.
    pub high: u64,
    /// The stack pointer with which the goroutine last left its stack.
    pub sp: u64,
    /// The instruction pointer that goes with it.
    pub ip: u64,
    /// On arm64, the link register that goes with it.
    pub link: u64,
    /// The stack pointer with which the thread last left its own stack.
    pub system_sp: u64,
}

/// A record being built.
#[repr(C)]
pub struct Record {
    body_len: u64,
    /// The record's start.
    pub header: Header,
    body: [u8; BODY_CAPACITY],
}

impl Record {
    /// Forgets the parts after the header.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.body_len = 0;
    }

    /// Read afresh each time, so that the verifier sees the bounds check that follows.
    #[inline(always)]
    fn body_len(&self) -> usize {
        // SAFETY: the pointer is made from a live reference.
        unsafe { (&raw const self.body_len).read_volatile() as usize }
    }

    /// Offers the next `N` bytes to `fill`, and keeps as many of them as it returns.
    #[inline(always)]
    pub fn append<const N: usize>(&mut self, fill: impl FnOnce(&mut [u8; N]) -> usize) -> usize {
        let at = self.body_len();
        if at > BODY_CAPACITY - N {
            return 0;
        }
        let room = self.body.get_mut(at..).and_then(<[u8]>::first_chunk_mut);
        let used = room.map_or(0, fill);
        self.body_len = (at + used) as u64;
        used
    }

    /// The header and the parts so far.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        let len = size_of::<Header>() + self.body_len().min(BODY_CAPACITY);
        let start = core::ptr::from_ref(self).cast::<u8>();
        // SAFETY: `repr(C)` puts the body right after the header, and neither has padding.
        unsafe { core::slice::from_raw_parts(start.add(core::mem::offset_of!(Self, header)), len) }
    }
}

impl Default for Record {
    fn default() -> Self {
        Self {
            body_len: 0,
            header: Header::default(),
            body: [0; BODY_CAPACITY],
        }
    }
}
