//! The names and the code that JIT compilers leave in perf maps and jitdumps.

pub(super) mod jitdump;
pub(super) mod map_source;
pub(super) mod perf_map;
