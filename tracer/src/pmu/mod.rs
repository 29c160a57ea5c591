//! What the machine offers, and how a request becomes event attributes.

mod branch_types;

pub use branch_types::BranchTypes;
