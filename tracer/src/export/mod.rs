//! Writes a profile in the formats of other tools.
//!
//! Optimizers work on one binary: [`choose`] finds it, and [`BinaryCounts`] is its part of the profile.
//! Profile viewers take the call stacks of all binaries.

pub(crate) mod autofdo;
pub(crate) mod bolt;
mod choice;
mod counts;
pub(crate) mod firefox;
pub(crate) mod folded;
pub(crate) mod gcc;
pub(crate) mod llvm_context;
pub(crate) mod pprof;

pub(crate) use choice::{GivenBinary, choose};
pub(crate) use counts::BinaryCounts;
