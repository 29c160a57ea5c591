//! Fetches instructions, through a small cache of the thread's code that lasts for one trace.

use bytemuck::Zeroable;

use super::host::{Host, Routine};
use super::machine::{Machine, Step};
use super::memory::LINE;
use super::stop::StopReason;
use super::value::funnel;

const PAGE: u64 = 4096;
const CHUNK: u64 = 256;
const CHUNKS: usize = 16;
/// A chunk is read with this many bytes of the next, for an instruction that straddles the two.
const TAIL: u64 = 16;
const CHUNK_WORDS: usize = CHUNK as usize / 8;

#[derive(Zeroable)]
struct Chunk {
    /// The address just past what was read, or 0 if nothing was.
    end: u64,
    start: u64,
    words: [u64; CHUNK_WORDS + TAIL as usize / 8],
}

/// A direct-mapped cache of code. No byte in it has been stored to.
#[derive(Zeroable)]
pub struct Code([Chunk; CHUNKS]);

impl Code {
    /// No chunk starts at an odd address.
    const EMPTY: u64 = 1;

    #[inline(always)]
    pub fn clear(&mut self) {
        for chunk in &mut self.0 {
            chunk.start = Self::EMPTY;
        }
    }

    #[inline(always)]
    fn slot(&mut self, address: u64) -> &mut Chunk {
        &mut self.0[(address / CHUNK) as usize % CHUNKS]
    }

    #[inline(always)]
    fn has_chunk(&mut self, address: u64) -> bool {
        self.slot(address).start == address & !(CHUNK - 1)
    }

    /// Whether any of the line that starts at `address` is in the cache.
    #[inline(always)]
    pub fn has_line(&mut self, address: u64) -> bool {
        self.has_chunk(address) || self.has_chunk(address.wrapping_sub(TAIL))
    }
}

impl Machine {
    /// Decodes the instruction at `self.ip` into `self.instruction`. Says whether that is done, or
    /// must be tried again now that more code has been read.
    #[inline(always)]
    pub(super) fn fetch(&mut self, host: &mut impl Host) -> Step<bool> {
        let ip = self.ip;
        if !self.code.has_chunk(ip) {
            host.call(Routine::ReadCode, self, ip, 0)?;
        }
        let chunk = self.code.slot(ip);
        let (index, end) = ((ip / 8) as usize % CHUNK_WORDS, chunk.end);
        let low = funnel(chunk.words[index], chunk.words[index + 1], ip);
        let high = funnel(chunk.words[index + 1], chunk.words[index + 2], ip);
        match self.decoded.next(low, high) {
            Some(instruction) => self.instruction = *instruction,
            None => host.call(Routine::Decode, self, low, high)?,
        }
        if self.ip.wrapping_add(self.instruction.length.into()) > end {
            // The next page is touched only now that the thread is known to need it.
            host.call(Routine::ReadCode, self, self.ip, 1)?;
            return Ok(false);
        }
        Ok(true)
    }

    /// Reads the chunk around `address`. If its tail is in another page, that is read only when
    /// `next_page` is not zero.
    #[inline(always)]
    pub(super) fn read_code(&mut self, host: &mut impl Host, address: u64, next_page: u64) -> Step {
        self.spend(2);
        let start = address & !(CHUNK - 1);
        let tail = start.wrapping_add(CHUNK);
        let chunk = self.code.slot(address);
        chunk.start = start;
        chunk.end = tail.wrapping_add(TAIL);
        let present = if !tail.is_multiple_of(PAGE) {
            host.read(start, &mut chunk.words)
        } else if next_page != 0 {
            host.read(tail, &mut chunk.words[CHUNK_WORDS..])
        } else {
            chunk.end = tail;
            host.read(start, &mut chunk.words[..CHUNK_WORDS])
        };
        if !present {
            return self.stop(StopReason::PageNotPresent);
        }
        for line in 0..=CHUNK / LINE {
            if self
                .memory
                .may_have_changed(start.wrapping_add(line * LINE))
            {
                return self.stop(StopReason::StoreIntoCode);
            }
        }
        Ok(())
    }
}
