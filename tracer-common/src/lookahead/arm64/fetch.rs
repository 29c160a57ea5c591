//! Gets the current instruction. A trace reads each line of code once, and never trusts an earlier
//! trace's copy.

use bytemuck::Zeroable;

use super::host::{Host, Routine};
use super::machine::{Machine, Step};
use super::word::Word;
use crate::lookahead::core::code::WINDOW_WORDS;
use crate::lookahead::core::pages::Page;
use crate::lookahead::core::stop::StopReason;

const LINE_WORDS: usize = 4;
const LINE_BYTES: u64 = LINE_WORDS as u64 * 8;
const LINES: usize = 256;
const _: () = assert!(LINE_WORDS <= WINDOW_WORDS);

#[derive(Zeroable)]
#[repr(C)]
struct Line {
    address: u64,
    /// The stamp that the core's code had when the line was read.
    stamp: u64,
    is_guarded: bool,
    words: [u64; LINE_WORDS],
}

#[derive(Zeroable)]
#[repr(C)]
pub struct CodeLines([Line; LINES]);

impl CodeLines {
    #[inline(always)]
    fn line(&mut self, address: u64) -> &mut Line {
        &mut self.0[(address / LINE_BYTES) as usize % LINES]
    }
}

impl Machine {
    /// Sets `word` and `op` to the instruction at `ip`.
    #[inline(always)]
    pub(super) fn fetch(&mut self, host: &mut impl Host) -> Step {
        // A misaligned address keeps its lowest bits here, and so matches no line.
        let wanted = self.ip & !(LINE_BYTES - 4);
        let line = self.code.line(self.ip);
        if line.address != wanted || line.stamp != self.core.code.stamp {
            host.call(Routine::ReadCode, self, 0, 0)?;
        }
        let line = self.code.line(self.ip);
        let pair = line.words[(self.ip / 8) as usize % LINE_WORDS];
        self.word = Word((pair >> ((self.ip & 4) * 8)) as u32);
        self.is_guarded = line.is_guarded;
        self.find_op(host)
    }

    #[inline(always)]
    pub(super) fn read_code(&mut self, host: &mut impl Host) -> Step {
        if !self.ip.is_multiple_of(4) {
            return self.stop(StopReason::Fault);
        }
        // The core reads its window from its own `ip` on.
        self.core.ip = self.ip & !(LINE_BYTES - 1);
        self.core.read_window(host)?;
        let page = self.core.page(host, self.ip)?;
        let is_guarded = self.core.pages[page].page.has(Page::GUARDED_BY_BTI);
        let line = self.code.line(self.ip);
        (line.address, line.stamp) = (self.core.ip, self.core.code.stamp);
        line.is_guarded = is_guarded;
        for (kept, read) in line.words.iter_mut().zip(&self.core.code.window) {
            *kept = *read;
        }
        self.core.ip = self.ip;
        Ok(())
    }
}
