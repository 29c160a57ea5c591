//! Finds the code of inlined functions by their names, which no symbol table holds.

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use gimli::{AttributeValue, DebugInfoOffset, DebuggingInformationEntry, Reader, UnitOffset};

use super::dwarf::DebugInfo;
use super::search::Finder;
use super::{Binary, PagedDwarf, PagedReader, Symbol, demangle};
use crate::model::{FileOffset, Vaddr};

/// How many references are followed from a call to the function's name. Real DWARF needs three.
const MAX_REFERENCES: usize = 8;

type Unit = gimli::Unit<PagedReader>;
type UnitRef<'a> = gimli::UnitRef<'a, PagedReader>;

impl Binary {
    /// Each stretch of code that stands for a call to an inlined function, as a symbol with that
    /// function's name. Only functions whose linkage names pass `is_wanted` are given.
    ///
    /// This reads all of the binary's DWARF, if that is on this machine.
    pub fn inlined_calls(&self, is_wanted: &dyn Fn(&str) -> bool) -> Vec<Symbol> {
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
    let (mut headers, mut names) = (info.dwarf.units(), Names::new(&info.dwarf));
    while let Some(header) = headers.next()? {
        let Ok(unit) = info.dwarf.unit(header) else {
            continue;
        };
        let unit = unit.unit_ref(&info.dwarf);
        let _ = match unit.dwo_id.and_then(|_| info.split_unit(unit, finder)) {
            Some(split) => search_unit(split, &mut Names::new(split.dwarf), is_wanted, add),
            None => search_unit(unit, &mut names, is_wanted, add),
        };
    }
    Ok(())
}

fn search_unit(
    unit: UnitRef,
    names: &mut Names,
    is_wanted: &dyn Fn(&str) -> bool,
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
        let look_up = || names.of(unit, origin).filter(|name| is_wanted(name));
        if let Some(name) = wanted_names.entry(origin).or_insert_with(look_up) {
            let mut ranges = unit.die_ranges(&unit.entry(offset)?)?;
            while let Some(range) = ranges.next()? {
                add(name, range.begin..range.end);
            }
        }
    }
    Ok(())
}

/// Where one entry says that another is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Reference {
    InUnit(UnitOffset),
    InFile(DebugInfoOffset),
    /// In the file to which `dwz` has moved what several binaries share.
    InSupplement(DebugInfoOffset),
}

impl Reference {
    fn of(value: AttributeValue<PagedReader>) -> Option<Self> {
        match value {
            AttributeValue::UnitRef(offset) => Some(Self::InUnit(offset)),
            AttributeValue::DebugInfoRef(offset) => Some(Self::InFile(offset)),
            AttributeValue::DebugInfoRefSup(offset) => Some(Self::InSupplement(offset)),
            _ => None,
        }
    }
}

/// Looks up the names of functions in one file of DWARF and its supplement.
struct Names<'a> {
    dwarf: &'a PagedDwarf,
    /// Where each unit starts, in order, with the unit once it has been referred to.
    units: Vec<(DebugInfoOffset, Option<Rc<Unit>>)>,
    supplement: Option<Box<Self>>,
}

impl<'a> Names<'a> {
    fn new(dwarf: &'a PagedDwarf) -> Self {
        let mut headers = dwarf.units();
        let headers = std::iter::from_fn(|| headers.next().ok()?);
        let starts = headers.filter_map(|header| UnitOffset(0).to_debug_info_offset(&header));
        Self {
            dwarf,
            units: starts.map(|start| (start, None)).collect(),
            supplement: dwarf.sup().map(|it| Box::new(Self::new(it))),
        }
    }

    /// The linkage name of the function that `reference` leads to or, if it has none, its name.
    fn of(&mut self, unit: UnitRef, reference: Reference) -> Option<String> {
        self.follow(unit, reference, MAX_REFERENCES)
    }

    fn follow(&mut self, unit: UnitRef, reference: Reference, steps: usize) -> Option<String> {
        let steps = steps.checked_sub(1)?;
        match reference {
            Reference::InUnit(offset) => {
                let entry = unit.entry(offset).ok()?;
                own_name(unit, &entry).or_else(|| {
                    let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
                    let next = origin.or(entry.attr_value(gimli::DW_AT_specification))?;
                    self.follow(unit, Reference::of(next)?, steps)
                })
            }
            Reference::InFile(offset) => {
                let other = self.unit_at(offset)?;
                let within = Reference::InUnit(offset.to_unit_offset(&other.header)?);
                self.follow(other.unit_ref(self.dwarf), within, steps)
            }
            Reference::InSupplement(offset) => {
                let supplement = self.supplement.as_mut()?;
                supplement.follow(unit, Reference::InFile(offset), steps)
            }
        }
    }

    fn unit_at(&mut self, offset: DebugInfoOffset) -> Option<Rc<Unit>> {
        let after = self.units.partition_point(|(start, _)| *start <= offset);
        let (start, unit) = self.units[..after].last_mut()?;
        if unit.is_none() {
            let header = self.dwarf.unit_header(*start).ok()?;
            *unit = self.dwarf.unit(header).ok().map(Rc::new);
        }
        unit.clone()
    }
}

fn own_name(unit: UnitRef, entry: &DebuggingInformationEntry<PagedReader>) -> Option<String> {
    use gimli::{DW_AT_MIPS_linkage_name, DW_AT_linkage_name, DW_AT_name};
    let mut attributes = [DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name].into_iter();
    let name = unit.attr_string(attributes.find_map(|it| entry.attr_value(it))?);
    Some(name.ok()?.to_string_lossy().ok()?.into_owned())
}
