//! Follows the traced processes, so that a runtime address can be found in a binary.
//!
//! Naming an address takes two steps. A [`Space`] turns it into a [`Place`] without touching any
//! file, which is cheap enough for every branch. A [`Binary`](crate::binary::Binary) then says what
//! is there. The [`Symbolizer`] watches the stream and provides both.

mod address_map;
mod branch_source;
mod copied_text;
mod jit_code;
mod space;
mod symbolizer;
mod tasks;

pub(crate) use branch_source::Classified;
pub(crate) use branch_source::{BranchSource, BranchSources};
pub(crate) use space::Mapped;
pub use space::{Place, Space};
pub use symbolizer::Symbolizer;
