//! Restartable sequences (rseq), which the kernel aborts if their thread is preempted. tracer must
//! not cause that, or the thread would go another way than its trace.

use crate::kernel::Task;
use crate::page_tables;

/// Where `struct rseq` points to the descriptor of the current sequence.
const DESCRIPTOR_AT: u64 = 8;
/// Where that descriptor has the sequence's start, followed by its length.
const START_AT: u64 = 8;

/// The address of the running thread's pointer to its current sequence, if it has one.
#[inline(always)]
pub fn descriptor_pointer() -> Option<u64> {
    let area = Task::current().rseq_area();
    (area != 0).then_some(area.wrapping_add(DESCRIPTOR_AT))
}

/// Whether the running thread may be in a sequence at `ip`. The kernel demands that both structs
/// are aligned, so neither crosses a page.
#[inline(never)]
pub fn may_hold(ip: u64) -> bool {
    let Some(pointer) = descriptor_pointer() else {
        return false;
    };
    let mut words = [0_u64; 2];
    if !page_tables::copy(pointer, &mut words[0]) {
        return true;
    }
    words[0] != 0
        && (!page_tables::copy(words[0].wrapping_add(START_AT), &mut words)
            || ip.wrapping_sub(words[0]) < words[1])
}
