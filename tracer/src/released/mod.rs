//! The paths that the first release exported. They only point at today's modules, and new code
//! never uses them.

#[cfg(feature = "render")]
mod functions;
#[cfg(feature = "render")]
pub mod output;
pub mod symbols;
