//! The thread's data as the trace sees it. A load reads the thread's own page, unless the trace has
//! stored into that cache line. Stores go to private copies of their lines.

use core::hint::cold_path;

use bytemuck::Zeroable;

use super::host::{MemoryHost, MemoryRoutine};
use super::pages::{PAGE, Page};
use super::regions::Region;
use super::stop::StopReason;
use super::trace::{Core, Step};
use super::value::{
    EACH_BYTE, Value, byte_signs, forget_what_was_read, funnel, low_bytes, nonzero_bytes, opaque,
};

/// The bytes in a cache line.
pub const LINE: u64 = 64;
const LINES: usize = 256;

#[derive(Zeroable)]
#[repr(C)]
struct Line {
    /// One bit for each byte.
    unknown: u64,
    words: [u64; 8],
}

impl Line {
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

    /// The word that holds all of an operand, if there is one and the line is wholly known.
    #[inline(always)]
    fn plain_word(&mut self, address: u64, size: u64) -> Option<&mut u64> {
        let overhang = (address % 8 + size).wrapping_sub(1) / 8;
        (overhang | self.unknown == 0).then_some(&mut self.words[(address / 8) as usize % 8])
    }
}

/// The bit of a page's `written` that stands for the line of `address`.
#[inline(always)]
pub(super) fn line_bit(address: u64) -> u64 {
    1 << (address / LINE % (PAGE / LINE))
}

/// The trace's stores.
#[derive(Zeroable)]
#[repr(C)]
pub struct Memory {
    used: u64,
    /// It is 1 if any range is lost.
    has_lost: u64,
    /// For each half of the address space, a range that stores too long to follow have overwritten.
    lost: [[u64; 2]; 2],
    lines: [Line; LINES],
    /// For each line of each page, which of `lines` is its copy. It counts only for written lines.
    copies: [[u8; (PAGE / LINE) as usize]; 256],
}

impl Memory {
    #[inline(always)]
    pub fn clear(&mut self) {
        (self.used, self.has_lost) = (0, 0);
        self.lost = [[opaque(u64::MAX), opaque(0)]; 2];
    }

    #[inline(always)]
    fn copy_number(&mut self, page: u8, address: u64) -> &mut u8 {
        &mut self.copies[usize::from(page)][(address / LINE % (PAGE / LINE)) as usize]
    }

    #[inline(always)]
    fn copy(&mut self, page: u8, address: u64) -> &mut Line {
        let number = *self.copy_number(page, address);
        &mut self.lines[usize::from(number)]
    }

    #[inline(always)]
    pub(super) fn is_lost(&self, address: u64, size: u64) -> bool {
        let [start, end] = self.lost[(address >> 63) as usize];
        address < end && address.wrapping_add(size) > start
    }

