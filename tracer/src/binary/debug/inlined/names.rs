//! Follows DWARF's references from an inlined call to the name of its function.

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use gimli::{AttributeValue, DebugInfoOffset, DwAt, Reader, UnitOffset};

use super::UnitRef;
use crate::binary::{PagedDwarf, PagedReader};

/// How many references are followed from a call to the function's name. Real DWARF needs three.
const MAX_REFERENCES: usize = 8;

type Unit = gimli::Unit<PagedReader>;
type Entry = gimli::DebuggingInformationEntry<PagedReader>;
/// The entries that each namespace and class of a unit spans, outer ones first.
type Scopes = Vec<Range<UnitOffset>>;

/// Where one entry says that another is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reference {
    SameUnit(UnitOffset),
    SameFile(DebugInfoOffset),
    /// In the file to which `dwz` has moved what several binaries share.
    Supplement(DebugInfoOffset),
}

impl Reference {
    pub(super) fn of(value: AttributeValue<PagedReader>) -> Option<Self> {
        match value {
            AttributeValue::UnitRef(offset) => Some(Self::SameUnit(offset)),
            AttributeValue::DebugInfoRef(offset) => Some(Self::SameFile(offset)),
            AttributeValue::DebugInfoRefSup(offset) => Some(Self::Supplement(offset)),
            _ => None,
        }
    }
}

/// Looks up the names of functions in one file of DWARF and its supplement.
pub(super) struct Names<'a> {
    dwarf: &'a PagedDwarf,
    is_wanted: &'a dyn Fn(&str) -> bool,
    /// By the start of the unit.
    scopes: HashMap<usize, Scopes>,
    /// Where each unit starts, in order, with the unit once it has been referred to.
    units: Vec<(DebugInfoOffset, Option<Rc<Unit>>)>,
    supplement: Option<Box<Self>>,
}

impl<'a> Names<'a> {
    pub(super) fn new(dwarf: &'a PagedDwarf, is_wanted: &'a dyn Fn(&str) -> bool) -> Self {
        let mut headers = dwarf.units();
        let headers = std::iter::from_fn(|| headers.next().ok()?);
        let starts = headers.filter_map(|header| UnitOffset(0).to_debug_info_offset(&header));
        Self {
            dwarf,
            is_wanted,
            scopes: HashMap::default(),
            units: starts.map(|start| (start, None)).collect(),
            supplement: dwarf.sup().map(|it| Box::new(Self::new(it, is_wanted))),
        }
    }

    /// The linkage name of the function that `reference` leads to, if that is wanted. A function
    /// without one goes by its name in the source.
    pub(super) fn wanted_name(&mut self, unit: UnitRef, reference: Reference) -> Option<String> {
        self.follow(unit, reference, MAX_REFERENCES)
    }

    fn follow(&mut self, unit: UnitRef, reference: Reference, steps: usize) -> Option<String> {
        let steps = steps.checked_sub(1)?;
        match reference {
            Reference::SameUnit(offset) => {
                let entry = unit.entry(offset).ok()?;
                let linkage_name = text(unit, &entry, gimli::DW_AT_linkage_name)
                    .or_else(|| text(unit, &entry, gimli::DW_AT_MIPS_linkage_name));
                if let Some(name) = linkage_name {
                    return Some(name).filter(|name| (self.is_wanted)(name));
                }
                if let Some(name) = text(unit, &entry, gimli::DW_AT_name) {
                    // An operator is looked for by its class. Finding that takes a pass over the unit.
                    let may_be_wanted = (self.is_wanted)(&name) || name.starts_with("operator");
                    let name = may_be_wanted.then(|| self.scope_of(unit, offset) + &name);
                    return name.filter(|name| (self.is_wanted)(name));
                }
                let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
                let next = origin.or(entry.attr_value(gimli::DW_AT_specification))?;
                self.follow(unit, Reference::of(next)?, steps)
            }
            Reference::SameFile(offset) => {
                let other = self.unit_at(offset)?;
                let within = Reference::SameUnit(offset.to_unit_offset(&other.header)?);
                self.follow(other.unit_ref(self.dwarf), within, steps)
            }
            Reference::Supplement(offset) => {
                let supplement = self.supplement.as_mut()?;
                supplement.follow(unit, Reference::SameFile(offset), steps)
            }
        }
    }

    /// As `text::Index::`. gcc gives no linkage name to C++ functions that are local to a file.
    fn scope_of(&mut self, unit: UnitRef, offset: UnitOffset) -> String {
        let all = self.scopes.entry(unit.header.offset().0);
        let all = all.or_insert_with(|| scopes(unit).unwrap_or_default());
        let around = all.iter().filter(|scope| scope.contains(&offset));
        let entries = around.filter_map(|scope| unit.entry(scope.start).ok());
        let names = entries.filter_map(|entry| text(unit, &entry, gimli::DW_AT_name));
        names.map(|name| name + "::").collect()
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

fn text(unit: UnitRef, entry: &Entry, attribute: DwAt) -> Option<String> {
    let text = unit.attr_string(entry.attr_value(attribute)?).ok()?;
    Some(text.to_string_lossy().ok()?.into_owned())
}

fn scopes(unit: UnitRef) -> gimli::Result<Scopes> {
    use gimli::{DW_TAG_class_type, DW_TAG_namespace, DW_TAG_structure_type, DW_TAG_union_type};
    let tags = [
        DW_TAG_namespace,
        DW_TAG_class_type,
        DW_TAG_structure_type,
        DW_TAG_union_type,
    ];
    let (mut scopes, mut entries) = (Scopes::new(), unit.entries_raw(None)?);
    // One for each entry whose children are being read, with its index if it is a scope.
    let mut parents = Vec::<Option<usize>>::new();
    while !entries.is_empty() {
        let offset = entries.next_offset();
        let Some(abbreviation) = entries.read_abbreviation()? else {
            if let Some(index) = parents.pop().flatten() {
                scopes[index].end = offset;
            }
            continue;
        };
        entries.skip_attributes(abbreviation.attributes())?;
        if abbreviation.has_children() {
            let is_scope = tags.contains(&abbreviation.tag());
            parents.push(is_scope.then_some(scopes.len()));
            scopes.extend(is_scope.then_some(offset..offset));
        }
    }
    Ok(scopes)
}
