//! Source lines and inlined frames, from DWARF.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::demangle;
use super::elf::Elf;
use crate::model::Vaddr;

/// How DWARF sections are held.
pub type DwarfReader = gimli::EndianRcSlice<gimli::LittleEndian>;
/// A binary's DWARF.
pub type Dwarf = gimli::Dwarf<DwarfReader>;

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
pub struct DebugInfo {
    pub dwarf: Arc<Dwarf>,
    index: addr2line::Context<DwarfReader>,
}

impl DebugInfo {
    pub fn load(elf: &Elf, supplement: Option<&Elf>) -> Result<Self> {
        let mut dwarf = Dwarf::load(|id| section(elf, id))?;
        if let Some(supplement) = supplement {
            dwarf.load_sup(|id| section(supplement, id))?;
        }
        #[expect(clippy::arc_with_non_send_sync, reason = "addr2line takes an Arc")]
        let dwarf = Arc::new(dwarf);
        Ok(Self {
            index: addr2line::Context::from_arc_dwarf(dwarf.clone())?,
            dwarf,
        })
    }

    /// The innermost frame, then each function that it was inlined into.
    pub fn frames(&self, vaddr: Vaddr) -> Vec<Frame> {
        let mut found = Vec::new();
        let Ok(mut frames) = self.index.find_frames(vaddr.0).skip_all_loads() else {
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

fn section(elf: &Elf, id: gimli::SectionId) -> Result<DwarfReader> {
    use gimli::SectionId::{DebugMacinfo, DebugMacro, DebugNames};
    let is_needed = !matches!(id, DebugMacinfo | DebugMacro | DebugNames);
    let bytes = match elf.section(id.name()) {
        Some(section) if is_needed => elf.read(section).context(id.name())?,
        _ => Vec::new(),
    };
    Ok(DwarfReader::new(bytes.into(), gimli::LittleEndian))
}
