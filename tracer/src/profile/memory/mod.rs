//! Counts loads and stores, by data type and by cache line.

mod access_callers;
pub(super) mod accesses;
pub(super) mod cache_lines;
pub(super) mod data_types;
