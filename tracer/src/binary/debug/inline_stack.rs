//! Places in the source as a compiler's profile names them: by function, and by line within it.

use std::sync::Arc;

use foldhash::HashMap;
use gimli::{Abbreviations, AttributeValue, DebugInfoOffset, UnitHeader, UnitOffset};

use crate::binary::{Binary, PagedDwarf, PagedReader};
use crate::model::FileOffset;

/// How many references are followed from a function to its declaration. Real DWARF needs two.
const MAX_REFERENCES: usize = 8;

/// One function of an inline stack.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub(crate) struct InlineFrame {
    /// The name that the linker knows or, if DWARF has none, the name in the source. Untrusted.
    pub linkage_name: Option<String>,
    /// The line of the instruction or, in an outer frame, of the call that was inlined.
    pub line: Option<u32>,
    /// The line on which the function is declared.
    pub start_line: Option<u32>,
}

/// Looks up the inline stacks of one binary.
pub(crate) struct InlineStacks<'a> {
    binary: &'a Binary,
    /// In order of offset. Go and link-time optimization refer from one unit to another.
    units: Vec<UnitHeader<PagedReader>>,
    abbreviations: HashMap<usize, Option<Arc<Abbreviations>>>,
}

impl<'a> InlineStacks<'a> {
    /// Reads the binary's DWARF. Without any, every stack is empty.
    pub(crate) fn new(binary: &'a Binary) -> Self {
        let mut headers = binary.dwarf().map(PagedDwarf::units).ok();
        Self {
            binary,
            units: std::iter::from_fn(|| headers.as_mut()?.next().ok()?).collect(),
            abbreviations: HashMap::default(),
        }
    }

    /// The function at `offset`, then each function that it was inlined into.
    pub(crate) fn at(&mut self, offset: FileOffset) -> Vec<InlineFrame> {
        self.find(offset).unwrap_or_default()
    }

    fn find(&mut self, offset: FileOffset) -> Option<Vec<InlineFrame>> {
        let binary = self.binary;
        let index = &binary.image().ok()?.debug_info(&binary.finder).ok()?.index;
        let vaddr = binary.vaddr(offset).ok()?.0;
        let unit = index.find_dwarf_and_unit(vaddr).skip_all_loads()?;
        let mut frames = index.find_frames(vaddr).skip_all_loads().ok()?;
        let mut found = Vec::new();
        while let Ok(Some(frame)) = frames.next() {
            let name = frame.function.as_ref().and_then(|it| it.raw_name().ok());
            let entry = frame.dw_die_offset;
            let entry = entry.and_then(|it| it.to_debug_info_offset(&unit.header));
            found.push(InlineFrame {
                linkage_name: name.map(Into::into),
                line: frame.location.and_then(|it| it.line).filter(|&it| it > 0),
                start_line: entry.and_then(|entry| self.declared_line(entry)),
            });
        }
        Some(found)
    }

    fn declared_line(&mut self, mut entry: DebugInfoOffset) -> Option<u32> {
        let dwarf = self.binary.dwarf().ok()?;
        for _ in 0..MAX_REFERENCES {
            let start = |unit: &UnitHeader<_>| UnitOffset(0).to_debug_info_offset(unit);
            let after = self.units.partition_point(|it| start(it) <= Some(entry));
            let unit = self.units[..after].last()?;
            let abbreviations = self.abbreviations.entry(after);
            let abbreviations = abbreviations.or_insert_with(|| dwarf.abbreviations(unit).ok());
            let found = unit.entry(abbreviations.as_ref()?, entry.to_unit_offset(unit)?);
            let found = found.ok()?;
            if let Some(line) = found.attr_value(gimli::DW_AT_decl_line) {
                return line.udata_value()?.try_into().ok();
            }
            let origin = found.attr_value(gimli::DW_AT_abstract_origin);
            entry = match origin.or(found.attr_value(gimli::DW_AT_specification))? {
                AttributeValue::UnitRef(offset) => offset.to_debug_info_offset(unit)?,
                AttributeValue::DebugInfoRef(offset) => offset,
                _ => return None,
            };
        }
        None
    }
}
