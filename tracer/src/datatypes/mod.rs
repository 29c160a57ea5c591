//! Finds the type and member behind a load or store. `docs/data-types.md` has the rules.
//!
//! ```text
//! DWARF: entries -> index -> layout, routes -> variables --+
//!                                                          +-> interpreter -> tracker -> skid
//! code:  x86, arm64 -> instruction -> isa::FlowGraph ------+
//! ```

mod access;
mod arm64;
mod entries;
mod index;
mod instruction;
mod interpreter;
mod layout;
mod location;
mod naming;
mod objects;
mod program;
mod routes;
mod skid;
mod state;
mod statics;
mod tracker;
mod value;
mod variables;
mod x86;

use std::ops::Range;

use foldhash::HashMap;

pub(crate) use access::CACHE_LINE;
pub use access::{Access, Unknown};

use crate::binary::{Binary, BinaryId};
use crate::model::{FileOffset, Vaddr};
use access::Result;
use program::{Finding, Program};

/// Finds the data types of instructions in any binary of one symbolizer. Each function is analysed
/// once.
#[derive(Default)]
pub struct DataTypes {
    programs: HashMap<BinaryId, Result<Program>>,
}

impl DataTypes {
    /// What the instruction at `offset` touches.
    pub fn at(&mut self, binary: &Binary, offset: FileOffset) -> Result<Access> {
        let own = &self.findings_from(binary, offset)?[0].own;
        own.as_deref().cloned().map_err(|why| *why)
    }

    /// What was being touched when an imprecise sample landed at `offset`.
    pub fn before(&mut self, binary: &Binary, offset: FileOffset) -> Result<Access> {
        let skidded = &self.findings_from(binary, offset)?[0].skidded;
        skidded.as_deref().cloned().map_err(|why| *why)
    }

    /// The loads and stores with a known type in a function, or in a part of one, in order.
    pub fn accesses(
        &mut self,
        binary: &Binary,
        range: Range<FileOffset>,
    ) -> Vec<(FileOffset, Access)> {
        let findings = self.findings_from(binary, range.start).unwrap_or_default();
        let placed = findings
            .iter()
            .map_while(|it| Some((binary.offset(it.start).ok()?, it)));
        placed
            .take_while(|(offset, _)| range.contains(offset))
            .filter_map(|(offset, it)| Some((offset, it.own.as_deref().ok()?.clone())))
            .collect()
    }

    /// What `size` bytes at a static address are, with the name of the global that holds them.
    pub fn global(&mut self, binary: &Binary, address: Vaddr, size: u64) -> Result<Access> {
        self.program(binary)?.global(address, size)
    }

    fn program(&mut self, binary: &Binary) -> Result<&mut Program> {
        let program = self.programs.entry(binary.id());
        let program = program.or_insert_with(|| Program::open(binary));
        program.as_mut().map_err(|why| *why)
    }

    /// Never empty.
    fn findings_from(&mut self, binary: &Binary, offset: FileOffset) -> Result<&[Finding]> {
        let address: Vaddr = binary.vaddr(offset).map_err(|_| Unknown::NoCode)?;
        self.program(binary)?.findings_from(binary, address)
    }
}