    #[inline(always)]
    fn lose(&mut self, start: u64, end: u64) {
        let lost = &mut self.lost[(start >> 63) as usize];
        (*lost, self.has_lost) = ([lost[0].min(start), lost[1].max(end)], 1);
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

    /// [`Self::load`], with the commonest cases in line. Where returns are guarded against
    /// speculation, a call costs as much as the rest of an instruction.
    #[inline(always)]
    pub(crate) fn load_quickly(
        &mut self,
        host: &mut impl MemoryHost,
        address: u64,
        size: u64,
    ) -> Step<Value> {
        let page = self.page_with(host, address, Page::READABLE)?;
        let crosses_line = (address % LINE + size).wrapping_sub(1) / LINE;
        if crosses_line | self.memory.has_lost == 0 {
            if self.pages[page].written & line_bit(address) == 0 {
                return self.read(host, page, address, size);
            }
            if let Some(word) = self.memory.copy(page, address).plain_word(address, size) {
                return Ok(Value::known(*word >> (address % 8 * 8) & low_bytes(size)));
            }
        }
        cold_path();
        self.load(host, Value::known(address), size)
    }

    /// Likewise for [`Self::store`].
    #[inline(always)]
    pub(crate) fn store_quickly(
        &mut self,
        host: &mut impl MemoryHost,
        address: u64,
        size: u64,
        value: Value,
    ) -> Step {
        let page = self.page_to_write(host, address)?;
        if value.is_known()
            && let Some(word) = self.memory.copy(page, address).plain_word(address, size)
        {
            let shift = address % 8 * 8;
            *word ^= (*word ^ value.bits << shift) & low_bytes(size) << shift;
            return Ok(());
        }
        cold_path();
        self.store(host, Value::known(address), size, value)
    }

    /// Stores unknown bytes into a range of any length.
    #[inline(always)]
    pub(crate) fn lose_memory(&mut self, host: &mut impl MemoryHost, start: u64, end: u64) -> Step {
        self.check_range(host, start, end, Region::WRITABLE)?;
        if self.region.has(Region::EXECUTABLE) {
            self.code.distrust();
        }
        // Only the pages tell which other addresses show a shared range.
        if self.region.has(Region::SHARED) {
            if end.wrapping_sub(start) > 2 * PAGE {
                return self.stop(StopReason::Aliased);
            }
            for address in [start, start.midpoint(end), end.wrapping_sub(1)] {
                self.page_to_write(host, address)?;
            }
        }
        self.pace.add_operations(end.wrapping_sub(start) / 8);
        self.memory.lose(start, end);
        Ok(())
    }

    /// Like [`Self::lose_memory`] for a range within one page, which needs no mapping.
    #[inline(always)]
    pub(crate) fn lose_in_page(
        &mut self,
        host: &mut impl MemoryHost,
        start: u64,
        end: u64,
    ) -> Step {
        self.pace.add_operations(end.wrapping_sub(start) / 8);
        self.memory.lose(start, end);
        self.page_to_write(host, start).map(drop)
    }

    /// Makes unknown the bytes of the line of `address` that have their bit in `bytes`.
    #[inline(always)]
    pub(crate) fn forget_in_line(
        &mut self,
        host: &mut impl MemoryHost,
        address: u64,
        bytes: u64,
    ) -> Step {
        let page = self.page_to_write(host, address)?;
        self.memory.copy(page, address).unknown |= bytes;
        Ok(())
    }

    /// Whether the trace may have stored into the line of `address`.
    #[inline(always)]
    pub fn may_have_stored_into(&mut self, address: u64) -> bool {
        let page = self.pages.number_of(address);
        self.memory.is_lost(address, 1)
            || page.is_none_or(|page| self.pages[page].written & line_bit(address) != 0)
    }

    #[cfg(all(test, target_arch = "x86_64"))]
    pub(crate) fn written_lines(&self) -> impl Iterator<Item = u64> {
        self.pages.iter().flat_map(|(start, visit)| {
            let lines = (start..=start | (PAGE - 1)).step_by(LINE as usize);
            lines.filter(|line| visit.written & line_bit(*line) != 0)
        })
    }

    /// Reads bytes of one line from the thread's own page.
    #[inline(always)]
    fn read(
        &mut self,
        host: &mut impl MemoryHost,
        page: u8,
        address: u64,
        size: u64,
    ) -> Step<Value> {
        self.work.reads += 1;
        // The host reads a whole word. Near a line's end, that is the word that ends with the bytes.
        let before = (address % LINE + 7) / LINE * 8_u64.wrapping_sub(size) % 8;
        let at = self.pages[page].page.frame | (address % PAGE);
        match host.read_word(at.wrapping_sub(before)) {
            Some(word) => Ok(Value::known(word >> (before * 8) & low_bytes(size))),
            None => self.stop(StopReason::PageNotPresent),
        }
    }

    #[inline(always)]
    pub(super) fn load_bytes(
        &mut self,
        host: &mut impl MemoryHost,
        address: u64,
        size: u64,
    ) -> Step {
        let room = LINE - address % LINE;
        self.transfer = self.load_in_line(host, address, size.min(room))?;
        if size > room {
            let rest = self.load_in_line(host, address.wrapping_add(room), size - room)?;
            self.transfer = rest
                .shift_left(room * 8)
                .merge(low_bytes(room), self.transfer);
        }
        // The bytes were read all the same, since the lost range can span pages that would fault.
        if self.memory.is_lost(address, size) {
            self.transfer = Value::UNKNOWN;
        }
        Ok(())
    }

    #[inline(always)]
    fn load_in_line(&mut self, host: &mut impl MemoryHost, address: u64, size: u64) -> Step<Value> {
        let page = self.page_with(host, address, Page::READABLE)?;
        match self.pages[page].written & line_bit(address) {
            0 => self.read(host, page, address, size),
            _ => Ok(self.memory.copy(page, address).get(address, size)),
        }
    }

    #[inline(always)]
    pub(super) fn store_bytes(
        &mut self,
        host: &mut impl MemoryHost,
        address: u64,
        size: u64,
    ) -> Step {
        let (mut address, mut size) = (address, size);
        for _line in 0..2 {
            let page = self.page_to_write(host, address)?;
            let here = opaque(size.min(LINE - opaque(address) % LINE));
            self.memory
                .copy(page, address)
                .set(address, here, self.transfer);
            if here == size {
                break;
            }
            forget_what_was_read();
            self.transfer = self.transfer.shift_right(here * 8);
            (address, size) = (address.wrapping_add(here), size.wrapping_sub(here));
        }
        Ok(())
    }

    /// The page that holds `address`, once the trace has a copy of that line.
    #[inline(always)]
    fn page_to_write(&mut self, host: &mut impl MemoryHost, address: u64) -> Step<u8> {
        let page = self.page(host, address)?;
        if self.pages[page].written & line_bit(address) == 0 {
            cold_path();
            host.call_memory(MemoryRoutine::CopyLine, self, address, page.into())?;
        }
        Ok(page)
    }

    /// Prepares for the first store into the line that holds `address`, which is in `page`.
    #[inline(always)]
    pub(super) fn copy_line(&mut self, host: &mut impl MemoryHost, address: u64, page: u8) -> Step {
        if address / LINE == self.switch_line {
            return self.stop(StopReason::ContextSwitch);
        }
        if !self.pages[page].page.has(Page::CLAIMED) {
            self.claim_page(host, address, page)?;
            forget_what_was_read();
        }
        if self.pages[page].page.has(Page::EXECUTABLE) {
            self.code.distrust();
        }
        let Ok(number) = u8::try_from(self.memory.used) else {
            return self.stop(StopReason::StoreBufferFull);
        };
        self.spend(1);
        self.work.reads += 1;
        self.memory.used += 1;
        *self.memory.copy_number(page, address) = number;
        let (visit, line) = (
            &mut self.pages[page],
            &mut self.memory.lines[usize::from(number)],
        );
        visit.written |= line_bit(address);
        line.unknown = 0;
        match host.read(
            visit.page.frame | (address % PAGE / LINE * LINE),
            &mut line.words,
        ) {
            true => Ok(()),
            false => self.stop(StopReason::PageNotPresent),
        }
    }
}
