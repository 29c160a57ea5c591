//! Source lines and inlined frames, from DWARF.

use std::ops::Range;
use std::sync::Arc;

use addr2line::{FrameIter, LookupContinuation, LookupResult};
use anyhow::{Context, Result};
use gimli::{Reader, UnitRef};

use super::discarded;
use super::pages::{PagedDwarf, PagedReader};
use super::split_dwarf::SplitUnits;
use crate::binary::elf::Elf;
use crate::binary::find::search::Finder;
use crate::binary::symbols::demangle;
use crate::model::{Mapping, Vaddr};

/// A place in the source. All of its text is untrusted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The function, demangled.
    pub function: Option<String>,
    /// The source file, as the compiler named it.
    pub file: Option<String>,
    /// The line, from 1.
    pub line: Option<u32>,
}

/// A binary's DWARF, with an index by address.
pub(crate) struct DebugInfo {
    pub dwarf: Arc<PagedDwarf>,
    split: SplitUnits,
    pub index: addr2line::Context<PagedReader>,
}

impl DebugInfo {
    pub(crate) fn load(elf: &Elf, mapping: &Mapping, finder: &Finder) -> Result<Self> {
        let mut dwarf = PagedDwarf::load(|id| section(elf, id))?;
        if let Some(supplement) = finder.supplement(elf, mapping) {
            dwarf.load_sup(|id| section(&supplement, id))?;
        }
        discarded::move_away(&mut dwarf);
        #[expect(clippy::arc_with_non_send_sync, reason = "addr2line takes an Arc")]
        let dwarf = Arc::new(dwarf);
        Ok(Self {
            index: addr2line::Context::from_arc_dwarf(dwarf.clone())?,
            dwarf,
            split: SplitUnits::new(elf, mapping),
        })
    }

    pub(super) fn look_up(
        &self,
        vaddr: Vaddr,
        finder: &Finder,
    ) -> Option<FrameIter<'_, PagedReader>> {
        self.complete(self.index.find_frames(vaddr.0), finder).ok()
    }

    /// The unit that holds an address, or the split unit that it stands for.
    pub(super) fn unit_at(
        &self,
        vaddr: Vaddr,
        finder: &Finder,
    ) -> Option<UnitRef<'_, PagedReader>> {
        self.complete(self.index.find_dwarf_and_unit(vaddr.0), finder)
    }

    /// The unit that `skeleton` stands for, in a `.dwo` or `.dwp` file.
    pub(crate) fn split_unit(
        &self,
        skeleton: UnitRef<PagedReader>,
        finder: &Finder,
    ) -> Option<UnitRef<'_, PagedReader>> {
        let mut ranges = skeleton.unit_ranges().ok()?;
        let mut ranges = std::iter::from_fn(|| ranges.next().ok()?);
        // Units share the address of a function that the linker kept one copy of.
        ranges.find_map(|range| {
            let unit = self.unit_at(Vaddr(range.begin), finder);
            unit.filter(|unit| unit.dwo_id == skeleton.dwo_id)
        })
    }

    /// Loads the split units that a lookup asks for.
    fn complete<L: LookupContinuation<Buf = PagedReader>>(
        &self,
        mut lookup: LookupResult<L>,
        finder: &Finder,
    ) -> L::Output {
        loop {
            lookup = match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    continuation.resume(self.split.load(&load, finder).map(Arc::new))
                }
            };
        }
    }

    /// Calls `each` with the linkage name and the addresses of every function.
    pub(crate) fn functions(
        &self,
        finder: &Finder,
        each: &mut dyn FnMut(&[u8], Range<u64>),
    ) -> Result<()> {
        let outermost = |start| {
            let (mut frames, mut name) = (self.look_up(Vaddr(start), finder)?, None);
            while let Ok(Some(frame)) = frames.next() {
                name = frame.function.map(|it| it.name);
            }
            name
        };
        let mut headers = self.dwarf.units();
        while let Some(header) = headers.next()? {
            let unit = self.dwarf.unit(header)?;
            let mut entries = unit.entries();
            while let Some(entry) = entries.next_dfs()? {
                if entry.tag() != gimli::DW_TAG_subprogram {
                    continue;
                }
                let mut ranges = self.dwarf.die_ranges(&unit, entry)?;
                while let Some(range) = ranges.next()? {
                    // The linker leaves a function that it has discarded at address zero.
                    if let Some(name) = outermost(range.begin).filter(|_| range.begin != 0) {
                        each(&name.to_slice()?, range.begin..range.end);
                    }
                }
            }
        }
        Ok(())
    }

    /// The innermost frame, then each function that it was inlined into.
    pub(crate) fn frames(&self, vaddr: Vaddr, finder: &Finder) -> Vec<Frame> {
        let mut found = Vec::new();
        let Some(mut frames) = self.look_up(vaddr, finder) else {
            return found;
        };
        while let Ok(Some(frame)) = frames.next() {
            let function = frame
                .function
                .as_ref()
                .and_then(|name| name.raw_name().ok());
            let location = frame.location.as_ref();
            found.push(Frame {
                function: function.map(|name| demangle::name(&name)),
                file: location
                    .and_then(|location| location.file)
                    .map(str::to_owned),
                line: location
                    .and_then(|location| location.line)
                    .filter(|&line| line > 0),
            });
        }
        found
    }
}

fn section(elf: &Elf, id: gimli::SectionId) -> Result<PagedReader> {
    use gimli::SectionId::{DebugMacinfo, DebugMacro, DebugNames};
    let is_needed = !matches!(id, DebugMacinfo | DebugMacro | DebugNames);
    match elf.section(id.name()) {
        Some(section) if is_needed => PagedReader::of_section(elf, section).context(id.name()),
        _ => Ok(PagedReader::of_bytes(Vec::new())),
    }
}
