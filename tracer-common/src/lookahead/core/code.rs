//! Reads the thread's code, one small window at a time.
//!
//! An architecture decodes a window into a block of instructions, and keeps that from trace to
//! trace. Each trace reads a block's window once, to see that the code is still the same.

use bytemuck::Zeroable;

use super::host::MemoryHost;
use super::memory::LINE;
use super::regions::Region;
use super::stop::StopReason;
use super::trace::{Core, Step};
use super::value::opaque;

const PAGE: u64 = 4096;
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
    /// The addresses that were last found to be executable.
    executable_start: u64,
    executable_size: u64,
    /// Not zero once the trace has stored into an executable mapping.
    may_have_changed: u64,
    /// How many bytes of `window` were read. The others are zero.
    pub readable: u64,
    /// The code from a multiple of eight on. The spare words let a decoder read past the end.
    pub window: [u64; 16],
}

impl Code {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.distrust();
        self.may_have_changed = 0;
    }

    /// Makes every block be checked again, the current one included.
    #[inline(always)]
    pub fn distrust(&mut self) {
        self.stamp += 1;
        (self.end, self.executable_size) = (0, 0);
    }

    /// Call this when the trace stores into an executable mapping.
    #[inline(always)]
    pub fn note_store(&mut self) {
        self.distrust();
        self.may_have_changed = 1;
    }
}

impl Core {
    /// Reads the window of the current instruction, as far as its page goes.
    #[inline(always)]
    pub(crate) fn read_window(&mut self, host: &mut impl MemoryHost) -> Step {
        let start = self.ip & !7;
        self.code.readable = readable_from(start);
        self.check_code(host, start)?;
        let is_present = if self.code.readable == WINDOW_BYTES {
            host.read(start, &mut self.code.window[..WINDOW_WORDS])
        } else {
            self.code.window[..WINDOW_WORDS].fill(opaque(0));
            let words = opaque(self.code.readable / 8) as usize % 8;
            host.read(start, &mut self.code.window[..words])
        };
        if !is_present {
            return self.stop(StopReason::PageNotPresent);
        }
        if self.code.may_have_changed != 0 {
            self.check_unchanged(start)?;
            self.check_unchanged(start.wrapping_add(WINDOW_BYTES - 1))?;
        }
        Ok(())
    }

    /// Adds two words of the next page to a window that ends with its own. That page is touched only
    /// once the thread is known to need it.
    #[inline(always)]
    pub(crate) fn extend_window(&mut self, host: &mut impl MemoryHost) -> Step {
        let (page, words) = (
            self.ip.wrapping_add(PAGE) & !(PAGE - 1),
            opaque(self.code.readable / 8) as usize % 8,
        );
        self.check_code(host, page)?;
        self.code.readable += 16;
        match host.read(page, &mut self.code.window[words..words + 2]) {
            true => Ok(()),
            false => self.stop(StopReason::PageNotPresent),
        }
    }

    /// Ends the trace unless the page of `address` can be executed, and is no alias.
    #[inline(always)]
    fn check_code(&mut self, host: &mut impl MemoryHost, address: u64) -> Step {
        if address.wrapping_sub(self.code.executable_start) < self.code.executable_size {
            return Ok(());
        }
        self.check_range(host, address, address.wrapping_add(1), Region::EXECUTABLE)?;
        // An alias can be a part of a mapping, so with those about, only this page is known.
        let found = self.found_region();
        (self.code.executable_start, self.code.executable_size) = match self.may_meet_aliases() {
            true => (address & !(PAGE - 1), PAGE),
            false => (found.start, found.end.wrapping_sub(found.start)),
        };
        Ok(())
    }

    #[inline(always)]
    fn check_unchanged(&mut self, address: u64) -> Step {
        match self.memory.may_have_changed(address & !(LINE - 1)) {
            true => self.stop(StopReason::StoreIntoCode),
            false => Ok(()),
        }
    }
}
