//! Counts loads and stores, by data type, by cache line and by their time.

mod access_callers;
pub(super) mod accesses;
pub(super) mod cache_lines;
pub(super) mod data_types;
pub(super) mod loads;
