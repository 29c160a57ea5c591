//! Runs the look-ahead interpreter on the interrupted thread.

use aya_ebpf::bindings::pt_regs;
use tracer_common::branch::{Branch, MAX_DEPTH};
use tracer_common::lookahead::StopReason;

/// No instruction is modelled yet, so every trace ends at once.
pub fn trace(_: &pt_regs, _: u64, _: u32, _: &mut [Branch; MAX_DEPTH]) -> (u32, StopReason) {
    (0, StopReason::UnknownInstruction)
}
