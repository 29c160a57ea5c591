//! Answers questions about a profile: what is hot, and what happened in one function.
//!
//! The results are plain data. [`crate::render`] lays them out for people.

pub mod annotate;
pub mod diff;
pub mod groups;
mod location;
pub mod predictability;
pub mod report;
pub mod sharing;
mod stacks;
mod trust;

#[cfg(feature = "render")]
pub(crate) use location::file_name;
pub use location::{Hex, Inlined, Location};
pub use stacks::{FoldedStack, Label, LabelKind, StackNamer};
pub use trust::{BranchShares, EarlyFunction, Trust};
