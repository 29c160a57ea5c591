//! Places in the source as a compiler's profile names them: by function, and by line within it.

use std::cell::{OnceCell, RefCell};

use foldhash::HashMap;
use gimli::{
    AttributeValue, DebugInfoOffset, DwoId, LineRow, Reader, Unit, UnitHeader, UnitOffset,
};

use super::compiler::Producer;
use crate::binary::{Binary, PagedDwarf, PagedReader};
use crate::model::{FileOffset, Vaddr};

/// How many references are followed from a function to its declaration. Real DWARF needs two.
const MAX_REFERENCES: usize = 8;
/// Deeper inline stacks are left out, which bounds the recursion here and in the compilers.
const MAX_DEPTH: usize = 256;

type UnitRef<'a> = gimli::UnitRef<'a, PagedReader>;
/// A unit is parsed when it is first needed.
type LazyUnit = OnceCell<Option<Unit<PagedReader>>>;
/// Names an entry among those of all units, split or not.
type EntryKey = (Option<DwoId>, usize, UnitOffset);

/// How many lines after the start of its function a line is. Compilers wrap one that lies before.
pub(crate) type LineOffset = u16;

/// One function of an inline stack. All of its text is untrusted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub(crate) struct InlineFrame {
    /// The name that the linker knows or, if DWARF has none, the name in the source.
    pub linkage_name: Option<String>,
    /// The name in the source. Rust's has the arguments of a generic function in it.
    pub source_name: Option<String>,
    /// The line of the instruction or, in an outer frame, of the call that was inlined.
    pub line: Option<u32>,
    /// The column on that line, or zero.
    pub column: u32,
    /// The line on which the function is declared.
    pub start_line: Option<u32>,
    /// Tells the call by which it was inlined from the other calls on that line.
    pub call_discriminator: u32,
}

impl InlineFrame {
    pub(crate) fn line_offset(&self) -> Option<LineOffset> {
        Some(self.line?.wrapping_sub(self.start_line?) as LineOffset)
    }
}

/// Looks up the inline stacks of one binary.
pub(crate) struct InlineStacks<'a> {
    binary: &'a Binary,
    /// In order of offset. Go and link-time optimization refer from one unit to another.
    units: Vec<(UnitHeader<PagedReader>, LazyUnit)>,
    declarations: RefCell<HashMap<EntryKey, InlineFrame>>,
}

impl<'a> InlineStacks<'a> {
    /// Reads the binary's DWARF. Without any, every stack is empty.
    pub(crate) fn new(binary: &'a Binary) -> Self {
        let mut headers = binary.dwarf().map(PagedDwarf::units).ok();
        let headers = std::iter::from_fn(|| headers.as_mut()?.next().ok()?);
        Self {
            binary,
            units: headers.map(|header| (header, OnceCell::new())).collect(),
            declarations: RefCell::default(),
        }
    }

    /// The function at `offset`, then each function that it was inlined into.
    pub(crate) fn at(&self, offset: FileOffset) -> Vec<InlineFrame> {
        let frames = self.find(offset).filter(|it| it.len() <= MAX_DEPTH);
        frames.unwrap_or_default()
    }

    /// Like [`Self::at`], with the linkage name that GCC's DWARF lacks for a C++ function that is
    /// local to its file.
    pub(crate) fn as_linked_at(&self, offset: FileOffset) -> Vec<InlineFrame> {
        let mut frames = self.at(offset);
        if let (Ok(symbol), Some(outermost)) = (self.binary.symbol(offset), frames.last_mut()) {
            let has_own = (outermost.linkage_name.as_ref()).is_some_and(|it| it.starts_with("_Z"));
            if !has_own && symbol.linkage_name.starts_with("_Z") {
                outermost.linkage_name = symbol.linkage_name.split('.').next().map(Into::into);
            }
        }
        frames
    }

    /// The compiler of the code at `offset`.
    pub(crate) fn producer_at(&self, offset: FileOffset) -> Option<Producer> {
        producer_of(self.unit_at(offset)?)
    }

    /// The compiler of each unit that names a known one.
    pub(crate) fn producers(&self) -> impl Iterator<Item = Producer> {
        (0..self.units.len()).filter_map(|index| producer_of(self.unit(index)?))
    }

    /// Whether a part of the DWARF is in `.dwo` files.
    pub(crate) fn is_split(&self) -> bool {
        (0..self.units.len()).any(|index| self.unit(index).is_some_and(|it| it.dwo_id.is_some()))
    }

    /// The name of the unit that holds the code at `offset`. Untrusted.
    pub(crate) fn unit_name_at(&self, offset: FileOffset) -> Option<String> {
        let name = self.unit_at(offset)?.name.clone()?;
        Some(name.to_string_lossy().ok()?.into())
    }

