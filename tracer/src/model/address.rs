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

/// The last entry of a call stack that was cut short, in place of the callers that are not known.
/// It lies in the first page, which is never mapped, so perf shows it as an unknown frame.
pub(crate) const CUT: RuntimeAddr = RuntimeAddr(0xc07);
/// What that entry is called.
pub(crate) const CUT_NAME: &str = "[cut]";
