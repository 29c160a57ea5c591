//! The memory that the kernel shares for a perf event's records.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::abi::record::Header;
use crate::capture::page_size::page_size;

/// Where `data_head` and `data_tail` are in the first page.
const HEAD: usize = 1024;
const TAIL: usize = 1032;

/// More than a mapping record with the longest path takes.
const LARGEST_SIDEBAND_RECORD: usize = 8 << 10;

/// The records that a buffer held.
pub(crate) struct Drained {
    bytes: Vec<u8>,
    /// While the buffer held no more than this, every sideband record had room.
    safe_len: usize,
    /// The buffer was so full that the kernel may have dropped a sideband record.
    pub may_have_overflowed: bool,
}

impl Drained {
    /// Each record, and whether it was written before the buffer could have overflowed.
    pub(crate) fn records(&self) -> impl Iterator<Item = (&[u8], bool)> {
        let mut rest = self.bytes.as_slice();
        std::iter::from_fn(move || {
            let len = usize::from(Header::peek(rest)?.size).max(Header::LEN);
            let record = rest.split_off(..len)?;
            Some((record, self.bytes.len() - rest.len() <= self.safe_len))
        })
    }
}

/// A control page, followed by a ring of records.
pub(crate) struct PerfBuffer {
    base: *mut u8,
    page: usize,
    size: usize,
}

// SAFETY: the mapping belongs to this value alone, and is valid on any thread.
unsafe impl Send for PerfBuffer {}

impl PerfBuffer {
    /// Maps a ring of at least `size` bytes.
    pub(crate) fn map(event: BorrowedFd<'_>, size: usize) -> io::Result<Self> {
        let page = page_size();
        let size = size.max(page).next_power_of_two();
        let (access, anywhere) = (libc::PROT_READ | libc::PROT_WRITE, std::ptr::null_mut());
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let base = unsafe {
            libc::mmap(
                anywhere,
                page + size,
                access,
                libc::MAP_SHARED,
                event.as_raw_fd(),
                0,
            )
        };
        if base == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self {
            base: base.cast(),
            page,
            size,
        })
    }

    /// Copies out the waiting records, and gives their room back to the kernel.
    pub(crate) fn drain(&mut self) -> Drained {
        let head = self.position(HEAD).load(Ordering::Acquire);
        let tail = self.position(TAIL).load(Ordering::Relaxed);
        let (start, len) = (
            tail as usize % self.size,
            (head.wrapping_sub(tail) as usize).min(self.size),
        );
        let before_wrap = len.min(self.size - start);
        // SAFETY: both parts lie in the ring, and the kernel leaves them alone until the tail moves.
        let bytes = unsafe {
            let ring = self.base.add(self.page);
            let first = std::slice::from_raw_parts(ring.add(start), before_wrap);
            [first, std::slice::from_raw_parts(ring, len - before_wrap)].concat()
        };
        self.position(TAIL).store(head, Ordering::SeqCst);

        // The kernel went on writing during the copy, so the head is read again.
        let most_used = self
            .position(HEAD)
            .load(Ordering::SeqCst)
            .wrapping_sub(tail) as usize;
        let safe_len = self.size.saturating_sub(LARGEST_SIDEBAND_RECORD);
        Drained {
            bytes,
            safe_len,
            may_have_overflowed: most_used > safe_len,
        }
    }

    fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both offsets are aligned words in the control page, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.base.add(offset).cast()) }
    }
}

impl Drop for PerfBuffer {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `map`, and no borrow of it outlives `self`.
        unsafe { libc::munmap(self.base.cast(), self.page + self.size) };
    }
}
