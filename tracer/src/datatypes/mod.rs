//! Finds the type and member behind a load or store. `docs/data-types.md` has the limits.
//!
//! ```text
//! DWARF: entries -> index -> layout, routes -> variables --+
//!                                                          +-> interpreter -> tracker -> skid
//! code:  x86, arm64 -> instruction -> isa::FlowGraph ------+
//! ```
//!
//! Types start from the variables that DWARF places in registers, stack slots and static data, inlined
//! functions included. They are carried along the function's control flow, until nothing changes:
//!
//! | Instruction | Effect on the register that it writes |
//! |---|---|
//! | a move | copies the type |
//! | `add`, `sub` or `lea` of a constant, and arm64's write-back | keeps the type and moves the offset. A member must lie there when it is used. |
//! | adding an index that was scaled (`lea (%rdi,%rsi,8)`, `add x0, x0, x1, lsl #4`, `madd`) | keeps the type, if an array with such elements lies there or the type can be one's element |
//! | a load | gives the member's type. A pointer that was spilled to the stack gets its type back, and the GOT leads to its global. |
//! | a call | forgets the caller-saved registers. The result has the callee's return type. |
//! | any other write | forgets the type |
//!
//! With a `struct task *` in `x0`, `add x19, x0, #0xeb8` and then `ldr x0, [x19]` reads the member at
//! 0xeb8. Where paths meet, a register keeps its type only if it has it on all of them. Where DWARF and
//! the tracking differ DWARF wins, unless it names a part of the tracked type or just its bytes.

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
pub(crate) use access::{Access, Unknown};

use crate::binary::{Binary, BinaryId};
use crate::model::{FileOffset, Vaddr};
use access::Result;
use program::{Finding, Program};

/// Finds the data types of instructions in any binary of one symbolizer. Each function is analysed
/// once.
#[derive(Default)]
pub(crate) struct DataTypes {
    programs: HashMap<BinaryId, Result<Program>>,
}

impl DataTypes {
    /// What the instruction at `offset` touches.
    pub(crate) fn at(&mut self, binary: &Binary, offset: FileOffset) -> Result<Access> {
        let own = &self.findings_from(binary, offset)?[0].own;
        own.as_deref().cloned().map_err(|why| *why)
    }

    /// What was being touched when an imprecise sample landed at `offset`.
    pub(crate) fn before(&mut self, binary: &Binary, offset: FileOffset) -> Result<Access> {
        let skidded = &self.findings_from(binary, offset)?[0].skidded;
        skidded.as_deref().cloned().map_err(|why| *why)
    }

    /// The loads and stores with a known type in a function, or in a part of one, in order.
    pub(crate) fn accesses(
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
    pub(crate) fn global(&mut self, binary: &Binary, address: Vaddr, size: u64) -> Result<Access> {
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
