//! The thread's data as the trace sees it: a private copy of each line that it touches, which
//! serves as both read cache and store buffer.

use bytemuck::Zeroable;

use super::host::{MemoryHost, MemoryRoutine};
use super::regions::Region;
use super::stop::StopReason;
use super::trace::{Core, Step};
use super::value::{EACH_BYTE, Value, byte_signs, funnel, low_bytes, nonzero_bytes};

/// Memory is read a cache line at a time: no more than the thread itself is about to fetch.
pub const LINE: u64 = 64;
const LINES: usize = 256;
/// Once this many lines are in use, the rest are saved for stores.
const LINES_FOR_LOADS: u64 = 160;
/// The number of the spare line, which serves a single load. This number also marks the end of a
/// chain.
const SCRATCH: u8 = u8::MAX;
const BUCKETS: usize = 1024;
const LONGEST_CHAIN: usize = 4;

#[derive(Zeroable)]
struct Line {
    /// The line's address, plus [`Line::WRITTEN`] or [`Line::FORGOTTEN`].
    tag: u64,
    /// One bit for each byte.
    unknown: u64,
    words: [u64; 8],
}

impl Line {
    const WRITTEN: u64 = 1;
    /// A line with this bit stays in its chain, but matches no address.
    const FORGOTTEN: u64 = 2;

    /// The `size` bytes at `address`, which do not go past the line's end.
    #[inline(always)]
    fn get(&self, address: u64, size: u64) -> Value {
        let word = (address / 8) as usize;
        let bits = funnel(self.words[word % 8], self.words[(word + 1) % 8], address);
        let unknown = match self.unknown >> (address % LINE) & 0xff {
            0 => 0,
            bytes => {
                let one_bit_each = (bytes * EACH_BYTE) & 0x8040_2010_0804_0201;
                (nonzero_bytes(one_bit_each) >> 7 & EACH_BYTE) * 0xff
            }
        };
        Value { bits, unknown }.truncate(size)
    }

    #[inline(always)]
    fn set(&mut self, address: u64, size: u64, value: Value) {
        let (word, shift, mask) = ((address / 8) as usize, address % 8 * 8, low_bytes(size));
        let first = &mut self.words[word % 8];
        *first ^= (*first ^ value.bits << shift) & mask << shift;
        let second = &mut self.words[(word + 1) % 8];
        *second ^= (*second ^ value.bits >> 1 >> (63 - shift)) & mask >> 1 >> (63 - shift);
        let bytes = ((1 << (size & 15)) - 1) << (address % LINE);
        let unknown = byte_signs(nonzero_bytes(value.unknown)) << (address % LINE);
        self.unknown ^= (self.unknown ^ unknown) & bytes;
    }
}

/// A hash table of lines. Its buckets are never cleared: one counts only if it names a line that
/// is in use and belongs there.
#[derive(Zeroable)]
#[repr(C)]
pub struct Memory {
    used: u64,
    /// The line that [`Core::find_line`] found.
    found: u8,
    /// A range that stores too long to follow have overwritten.
    lost_start: u64,
    lost_end: u64,
    buckets: [u8; BUCKETS],
    next_in_chain: [u8; LINES],
    lines: [Line; LINES],
}

#[inline(always)]
fn bucket(address: u64) -> usize {
    ((address / LINE).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54) as usize % BUCKETS
}

