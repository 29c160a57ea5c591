//! The three kinds of address.
//!
//! ```text
//! RuntimeAddr --(the mapping that holds it)--> FileOffset --(the ELF segment)--> Vaddr
//! what the CPU saw                             known without the file            what objdump shows
//! ```

pub use tracer_common::branch::RuntimeAddr;

/// A position in a mapped file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

/// An address as the ELF file was linked, which its symbols and DWARF use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Vaddr(pub u64);
