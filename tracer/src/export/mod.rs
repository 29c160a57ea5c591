//! Writes a profile in the formats of other tools.
//!
//! Optimizers work on one binary: [`choose`] finds it, and [`Counts`] is its part of the profile.
//! Profile viewers take the call stacks of everything.

pub mod autofdo;
pub mod bolt;
mod choice;
mod counts;
pub mod folded;
mod frames;
pub mod pprof;

pub use choice::{Choice, Wanted, choose};
pub use counts::Counts;
pub use frames::Namer;
