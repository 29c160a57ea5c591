//! The first release's paths to what is now in [`isa`](crate::isa), [`binary`](crate::binary),
//! [`process`](crate::process), [`datatypes`](crate::datatypes) and [`refine`](crate::refine).

pub use crate::binary::{
    Binary, BinaryId, Dwarf, DwarfReader, Frame, Miss, Search, Segment, Symbol, identify,
    open_regular,
};
pub use crate::isa::{arm64_branch, x86_kind};
pub use crate::process::{Classified, Mapped, Place, Space, SpaceVersion, Symbolizer};
pub use crate::refine::{Refiner, names_file};

/// The first release's paths to what is now in [`datatypes`](crate::datatypes).
pub mod types {
    pub use crate::datatypes::{Access, DataTypes, Unknown};
}
