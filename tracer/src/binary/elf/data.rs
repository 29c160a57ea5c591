//! Reads an ELF file's data by address, as the program sees it.

use anyhow::{Context, Result, ensure};
use object::elf;

use super::{Elf, LE, Segment, entries};
use crate::model::Vaddr;

impl Elf {
    /// Exactly `size` bytes from an address.
    pub(crate) fn read_at(&self, vaddr: Vaddr, size: u64) -> Result<Vec<u8>> {
        let (offset, left) = self
            .position(vaddr)
            .context("an address is outside the file")?;
        ensure!(size <= left, "a table runs past the end of its segment");
        self.peek(offset, size, left)
    }

    /// A segment's bytes, with its pointers as they would be if nothing moved the file. Some
    /// linkers leave those only in the relocations.
    pub(crate) fn relocated(&self, segment: &Segment) -> Result<Vec<u8>> {
        let mut bytes = self.bytes(segment.offset, segment.size)?;
        let table = self.section(".rela.dyn").or_else(|| self.section(".rela"));
        let Some(table) = table.filter(|_| self.is_64) else {
            return Ok(bytes);
        };
        for entry in entries::<elf::Rela64<object::LittleEndian>>(&self.read(table)?) {
            let at = entry.r_offset.get(LE).wrapping_sub(segment.vaddr.0) as usize;
            if matches!(
                entry.r_type(LE, false),
                elf::R_X86_64_RELATIVE | elf::R_AARCH64_RELATIVE
            ) && let Some(word) = bytes.get_mut(at..).and_then(<[u8]>::first_chunk_mut)
            {
                *word = entry.r_addend.get(LE).to_le_bytes();
            }
        }
        Ok(bytes)
    }

    /// The size of a pointer, in bytes.
    pub(crate) fn word_size(&self) -> usize {
        if self.is_64 { 8 } else { 4 }
    }
}
