//! Reads DWARF entries and follows their references, within a budget of work.
//!
//! Entries can share lists, names and children, so a small file can ask for endless reading. Every
//! loop over the file's contents pays into one budget, which is in proportion to its size. What is
//! kept in memory pays by the byte.

use std::cell::{Cell, OnceCell};
use std::ops::Range;

use foldhash::HashMap;
use gimli::{
    Abbreviation, AttributeValue, DwAt, DwTag, Reader, Section, UnitOffset, UnitRef, UnitType,
};

use super::access::{Result, Unknown};
use crate::binary::{PagedDwarf, PagedReader};

const BASE_BUDGET: u64 = 20_000_000;
const BUDGET_PER_BYTE: u64 = 100;
/// How many references, or levels of nested types, are followed.
pub(super) const MAX_DEPTH: usize = 32;
const MAX_NAME_BYTES: usize = 1024;

type Value = AttributeValue<PagedReader>;

/// Identifies a DWARF entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct EntryId {
    pub unit: usize,
    pub offset: UnitOffset,
}

struct Unit {
    header: gimli::UnitHeader<PagedReader>,
    in_supplement: bool,
    parsed: OnceCell<Option<Box<gimli::Unit<PagedReader>>>>,
}

/// All entries of a binary, and of the supplement that `dwz` leaves it with.
pub(super) struct Entries {
    dwarf: PagedDwarf,
    /// The units of `.debug_info` in order, then the supplement's, then those of `.debug_types`.
    units: Vec<Unit>,
    referable: usize,
    signatures: HashMap<gimli::DebugTypeSignature, EntryId>,
    budget: Cell<u64>,
}

impl Entries {
    pub(super) fn new(dwarf: &PagedDwarf) -> Self {
        let unit = |in_supplement| {
            move |header: gimli::Result<_>| {
                Some(Unit {
                    header: header.ok()?,
                    in_supplement,
                    parsed: OnceCell::new(),
                })
            }
        };
        let mut units = Vec::from_iter(dwarf.units().map_while(unit(false)));
        if let Some(supplement) = dwarf.sup() {
            units.extend(supplement.units().map_while(unit(true)));
        }
        let referable = units.len();
        units.extend(dwarf.type_units().map_while(unit(false)));
        let signed = |(unit, it): (usize, &Unit)| match it.header.type_() {
            UnitType::Type {
                type_signature,
                type_offset: offset,
            } => Some((type_signature, EntryId { unit, offset })),
            _ => None,
        };
        let size = dwarf.debug_info.reader().len() as u64;
        Self {
            #[expect(deprecated, reason = "`Dwarf` has no other way to share its sections")]
            dwarf: dwarf.borrow(Clone::clone),
            signatures: units.iter().enumerate().filter_map(signed).collect(),
            units,
            referable,
            budget: Cell::new(BASE_BUDGET + BUDGET_PER_BYTE * size),
        }
    }

    /// Takes some steps of work, or bytes of memory, from the budget.
    pub(super) fn spend(&self, steps: usize) -> Result<()> {
        let left = self.budget.get().checked_sub(steps as u64);
        self.budget.set(left.unwrap_or(0));
        left.map(drop).ok_or(Unknown::BadDebugInfo)
    }

    /// The first entry of each unit that can be read.
    pub(super) fn roots(&self) -> impl Iterator<Item = Entry<'_>> {
        (0..self.units.len()).filter_map(|unit| self.root(unit).ok())
    }

    pub(super) fn root(&self, unit: usize) -> Result<Entry<'_>> {
        let offset = self.units[unit].header.root_offset();
        self.get(EntryId { unit, offset })
    }

    pub(super) fn get(&self, id: EntryId) -> Result<Entry<'_>> {
        let unit = &self.units[id.unit];
        let dwarf = self.dwarf.sup().filter(|_| unit.in_supplement);
        let dwarf = dwarf.unwrap_or(&self.dwarf);
        let parse = || dwarf.unit(unit.header.clone()).ok().map(Box::new);
        let parsed = unit.parsed.get_or_init(parse).as_ref();
        let unit = parsed.ok_or(Unknown::BadDebugInfo)?.unit_ref(dwarf);
        let raw = unit.entry(id.offset)?;
        self.spend(1 + raw.attrs.len())?;
        Ok(Entry {
            entries: self,
            unit_index: id.unit,
            unit,
            raw,
        })
    }

    fn at(&self, in_supplement: bool, offset: gimli::DebugInfoOffset) -> Option<EntryId> {
        let units = &self.units[..self.referable];
        let start = |unit: &Unit| (unit.in_supplement, unit.header.offset().0);
        let after = units.partition_point(|unit| start(unit) <= (in_supplement, offset.0));
        let unit = after.checked_sub(1)?;
        let offset = offset.to_unit_offset(&units[unit].header)?;
        (units[unit].in_supplement == in_supplement).then_some(EntryId { unit, offset })
    }
}

/// What is known of an entry without reading its attributes.
#[derive(Clone, Copy)]
pub(super) struct Shape<'a>(&'a Abbreviation);

impl Shape<'_> {
    pub(super) fn tag(self) -> DwTag {
        self.0.tag()
    }

    pub(super) fn has(self, name: DwAt) -> bool {
        self.0.attributes().iter().any(|it| it.name() == name)
    }
}

