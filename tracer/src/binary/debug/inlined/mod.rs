//! Finds the code of inlined functions by their names, which no symbol table holds.

mod names;

use std::ops::Range;

use foldhash::HashMap;

use super::dwarf::DebugInfo;
use crate::binary::find::search::Finder;
use crate::binary::symbols::demangle;
use crate::binary::{Binary, PagedReader, Symbol};
use crate::model::{FileOffset, Vaddr};
use names::{Names, Reference};

type UnitRef<'a> = gimli::UnitRef<'a, PagedReader>;

impl Binary {
    /// Each stretch of code that stands for a call to an inlined function, as a symbol with that
    /// function's name. Only functions whose linkage names pass `is_wanted` are given.
    ///
    /// This reads all of the binary's DWARF, if that is on this machine.
    pub(crate) fn inlined_calls(&self, is_wanted: &dyn Fn(&str) -> bool) -> Vec<Symbol> {
        let mut found = Vec::new();
        let mut add = |linkage_name: &str, addresses: Range<u64>| {
            // The linker leaves the code that it has discarded at address zero.
            if addresses.start != 0
                && !addresses.is_empty()
                && let Ok(start) = self.offset(Vaddr(addresses.start))
            {
                let end = start.0.saturating_add(addresses.end - addresses.start);
                found.push(Symbol {
                    name: demangle::name(linkage_name),
                    linkage_name: linkage_name.to_owned(),
                    range: start..FileOffset(end),
                });
            }
        };
        let Ok(image) = self.image() else {
            return found;
        };
        if let Some(info) = image.local_debug_info(&self.finder) {
            // What was found before a damaged unit header still holds.
            let _ = search_units(info, &self.finder, is_wanted, &mut add);
        } else if let Some(table) = image.go_table(&self.finder) {
            table.inlined_calls(&image.elf, &mut |name, addresses| {
                if is_wanted(name) {
                    add(name, addresses);
                }
            });
        }
        found
    }
}

fn search_units(
    info: &DebugInfo,
    finder: &Finder,
    is_wanted: &dyn Fn(&str) -> bool,
    add: &mut dyn FnMut(&str, Range<u64>),
) -> gimli::Result<()> {
    let (mut headers, mut names) = (info.dwarf.units(), Names::new(&info.dwarf, is_wanted));
    while let Some(header) = headers.next()? {
        let Ok(unit) = info.dwarf.unit(header) else {
            continue;
        };
        let unit = unit.unit_ref(&info.dwarf);
        let _ = match unit.dwo_id.and_then(|_| info.split_unit(unit, finder)) {
            Some(split) => search_unit(split, &mut Names::new(split.dwarf, is_wanted), add),
            None => search_unit(unit, &mut names, add),
        };
    }
    Ok(())
}

fn search_unit(
    unit: UnitRef,
    names: &mut Names,
    add: &mut dyn FnMut(&str, Range<u64>),
) -> gimli::Result<()> {
    let mut wanted_names = HashMap::<Reference, Option<String>>::default();
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        let offset = entries.next_offset();
        let Some(abbreviation) = entries.read_abbreviation()? else {
            continue;
        };
        if abbreviation.tag() != gimli::DW_TAG_inlined_subroutine {
            entries.skip_attributes(abbreviation.attributes())?;
            continue;
        }
        let mut origin = None;
        for &specification in abbreviation.attributes() {
            let attribute = entries.read_attribute(specification)?;
            if attribute.name() == gimli::DW_AT_abstract_origin {
                origin = Reference::of(attribute.value());
            }
        }
        let Some(origin) = origin else { continue };
        let look_up = || names.wanted_name(unit, origin);
        if let Some(name) = wanted_names.entry(origin).or_insert_with(look_up) {
            let mut ranges = unit.die_ranges(&unit.entry(offset)?)?;
            while let Some(range) = ranges.next()? {
                add(name, range.begin..range.end);
            }
        }
    }
    Ok(())
}
