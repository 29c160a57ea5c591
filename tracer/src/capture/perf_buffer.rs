//! The memory that the kernel shares for a perf event's records.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::abi::record::Header;

/// Where `data_head` and `data_tail` are in the first page.
const HEAD: usize = 1024;
const TAIL: usize = 1032;

/// A control page, and behind it a ring of records.
pub struct PerfBuffer {
    base: *mut u8,
    page: usize,
    size: usize,
}

// SAFETY: the mapping belongs to this value alone, and is valid on any thread.
unsafe impl Send for PerfBuffer {}

pub fn page_size() -> usize {
    let size = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE);
    size.ok().flatten().map_or(4096, |size| size as usize)
}

impl PerfBuffer {
    /// Maps a ring of at least `size` bytes.
    pub fn map(event: BorrowedFd<'_>, size: usize) -> io::Result<Self> {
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

    /// Hands each waiting record to `take`, and gives their room back to the kernel.
    pub fn drain<E>(&mut self, mut take: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let head = self.position(HEAD).load(Ordering::Acquire);
        let tail = self.position(TAIL).load(Ordering::Relaxed);
        let (start, len) = (
            tail as usize % self.size,
            (head.wrapping_sub(tail) as usize).min(self.size),
        );
        let before_wrap = len.min(self.size - start);
        // SAFETY: both parts lie in the ring, and the kernel leaves them alone until the tail moves.
        let waiting = unsafe {
            let ring = self.base.add(self.page);
            let first = std::slice::from_raw_parts(ring.add(start), before_wrap);
            [first, std::slice::from_raw_parts(ring, len - before_wrap)].concat()
        };
        self.position(TAIL).store(head, Ordering::Release);

        let mut rest = waiting.as_slice();
        while let Some(header) = Header::peek(rest)
            && let Some(record) = rest.split_off(..usize::from(header.size).max(Header::LEN))
        {
            take(record)?;
        }
        Ok(())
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