/// One entry, with its attributes.
#[derive(Clone)]
pub(super) struct Entry<'a> {
    pub entries: &'a Entries,
    pub unit: UnitRef<'a, PagedReader>,
    unit_index: usize,
    raw: gimli::DebuggingInformationEntry<PagedReader>,
}

impl<'a> Entry<'a> {
    pub(super) fn id(&self) -> EntryId {
        EntryId {
            unit: self.unit_index,
            offset: self.raw.offset,
        }
    }

    pub(super) fn tag(&self) -> DwTag {
        self.raw.tag
    }

    pub(super) fn value(&self, name: DwAt) -> Option<Value> {
        self.raw.attr_value(name)
    }

    pub(super) fn has(&self, name: DwAt) -> bool {
        self.raw.has_attr(name)
    }

    pub(super) fn number(&self, name: DwAt) -> Option<u64> {
        self.raw.attr(name)?.udata_value()
    }

    pub(super) fn reference(&self, name: DwAt) -> Option<EntryId> {
        let (entries, unit) = (self.entries, self.unit_index);
        match self.value(name)? {
            Value::UnitRef(offset) => Some(EntryId { unit, offset }),
            Value::DebugInfoRef(offset) => entries.at(entries.units[unit].in_supplement, offset),
            Value::DebugInfoRefSup(offset) => entries.at(true, offset),
            Value::DebugTypesRef(signature) => entries.signatures.get(&signature).copied(),
            _ => None,
        }
    }

    pub(super) fn follow(&self, name: DwAt) -> Option<Self> {
        self.entries.get(self.reference(name)?).ok()
    }

    /// This entry if it has the attribute, or else the declaration that has it for this entry.
    pub(super) fn holder_of(&self, name: DwAt) -> Option<Self> {
        let origin = |entry: &Self| {
            let origin = entry.follow(gimli::DW_AT_abstract_origin);
            origin.or_else(|| entry.follow(gimli::DW_AT_specification))
        };
        let mut entry = self.clone();
        for _ in 0..MAX_DEPTH {
            if entry.has(name) {
                return Some(entry);
            }
            entry = origin(&entry)?;
        }
        None
    }

    /// The type of a variable or member, or what a function returns.
    pub(super) fn declared_type(&self) -> Option<EntryId> {
        self.holder_of(gimli::DW_AT_type)?
            .reference(gimli::DW_AT_type)
    }

    pub(super) fn name(&self) -> Option<String> {
        self.entries.spend(1).ok()?;
        let mut name = self.unit.attr_string(self.value(gimli::DW_AT_name)?).ok()?;
        self.entries.spend(name.len() / 8).ok()?;
        name.truncate(name.len().min(MAX_NAME_BYTES)).ok()?;
        Some(name.to_string_lossy().ok()?.into_owned())
    }

    /// The addresses of its code.
    pub(super) fn ranges(&self) -> Result<Vec<Range<u64>>> {
        if let Some(list) = self.value(gimli::DW_AT_ranges)
            && let Some(offset) = self.unit.attr_ranges_offset(list)?
        {
            self.entries.spend(1)?;
            self.entries.spend(self.unit.raw_ranges(offset)?.count())?;
        }
        let mut found = Vec::new();
        for range in self.unit.die_ranges(&self.raw)? {
            let gimli::Range { begin, end } = range?;
            // The linker moves the code that it drops to address 0.
            found.extend((0 < begin && begin < end).then_some(begin..end));
        }
        Ok(found)
    }

    /// Like [`Self::walk`], but shows only which attributes each entry has. That is much faster.
    pub(super) fn skim(
        &self,
        mut visit: impl FnMut(EntryId, Shape, usize) -> Result<()>,
    ) -> Result<()> {
        let mut reader = self.unit.unit.entries_raw(Some(self.raw.offset))?;
        reader.read_entry(&mut self.raw.clone())?;
        while reader.next_depth() > 0 && !reader.is_empty() {
            let (offset, depth) = (reader.next_offset(), reader.next_depth());
            let abbreviation = reader.read_abbreviation()?;
            let attributes = abbreviation.map_or(&[][..], Abbreviation::attributes);
            self.entries.spend(1 + attributes.len())?;
            reader.skip_attributes(attributes)?;
            if let Some(abbreviation) = abbreviation {
                let unit = self.unit_index;
                visit(
                    EntryId { unit, offset },
                    Shape(abbreviation),
                    depth as usize,
                )?;
            }
        }
        Ok(())
    }

    /// Visits all entries below this one in order, each with its depth from 1.
    pub(super) fn walk(&self, mut visit: impl FnMut(&Self, usize) -> Result<()>) -> Result<()> {
        let mut reader = self.unit.unit.entries_raw(Some(self.raw.offset))?;
        let mut entry = self.clone();
        reader.read_entry(&mut entry.raw)?;
        while reader.next_depth() > 0 && !reader.is_empty() {
            let is_entry = reader.read_entry(&mut entry.raw)?;
            self.entries.spend(1 + entry.raw.attrs.len())?;
            if is_entry {
                visit(&entry, entry.raw.depth as usize)?;
            }
        }
        Ok(())
    }
}
