//! Counts samples as they come, and makes a profile of the counts.

pub(super) mod aggregator;
pub(super) mod batches;
pub(super) mod coldest;
pub(super) mod locator;
pub(super) mod packed_site;
pub(super) mod ranges;
pub(super) mod resolve;
pub(super) mod step;
pub(super) mod step_counter;
pub(super) mod step_table;
pub(super) mod trust_counts;
