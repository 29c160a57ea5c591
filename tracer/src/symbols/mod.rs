//! Turns runtime addresses into files, symbols and source lines.
//!
//! That takes two steps. A [`Space`] turns an address into a [`Place`] without touching any file,
//! which is cheap enough for every branch. A [`Binary`] says what is at a place, and reads only as
//! much of its file as the questions need. [`Refiner`] is the step that every event goes through.

mod binary;
mod catalog;
mod classify;
mod demangle;
mod dwarf;
mod elf;
mod files;
mod identify;
mod image;
mod jit;
mod kernel;
mod miss;
mod names;
mod notices;
mod refine;
mod search;
mod space;
mod symbolizer;
mod table;
mod tasks;
pub mod types;
mod unwind;

pub use binary::{Binary, BinaryId};
pub use classify::{Classified, arm64_branch, x86_kind};
pub use dwarf::{Dwarf, DwarfReader, Frame};
pub use elf::Segment;
pub use files::open as open_regular;
pub use identify::identify;
pub use miss::Miss;
pub use names::names_file;
pub use refine::Refiner;
pub use search::Search;
pub use space::{Mapped, Place, Space, SpaceVersion};
pub use symbolizer::Symbolizer;
pub use table::Symbol;
