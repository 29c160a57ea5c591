//! Checks that the ring buffer can hold a plan's samples.

use anyhow::{Result, ensure};
use tracer_common::lookahead::{MAX_ACCESSES, PackedAccess};
use tracer_common::record::{GoStacks, Header, MAX_CALLS, XMM_BYTES};

use crate::abi::attr::SampleType;
use crate::capture::page_size::page_size;
use crate::model::Arch;
use crate::pmu::Plan;

/// The kernel puts this many bytes before each record.
const KERNEL_HEADER_BYTES: usize = 8;
/// A packed branch has a byte of lengths, and at most three words.
const BRANCH_BYTES: usize = 1 + 3 * 8;
/// A branch's counters have a length byte, and at most one word.
const COUNTER_BYTES: usize = 1 + 8;
/// Few stacks are larger. One that does not fit in the ring is cut short.
const USUAL_STACK_BYTES: usize = 32 << 10;
/// At the default rate, about this many samples arrive between two visits of the reader.
const ADVISED_SAMPLES: usize = 64;

/// Refuses a ring of `size` bytes if a sample may not fit even when the ring is empty.
pub(crate) fn check(plan: &Plan, size: u32, lists_accesses: bool) -> Result<()> {
    let sample = largest_sample(plan, lists_accesses);
    ensure!(
        sample < size as usize,
        "with these options a sample takes up to {sample} bytes, which a buffer of {} cannot hold: \
         use --buffer-size {}, or leave that option out",
        as_option(size),
        as_option(advised(plan, lists_accesses))
    );
    Ok(())
}

/// A small size at which a reader that keeps up loses nothing.
pub(crate) fn advised(plan: &Plan, lists_accesses: bool) -> u32 {
    let size = (largest_sample(plan, lists_accesses) * ADVISED_SAMPLES).max(page_size());
    size.next_power_of_two() as u32
}

/// The most bytes that one sample takes in the ring.
fn largest_sample(plan: &Plan, lists_accesses: bool) -> usize {
    // The kernel's own samples go through the perf buffers, which are large enough for any.
    if plan.pass_through {
        return 0;
    }
    let attr = &plan.recorded;
    let takes = |field| attr.sample_type.contains(field);
    let is_arm64 = plan.info.arch == Arch::Arm64;
    let pt_regs = 8 * if is_arm64 { 34 } else { 21 };
    let (depth, calls) = (plan.depth as usize, takes(SampleType::CALLCHAIN));
    let user_calls = plan.user_stack != 0;
    let parts = [
        (true, KERNEL_HEADER_BYTES + size_of::<Header>()),
        (true, depth * BRANCH_BYTES),
        (lists_accesses, 8 + MAX_ACCESSES * size_of::<PackedAccess>()),
        (plan.info.counters.is_some(), depth * COUNTER_BYTES),
        (takes(SampleType::REGS_INTR), pt_regs),
        (takes(SampleType::REGS_USER) || user_calls, pt_regs),
        (!is_arm64 && attr.sample_regs_intr >> 32 != 0, XMM_BYTES),
        (calls, MAX_CALLS * 8),
        (user_calls, size_of::<GoStacks>() + MAX_CALLS * 16),
        (true, USUAL_STACK_BYTES.min(plan.user_stack as usize)),
    ];
    let present = parts.iter().filter(|(is_present, _)| *is_present);
    present
        .map(|(_, bytes)| bytes)
        .sum::<usize>()
        .next_multiple_of(8)
}

/// Spells a power of two as `--buffer-size` takes it.
fn as_option(size: u32) -> String {
    match size >> 20 {
        0 => format!("{}K", size >> 10),
        mebibytes => format!("{mebibytes}M"),
    }
}
