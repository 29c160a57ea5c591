//! Reads and writes perf.data.