impl Memory {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.used = 0;
        self.lost_start = u64::MAX;
        self.lost_end = 0;
    }

    #[inline(always)]
    fn line(&mut self, number: u8) -> &mut Line {
        &mut self.lines[usize::from(number)]
    }

    #[inline(always)]
    fn chain(&mut self, address: u64) -> u8 {
        let head = self.buckets[bucket(address)];
        let valid = u64::from(head) < self.used && bucket(self.line(head).tag) == bucket(address);
        if valid { head } else { SCRATCH }
    }

    /// Looks for the line that starts at `start`. The error says whether its chain has room.
    #[inline(always)]
    fn search(&mut self, start: u64) -> Result<u8, bool> {
        let mut number = self.chain(start);
        for _ in 0..LONGEST_CHAIN {
            if number == SCRATCH {
                return Err(true);
            }
            if self.line(number).tag & !Line::WRITTEN == start {
                return Ok(number);
            }
            number = self.next_in_chain[usize::from(number)];
        }
        Err(false)
    }

    #[inline(always)]
    fn is_lost(&self, address: u64, size: u64) -> bool {
        address < self.lost_end && address.wrapping_add(size) > self.lost_start
    }

    /// The word that holds all of an operand, if its line is first in its chain, wholly known, and
    /// written before. `waived` is [`Line::WRITTEN`] if the last does not matter.
    #[inline(always)]
    fn plain_word(&mut self, address: Value, size: u64, waived: u64) -> Option<&mut u64> {
        let number = self.buckets[bucket(address.bits)];
        let (in_use, lost) = (u64::from(number) < self.used, self.lost_end);
        let line = self.line(number);
        let mismatch = (line.tag | waived) ^ (address.bits & !(LINE - 1) | Line::WRITTEN);
        let overhang = (address.bits % 8 + size).wrapping_sub(1) / 8;
        let plain = in_use && mismatch | overhang | line.unknown | address.unknown | lost == 0;
        plain.then_some(&mut line.words[(address.bits / 8) as usize % 8])
    }

    /// Makes the trace read again each line that it has not stored into.
    #[inline(always)]
    pub fn forget_unwritten_lines(&mut self) {
        for (line, number) in self.lines.iter_mut().zip(0..) {
            if number >= self.used {
                break;
            }
            line.tag |= (!line.tag & Line::WRITTEN) * Line::FORGOTTEN;
        }
    }

    #[cfg(all(test, target_arch = "x86_64"))]
    pub fn written_lines(&self) -> impl Iterator<Item = u64> {
        let tags = self.lines[..self.used as usize].iter().map(|line| line.tag);
        tags.filter(|tag| tag & Line::WRITTEN != 0)
            .map(|tag| tag - Line::WRITTEN)
    }

    /// Whether the trace may have stored into the line that starts at `start`.
    #[inline(always)]
    pub fn may_have_changed(&mut self, start: u64) -> bool {
        self.is_lost(start, LINE)
            || self
                .search(start)
                .is_ok_and(|number| self.line(number).tag & Line::WRITTEN != 0)
    }
}

impl Core {
    /// Loads 1 to 8 bytes. An unknown address ends the trace, since the load might fault.
    #[inline(always)]
    pub(crate) fn load(
        &mut self,
        host: &mut impl MemoryHost,
        address: Value,
        size: u64,
    ) -> Step<Value> {
        if !address.is_known() {
            return self.stop(StopReason::UnknownLoad);
        }
        host.call_memory(MemoryRoutine::Load, self, address.bits, size)?;
        Ok(self.transfer)
    }

    /// Stores 1 to 8 bytes.
    #[inline(always)]
    pub(crate) fn store(
        &mut self,
        host: &mut impl MemoryHost,
        address: Value,
        size: u64,
        value: Value,
    ) -> Step {
        if !address.is_known() {
            return self.stop(StopReason::UnknownStore);
        }
        self.transfer = value;
        host.call_memory(MemoryRoutine::Store, self, address.bits, size)
    }

    /// [`Self::load`], with the commonest case in line. Where returns are guarded against
    /// speculation, a call costs as much as the rest of an instruction.
    #[inline(always)]
    pub(crate) fn load_quickly(
        &mut self,
        host: &mut impl MemoryHost,
        address: Value,
        size: u64,
    ) -> Step<Value> {
        if let Some(word) = self.memory.plain_word(address, size, Line::WRITTEN) {
            return Ok(Value::known(
                *word >> (address.bits % 8 * 8) & low_bytes(size),
            ));
        }
        self.load(host, address, size)
    }

    /// Likewise for [`Self::store`].
    #[inline(always)]
    pub(crate) fn store_quickly(
        &mut self,
        host: &mut impl MemoryHost,
        address: Value,
        size: u64,
        value: Value,
    ) -> Step {
        if value.is_known()
            && let Some(word) = self.memory.plain_word(address, size, 0)
        {
            let shift = address.bits % 8 * 8;
            *word ^= (*word ^ value.bits << shift) & low_bytes(size) << shift;
            return Ok(());
        }
        self.store(host, address, size, value)
    }

