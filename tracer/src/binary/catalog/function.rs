//! The one meaning of "function", which every report and export uses.
//!
//! A function is the code that one symbol covers. Where no symbol covers an offset, it is the code
//! that one entry of `.eh_frame` covers, since stripping a binary leaves that section in place.

use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};

use crate::binary::Binary;
use crate::model::{Arch, FileOffset, Vaddr};

impl Binary {
    /// The code of the function that holds `offset`, if a symbol or `.eh_frame` gives its bounds.
    pub(crate) fn function(&self, offset: FileOffset) -> Option<Range<FileOffset>> {
        if let Ok(symbol) = self.symbol(offset) {
            return Some(symbol.range.clone());
        }
        // The file may yet be found through a later mapping, so a failure is not remembered.
        self.image().ok()?;
        let ranges = self
            .unwind_ranges
            .get_or_init(|| unwind_ranges(self).unwrap_or_default());
        let before = ranges.partition_point(|range| range.start <= offset);
        let entry = ranges[..before].last().filter(|range| offset < range.end)?;
        // One entry can cover named code too, as that of the PLT does. The named part is left out.
        let unnamed = self.stretch(offset);
        Some(entry.start.max(unnamed.start)..entry.end.min(unnamed.end))
    }

    /// The name of the function that holds `offset`. A function without a symbol is called
    /// `BINARY+0xADDRESS`, with the address that objdump shows for its start. Untrusted.
    pub(crate) fn function_name(&self, offset: FileOffset) -> Option<String> {
        if let Ok(symbol) = self.symbol(offset) {
            return Some(symbol.name.clone());
        }
        let start = self.vaddr(self.function(offset)?.start).ok()?;
        Some(format!("{}+{:#x}", self.short_name(), start.0))
    }
}

/// The code that each entry of `.eh_frame` covers, in order.
fn unwind_ranges(binary: &Binary) -> Option<Vec<Range<FileOffset>>> {
    let (vaddr, bytes) = binary.section(".eh_frame")?;
    let mut section = EhFrame::new(&bytes, LittleEndian);
    section.set_address_size(if binary.arch() == Ok(Arch::X86) { 4 } else { 8 });
    let bases = BaseAddresses::default().set_eh_frame(vaddr.0);
    let (mut entries, mut ranges) = (section.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(entry) = entry
            && let Ok(entry) = entry.parse(EhFrame::cie_from_offset)
            && let Ok(start) = binary.offset(Vaddr(entry.initial_address()))
        {
            ranges.push(start..FileOffset(start.0.saturating_add(entry.len())));
        }
    }
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| range.start);
    Some(ranges)
}
