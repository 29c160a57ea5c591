//! The paths that the first release exported. They only point at today's modules, and new code
//! never uses them.

mod functions;
pub mod output;
pub mod symbols;
