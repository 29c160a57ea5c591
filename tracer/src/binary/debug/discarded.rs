//! Keeps the DWARF of code that the linker discarded away from the code that it kept.
//!
//! A linker gives such code the address zero and leaves its size as it is. In a position-independent
//! file, a function of a few kilobytes then lies over the first live ones. So these addresses are
//! moved out of the way as they are read, before addr2line builds its tables from them.

use std::ops::Range;

use gimli::{AbbreviationsCacheStrategy, Section, UnitHeader};

use super::pages::{PagedDwarf, PagedReader};

/// Makes each address of zero read as one that no code has.
pub(super) fn move_away(dwarf: &mut PagedDwarf) {
    // addr2line needs the same abbreviations, and would parse them again.
    dwarf.populate_abbreviations_cache(AbbreviationsCacheStrategy::All);
    // In a unit's own entry, zero is the base that its ranges count from.
    let mut headers = dwarf.units();
    let headers = std::iter::from_fn(|| headers.next().ok()?);
    let roots = headers.filter_map(|header| root_entry(dwarf, &header));
    dwarf.debug_info.reader().move_zeros(roots.collect());
    let rnglists = dwarf.ranges.debug_rnglists().reader();
    for section in [
        dwarf.debug_line.reader(),
        dwarf.debug_addr.reader(),
        rnglists,
    ] {
        section.move_zeros(Vec::new());
    }
}

/// Where a unit's first entry is in its section.
fn root_entry(dwarf: &PagedDwarf, header: &UnitHeader<PagedReader>) -> Option<Range<usize>> {
    let abbreviations = dwarf.abbreviations(header).ok()?;
    let mut entries = header.entries_raw(&abbreviations, None).ok()?;
    let root = entries.read_abbreviation().ok()??;
    entries.skip_attributes(root.attributes()).ok()?;
    let start = header.offset().0;
    Some(start..start + entries.next_offset().0)
}
