//! Loads the eBPF programs, sets them up for this kernel, and decodes what they send.

pub(super) mod btf;
pub(super) mod calibration;
pub(super) mod code_filter;
mod durations;
pub(super) mod instructions;
pub(super) mod preempter;
pub(super) mod programs;
pub(super) mod real_time;
pub(super) mod retraces;
pub(super) mod ring_record;
pub(super) mod ring_size;
pub(super) mod thread_pointers;