    /// Stores unknown bytes into a range of any length.
    #[inline(always)]
    pub(crate) fn lose_memory(&mut self, host: &mut impl MemoryHost, start: u64, end: u64) -> Step {
        self.check_store(host, start, end)?;
        self.memory.lost_start = self.memory.lost_start.min(start);
        self.memory.lost_end = self.memory.lost_end.max(end);

        Ok(())
    }

    #[inline(always)]
    pub(super) fn load_bytes(
        &mut self,
        host: &mut impl MemoryHost,
        address: u64,
        size: u64,
    ) -> Step {
        self.transfer = self.first_line(host, address, false)?.get(address, size);
        let room = LINE - address % LINE;
        if size > room {
            let rest = self
                .line(host, address.wrapping_add(room), false)?
                .get(0, size - room);
            let loaded = &mut self.transfer;
            *loaded = rest.shift_left(room * 8).merge(low_bytes(room), *loaded);
        }
        // The line was read all the same, since the lost range can span pages that would fault.
        if self.memory.is_lost(address, size) {
            self.transfer = Value::UNKNOWN;
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn store_bytes(
        &mut self,
        host: &mut impl MemoryHost,
        address: u64,
        size: u64,
    ) -> Step {
        let value = self.transfer;
        let room = LINE - address % LINE;
        self.first_line(host, address, true)?
            .set(address, size.min(room), value);
        if size > room {
            let rest = value.shift_right(room * 8);
            self.line(host, address.wrapping_add(room), true)?
                .set(0, size - room, rest);
        }
        Ok(())
    }

    /// The line of an access's first byte. The search is in line, since it is needed in most calls.
    #[inline(always)]
    fn first_line(
        &mut self,
        host: &mut impl MemoryHost,
        address: u64,
        writing: bool,
    ) -> Step<&mut Line> {
        let start = address & !(LINE - 1);
        let mut number = self.memory.buckets[bucket(address)];
        let tag = self.memory.line(number).tag | if writing { 0 } else { Line::WRITTEN };
        if tag != start | Line::WRITTEN || u64::from(number) >= self.memory.used {
            self.find_line(host, start, writing)?;
            number = self.memory.found;
        }
        Ok(self.memory.line(number))
    }

    /// The line that an access runs on into. `start` is its address.
    #[inline(always)]
    fn line(&mut self, host: &mut impl MemoryHost, start: u64, writing: bool) -> Step<&mut Line> {
        host.call_memory(MemoryRoutine::FindLine, self, start, writing.into())?;
        Ok(self.memory.line(self.memory.found))
    }

    /// Finds a line by searching its chain, or else reads it from the thread's memory.
    #[inline(always)]
    pub(super) fn find_line(
        &mut self,
        host: &mut impl MemoryHost,
        start: u64,
        writing: bool,
    ) -> Step {
        if writing {
            self.check_store(host, start, start.wrapping_add(LINE))?;
        } else if self.may_meet_aliases() {
            self.check_range(host, start, start.wrapping_add(LINE), Region::READABLE)?;
        }
        match self.memory.search(start) {
            Ok(number) => self.memory.found = number,
            Err(chain_has_room) => self.read_line(host, start, writing, chain_has_room)?,
        }
        if writing {
            self.memory.line(self.memory.found).tag |= Line::WRITTEN;
        }
        Ok(())
    }

    #[inline(always)]
    fn read_line(
        &mut self,
        host: &mut impl MemoryHost,
        start: u64,
        writing: bool,
        chain_has_room: bool,
    ) -> Step {
        self.spend(2);
        let memory = &mut self.memory;
        let limit = if writing {
            SCRATCH.into()
        } else {
            LINES_FOR_LOADS
        };
        if chain_has_room && memory.used < limit {
            memory.found = memory.used as u8;
            memory.next_in_chain[usize::from(memory.found)] = memory.chain(start);
            memory.buckets[bucket(start)] = memory.found;
            memory.used += 1;
        } else if writing {
            return self.stop(StopReason::StoreBufferFull);
        } else {
            memory.found = SCRATCH;
        }
        let line = memory.line(memory.found);
        line.tag = start;
        line.unknown = 0;
        if host.read(start, &mut line.words) {
            Ok(())
        } else {
            self.stop(StopReason::PageNotPresent)
        }
    }
}
