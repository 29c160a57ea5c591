//! Finds entries by address or by name. A unit is read through only once something in it is needed.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use gimli::AttributeValue;

use super::access::{Result, Unknown};
use super::entries::{Entries, Entry, EntryId, MAX_DEPTH, Shape};
use super::location::{self, Piece, Storage};
use crate::binary::PagedDwarf;
use crate::model::Vaddr;

/// How many definitions of one name are kept.
const MAX_NAMESAKES: usize = 16;
/// How many ranges that start before an address are tried for it.
const MAX_OVERLAP: usize = 8;

/// A table of items that can be looked up by address.
struct ByAddress<T>(Vec<(Range<u64>, T)>);

impl<T: Copy> ByAddress<T> {
    fn new(mut items: Vec<(Range<u64>, T)>) -> Self {
        items.sort_by_key(|(range, _)| range.start);
        Self(items)
    }

    fn at(&self, Vaddr(address): Vaddr) -> impl Iterator<Item = T> {
        let before = self.0.partition_point(|(range, _)| range.start <= address);
        let nearest = self.0[..before].iter().rev().take(MAX_OVERLAP);
        nearest.filter_map(move |(range, item)| range.contains(&address).then_some(*item))
    }
}

/// What one unit holds.
struct Outline {
    functions: ByAddress<EntryId>,
    /// The namespace or type that each namespace or type is declared in.
    parents: HashMap<EntryId, EntryId>,
    is_rust: bool,
}

/// A variable with a fixed address, or a piece of one.
#[derive(Clone, Copy)]
pub(super) struct Global {
    pub address: Vaddr,
    pub variable: EntryId,
    pub piece: Piece,
}

/// The indexes that need a pass over all units to build.
#[derive(Default)]
struct Survey {
    /// In order of address.
    globals: Vec<Global>,
    definitions: HashMap<String, Vec<EntryId>>,
}

pub(super) struct Index {
    pub entries: Entries,
    units: ByAddress<usize>,
    outlines: RefCell<HashMap<usize, Result<Rc<Outline>>>>,
    survey: OnceCell<Survey>,
}

pub(super) fn is_aggregate(tag: gimli::DwTag) -> bool {
    use gimli::{DW_TAG_class_type, DW_TAG_structure_type, DW_TAG_union_type};
    [DW_TAG_structure_type, DW_TAG_class_type, DW_TAG_union_type].contains(&tag)
}

impl Index {
    pub(super) fn new(dwarf: &PagedDwarf) -> Self {
        let entries = Entries::new(dwarf);
        let mut units = Vec::new();
        for root in entries.roots() {
            let ranges = root.ranges().unwrap_or_default();
            units.extend(ranges.into_iter().map(|range| (range, root.id().unit)));
        }
        Self {
            entries,
            units: ByAddress::new(units),
            outlines: RefCell::default(),
            survey: OnceCell::new(),
        }
    }

    /// The function whose code covers an address.
    pub(super) fn function(&self, address: Vaddr) -> Result<EntryId> {
        for unit in self.units.at(address) {
            if let Some(function) = self.outline(unit)?.functions.at(address).next() {
                return Ok(function);
            }
        }
        Err(Unknown::NoDebugInfo)
    }

    /// The last global that starts at or before an address.
    pub(super) fn global_before(&self, address: Vaddr) -> Option<Global> {
        let globals = &self.survey().globals;
        let before = globals.partition_point(|global| global.address <= address);
        globals[..before].last().copied()
    }

    /// Some of the structs, classes and unions with this unqualified name.
    pub(super) fn definitions(&self, name: &str) -> &[EntryId] {
        let found = self.survey().definitions.get(name);
        found.map_or(&[], Vec::as_slice)
    }

    pub(super) fn is_rust(&self, entry: &Entry) -> bool {
        self.outline(entry.id().unit).is_ok_and(|it| it.is_rust)
    }

    /// The name of a type, after those of the namespaces and types around it.
    pub(super) fn qualified_name(&self, entry: &Entry) -> Option<String> {
        let mut names = vec![entry.name()?];
        let declaration = entry.reference(gimli::DW_AT_specification);
        let mut inner = declaration.unwrap_or(entry.id());
        let outline = self.outline(inner.unit).ok()?;
        while let Some(&outer) = outline
            .parents
            .get(&inner)
            .filter(|_| names.len() < MAX_DEPTH)
        {
            names.extend(self.entries.get(outer).ok()?.name());
            inner = outer;
        }
        names.reverse();
        Some(names.join("::"))
    }

    fn outline(&self, unit: usize) -> Result<Rc<Outline>> {
        let mut outlines = self.outlines.borrow_mut();
        let read = || Ok(Rc::new(Outline::read(&self.entries.root(unit)?)?));
        outlines.entry(unit).or_insert_with(read).clone()
    }

    fn survey(&self) -> &Survey {
        self.survey.get_or_init(|| {
            let mut survey = Survey::default();
            for root in self.entries.roots() {
                // A damaged unit is skipped, so that the other units can still be used.
                let _ = root.skim(|id, shape, _| match Survey::wants(shape) {
                    true => survey.add(&self.entries.get(id)?),
                    false => Ok(()),
                });
            }
            survey.globals.sort_by_key(|global| global.address);
            survey
        })
    }
}

impl Outline {
    fn read(root: &Entry) -> Result<Self> {
        let (mut functions, mut parents) = (Vec::new(), HashMap::default());
        let mut scopes: Vec<Option<EntryId>> = Vec::new();
        root.skim(|id, shape, depth| {
            let tag = shape.tag();
            let has_code = || shape.has(gimli::DW_AT_low_pc) || shape.has(gimli::DW_AT_ranges);
            if tag == gimli::DW_TAG_subprogram && has_code() {
                let ranges = root.entries.get(id)?.ranges().unwrap_or_default();
                functions.extend(ranges.into_iter().map(|range| (range, id)));
            }
            let is_scope = is_aggregate(tag) || tag == gimli::DW_TAG_namespace;
            let is_type = [gimli::DW_TAG_enumeration_type, gimli::DW_TAG_typedef].contains(&tag);
            scopes.truncate(depth - 1);
            if let Some(&Some(parent)) = scopes.last().filter(|_| is_scope || is_type) {
                parents.insert(id, parent);
            }
            scopes.push(is_scope.then_some(id));
            Ok(())
        })?;
        let language = root.value(gimli::DW_AT_language);
        Ok(Self {
            functions: ByAddress::new(functions),
            parents,
            is_rust: matches!(
                language,
                Some(AttributeValue::Language(gimli::DW_LANG_Rust))
            ),
        })
    }
}

impl Survey {
    fn wants(shape: Shape) -> bool {
        match shape.tag() {
            gimli::DW_TAG_variable => shape.has(gimli::DW_AT_location),
            tag => is_aggregate(tag) && !shape.has(gimli::DW_AT_declaration),
        }
    }

    fn add(&mut self, entry: &Entry) -> Result<()> {
        if entry.tag() == gimli::DW_TAG_variable
            && let Some(AttributeValue::Exprloc(expression)) = entry.value(gimli::DW_AT_location)
        {
            for piece in location::pieces(entry, expression, None)? {
                if let Storage::Static(address) = piece.location {
                    self.globals.push(Global {
                        address,
                        variable: entry.id(),
                        piece,
                    });
                }
            }
        } else if is_aggregate(entry.tag())
            && let Some(name) = entry.name()
        {
            let namesakes = self.definitions.entry(name).or_default();
            if namesakes.len() < MAX_NAMESAKES {
                namesakes.push(entry.id());
            }
        }
        Ok(())
    }
}
