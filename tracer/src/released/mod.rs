//! The paths that the first release exported. New code never uses them.

pub mod symbols;
