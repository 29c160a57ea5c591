//! Answers questions about a profile: what is hot, and what happened in one function.
//!
//! The results are plain data. [`crate::render`] lays them out for people.

pub(crate) mod annotate;
mod call_graph;
mod cut_stacks;
pub(crate) mod diff;
pub(crate) mod groups;
mod location;
pub(crate) mod predictability;
pub mod report;
pub(crate) mod sharing;
pub(crate) mod slow_loads;
mod stacks;
mod trust;

pub(crate) use call_graph::CallGraph;
#[cfg(feature = "render")]
pub(crate) use location::file_name;
pub use location::{Hex, Inlined, Location};
pub(crate) use stacks::{Label, LabelKind, StackNamer};
pub(crate) use trust::Trust;
