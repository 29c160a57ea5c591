//! Source lines and inlined functions, from DWARF and from Go's own table.

pub(super) mod compiler;
mod discarded;
pub(super) mod dwarf;
pub(super) mod go;
pub(super) mod inline_stack;
pub(super) mod inlined;
pub(super) mod pages;
pub(super) mod split_dwarf;
