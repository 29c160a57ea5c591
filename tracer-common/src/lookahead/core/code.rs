//! Reads the thread's code, one small window at a time.
//!
//! An architecture decodes a window into a block of instructions, and keeps that from trace to
//! trace. Each trace reads a block's window once, to see that the code is still the same.

use bytemuck::Zeroable;

use super::host::MemoryHost;
use super::memory::line_bit;
use super::pages::{PAGE, Page};
use super::stop::StopReason;
use super::trace::{Core, Step};
use super::value::opaque;

pub const WINDOW_WORDS: usize = 6;
pub const WINDOW_BYTES: u64 = WINDOW_WORDS as u64 * 8;

/// How many bytes of the window at `start` lie in that address's page.
#[inline(always)]
pub fn readable_from(start: u64) -> u64 {
    (PAGE - start % PAGE).min(WINDOW_BYTES)
}

#[derive(Zeroable)]
#[repr(C)]
pub struct Code {
    /// The blocks with this stamp have been compared with the thread's code, and are still right.
    pub stamp: u64,
    /// Where the next instruction is in the architecture's cache. It counts only while it is below
    /// `end`.
    pub next: u64,
    pub end: u64,
    /// How many bytes of `window` were read. The others are zero.
    pub readable: u64,
    /// The code from a multiple of eight on. The spare words let a decoder read past the end.
    pub window: [u64; 16],
}

impl Code {
    /// Makes every block be checked again, the current one included.
    #[inline(always)]
    pub fn distrust(&mut self) {
        self.stamp += 1;
        self.end = 0;
    }
}

impl Core {
    /// Reads the window of the current instruction, as far as its page goes.
    #[inline(always)]
    pub(crate) fn read_window(&mut self, host: &mut impl MemoryHost) -> Step {
        let start = self.ip & !7;
        self.code.readable = readable_from(start);
        if self.code.readable == WINDOW_BYTES {
            return self.read_whole_window(host);
        }
        let at = self.find_code(host, start, self.code.readable)?;
        self.code.window[..WINDOW_WORDS].fill(opaque(0));
        for (index, offset) in (0..WINDOW_WORDS - 1).zip((0..).step_by(8)) {
            if offset < self.code.readable
                && !host.read(
                    at.wrapping_add(offset),
                    &mut self.code.window[index..=index],
                )
            {
                return self.stop(StopReason::PageNotPresent);
            }
        }
        Ok(())
    }

    /// Likewise, for a window that lies in one page.
    #[inline(always)]
    pub(crate) fn read_whole_window(&mut self, host: &mut impl MemoryHost) -> Step {
        let at = self.find_code(host, self.ip & !7, WINDOW_BYTES)?;
        match host.read(at, &mut self.code.window[..WINDOW_WORDS]) {
            true => Ok(()),
            false => self.stop(StopReason::PageNotPresent),
        }
    }

    /// Adds two words of the next page to a window that ends with its own. That page is touched only
    /// once the thread is known to need it.
    #[inline(always)]
    pub(crate) fn extend_window(&mut self, host: &mut impl MemoryHost) -> Step {
        let at = self.find_code(host, self.ip.wrapping_add(PAGE) & !(PAGE - 1), 16)?;
        let words = opaque(self.code.readable / 8) as usize % 8;
        self.code.readable += 16;
        match host.read(at, &mut self.code.window[words..words + 2]) {
            true => Ok(()),
            false => self.stop(StopReason::PageNotPresent),
        }
    }

    /// Where the host reads the `size` bytes of code at `start`, which lie in one page. Ends the
    /// trace unless they can run, and are as the trace found them.
    #[inline(always)]
    fn find_code(&mut self, host: &mut impl MemoryHost, start: u64, size: u64) -> Step<u64> {
        self.work.reads += 1;
        let page = self.page_with(host, start, Page::EXECUTABLE)?;
        let lines = line_bit(start) | line_bit(start.wrapping_add(size).wrapping_sub(1));
        if self.pages[page].written & lines != 0 || self.memory.is_lost(start, size) {
            return self.stop(StopReason::StoreIntoCode);
        }
        Ok(self.pages[page].page.frame | (start % PAGE))
    }
}
