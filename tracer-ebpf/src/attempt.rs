//! What a sample's first trace leaves behind for its retrace.

use aya_ebpf::bindings::pt_regs;
use tracer_common::record::Header;

use crate::lookahead::Ending;

/// A sample's first trace, with the counts that a retrace has to correct.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Attempt {
    pub header: Header,
    pub regs: [u64; size_of::<pt_regs>() / 8],
    /// How often the thread had been preempted.
    pub preemptions: u64,
    pub found: usize,
    pub filtered: u64,
    pub ending: Ending,
}
