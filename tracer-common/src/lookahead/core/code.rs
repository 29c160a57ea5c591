//! Fetches instructions, through a small cache of the thread's code that lasts for one trace.

use bytemuck::Zeroable;

use super::host::{MemoryHost, MemoryRoutine};
use super::memory::LINE;
use super::regions::Region;
use super::stop::StopReason;
use super::trace::{Core, Step};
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

/// The sixteen bytes at the current instruction.
pub struct Fetched {
    pub low: u64,
    pub high: u64,
    /// The bytes from this address on are rubbish, until [`Core::fetch_next_page`] is called.
    pub end: u64,
}

impl Core {
    #[inline(always)]
    pub(crate) fn fetch(&mut self, host: &mut impl MemoryHost) -> Step<Fetched> {
        let ip = self.ip;
        if !self.code.has_chunk(ip) {
            host.call_memory(MemoryRoutine::ReadCode, self, ip, 0)?;
        }
        let chunk = self.code.slot(ip);
        let index = (ip / 8) as usize % CHUNK_WORDS;
        Ok(Fetched {
            low: funnel(chunk.words[index], chunk.words[index + 1], ip),
            high: funnel(chunk.words[index + 1], chunk.words[index + 2], ip),
            end: chunk.end,
        })
    }

    /// Reads the rest of an instruction that runs into the next page. That page is touched only
    /// once the thread is known to need it.
    #[inline(always)]
    pub(crate) fn fetch_next_page(&mut self, host: &mut impl MemoryHost) -> Step {
        host.call_memory(MemoryRoutine::ReadCode, self, self.ip, 1)
    }

    /// Reads the chunk around `address`. If its tail is in another page, that is read only when
    /// `next_page` is not zero.
    #[inline(always)]
    pub(super) fn read_code(
        &mut self,
        host: &mut impl MemoryHost,
        address: u64,
        next_page: u64,
    ) -> Step {
        self.spend(2);
        let start = address & !(CHUNK - 1);
        let tail = start.wrapping_add(CHUNK);
        let needed = if next_page == 0 { start } else { tail };
        self.check_range(host, needed, needed.wrapping_add(1), Region::EXECUTABLE)?;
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
