//! Writes a profile in the formats of other tools.
//!
//! Optimizers work on one binary: [`choose`] finds it, and [`BinaryCounts`] is its part of the profile.
//! Profile viewers take the call stacks of all binaries.

pub mod autofdo;
pub mod bolt;
mod choice;
mod counts;
pub mod folded;
pub mod gcc;
pub mod llvm_context;
pub mod pprof;

pub use choice::{GivenBinary, choose};
pub use counts::BinaryCounts;