    /// Calls `each` with every place where the code of another line starts.
    pub(crate) fn for_each_place(&self, mut each: impl FnMut(FileOffset, &LineRow)) {
        let programs = (0..self.units.len()).filter_map(|it| self.unit(it)?.line_program.clone());
        for mut table in programs.map(|program| program.rows()) {
            let mut previous: Option<LineRow> = None;
            while let Ok(Some((_, &row))) = table.next_row() {
                // Of the rows at one address, only the last has code.
                if let Some(previous) = previous.filter(|it| it.address() != row.address())
                    && let Ok(offset) = self.binary.offset(Vaddr(previous.address()))
                {
                    each(offset, &previous);
                }
                previous = Some(row).filter(|it| !it.end_sequence());
            }
        }
    }

    fn unit(&self, index: usize) -> Option<UnitRef<'_>> {
        let (dwarf, (header, unit)) = (self.binary.dwarf().ok()?, self.units.get(index)?);
        let unit = unit.get_or_init(|| dwarf.unit(header.clone()).ok());
        Some(unit.as_ref()?.unit_ref(dwarf))
    }

    fn unit_at(&self, offset: FileOffset) -> Option<UnitRef<'a>> {
        let (binary, finder) = (self.binary, &self.binary.finder);
        let debug_info = binary.image().ok()?.debug_info(finder).ok()?;
        debug_info.unit_at(binary.vaddr(offset).ok()?, finder)
    }

    fn find(&self, offset: FileOffset) -> Option<Vec<InlineFrame>> {
        let (binary, finder) = (self.binary, &self.binary.finder);
        let debug_info = binary.image().ok()?.debug_info(finder).ok()?;
        let unit = self.unit_at(offset)?;
        let mut frames = debug_info.look_up(binary.vaddr(offset).ok()?, finder)?;
        let mut found = Vec::new();
        while let Ok(Some(frame)) = frames.next() {
            let name = frame.function.as_ref().and_then(|it| it.raw_name().ok());
            let declared = frame.dw_die_offset.map(|entry| self.declared(unit, entry));
            let location = frame.location.as_ref();
            found.push(InlineFrame {
                linkage_name: name.map(Into::into),
                line: location.and_then(|it| it.line).filter(|&it| it > 0),
                column: location.and_then(|it| it.column).unwrap_or(0),
                ..declared.unwrap_or_default()
            });
        }
        Some(found)
    }

    /// The part of a frame that is the same at every address of its entry.
    fn declared(&self, unit: UnitRef, entry: UnitOffset) -> InlineFrame {
        let key = (unit.dwo_id, unit.header.offset().0, entry);
        let mut known = self.declarations.borrow_mut();
        let frame = known.entry(key).or_insert_with(|| {
            let mut frame = InlineFrame::default();
            self.read_declaration(unit, entry, &mut frame);
            frame
        });
        frame.clone()
    }

    /// Takes each fact from the first entry that has it, on the way to the declaration.
    fn read_declaration<'u>(
        &'u self,
        mut unit: UnitRef<'u>,
        mut offset: UnitOffset,
        frame: &mut InlineFrame,
    ) -> Option<()> {
        for _ in 0..MAX_REFERENCES {
            let entry = unit.entry(offset).ok()?;
            let number = |name| entry.attr_value(name)?.udata_value();
            let line = number(gimli::DW_AT_decl_line).and_then(|it| it.try_into().ok());
            frame.start_line = frame.start_line.or(line);
            frame.call_discriminator |= number(gimli::DW_AT_GNU_discriminator).unwrap_or(0) as u32;
            let name = || text(unit, entry.attr_value(gimli::DW_AT_name)?);
            frame.source_name = frame.source_name.take().or_else(name);
            let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
            (unit, offset) = match origin.or(entry.attr_value(gimli::DW_AT_specification))? {
                AttributeValue::UnitRef(offset) => (unit, offset),
                AttributeValue::DebugInfoRef(offset) => self.in_any_unit(offset)?,
                _ => return None,
            };
        }
        None
    }

    fn in_any_unit(&self, entry: DebugInfoOffset) -> Option<(UnitRef<'_>, UnitOffset)> {
        let start = |unit: &UnitHeader<_>| UnitOffset(0).to_debug_info_offset(unit);
        let after = (self.units).partition_point(|(header, _)| start(header) <= Some(entry));
        let unit = self.unit(after.checked_sub(1)?)?;
        Some((unit, entry.to_unit_offset(&unit.header)?))
    }
}

fn producer_of(unit: UnitRef) -> Option<Producer> {
    let root = unit.entry(unit.header.root_offset()).ok()?;
    Producer::parse(&text(unit, root.attr_value(gimli::DW_AT_producer)?)?)
}

fn text(unit: UnitRef, value: AttributeValue<PagedReader>) -> Option<String> {
    Some(unit.attr_string(value).ok()?.to_string_lossy().ok()?.into())
}
