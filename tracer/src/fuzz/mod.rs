//! What must be true of each parser for any input at all. The tests run these checks on seeded
//! damage, and `tracer/fuzz` runs them under libFuzzer.

pub mod elf_file;
pub mod event_spec;
pub mod jitdump;
pub mod perf_data;
pub mod perf_map;
pub mod perf_record;
pub mod ring_record;
