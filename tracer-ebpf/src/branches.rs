//! Gets a sample's branches, filters them, and packs what is left.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::bpf_read_branch_records;
use aya_ebpf::programs::PerfEventContext;
use tracer_common::branch::{Branch, MAX_DEPTH, RuntimeAddr};
use tracer_common::filter::BranchFilter;
use tracer_common::lookahead::{StopReason, is_within_cost_cap};
use tracer_common::pack::{Packer, pack_counters};
use tracer_common::record::{Header, Record};
use tracer_common::settings::Settings;
use tracer_common::tasks::TaskKey;

use crate::kernel::{Pointer, repeat_quickly};
use crate::lookahead::{self, Ending};
use crate::maps::{UNWANTED, Workspace};
use crate::settings::enabled;
use crate::tasks;

/// Where a sample's branches come from.
pub trait Source {
    /// Whether `read` leaves the oldest branch first.
    const OLDEST_FIRST: bool;

    /// Fills `work.scratch.branches`, and returns how many there are.
    fn read(context: &PerfEventContext, work: &mut Workspace) -> usize;

    /// Appends what the source knows besides the branches.
    #[inline(always)]
    fn add_details(_: &mut Record) {}
}

/// The PMU's branch stack.
pub struct Hardware;

impl Source for Hardware {
    const OLDEST_FIRST: bool = false;

    #[inline(always)]
    fn read(context: &PerfEventContext, work: &mut Workspace) -> usize {
        let depth = (setting!(depth) as usize).min(MAX_DEPTH);
        if depth == 0 {
            return 0;
        }
        let (room, len) = (
            work.scratch.branches.as_mut_ptr(),
            depth * size_of::<Branch>(),
        );
        // SAFETY: the helper writes at most `len` bytes, and any bytes are a valid `Branch`.
        let written = unsafe { bpf_read_branch_records(context.ctx, room.cast(), len as u32, 0) };
        if written <= 0 {
            return 0;
        }
        if enabled(Settings::COUNTERS) {
            let data: Pointer =
                Pointer(context.as_ptr() as u64).member(setting!(offsets.context_data));
            let counters: Pointer = data.member(setting!(offsets.data_counters));
            if work
                .scratch
                .counters
                .get_mut(..depth)
                .is_some_and(|room| counters.copy_to(room))
            {
                work.record.header.flags |= Header::COUNTERS;
            }
        }
        written as usize / size_of::<Branch>()
    }
}

/// The branches that the sampled thread is about to take.
pub struct Lookahead;

impl Source for Lookahead {
    const OLDEST_FIRST: bool = true;

    #[inline(always)]
    fn read(_: &PerfEventContext, work: &mut Workspace) -> usize {
        let scratch = &mut *work.scratch;
        let is_followed = match crate::arch::in_user_mode(&scratch.regs) {
            true => enabled(Settings::USER_TRACES),
            false => enabled(Settings::KERNEL_TRACES) && !Workspace::is_retracing(),
        };
        if !is_followed {
            return 0;
        }
        let Header { time, pid, .. } = work.record.header;
        let may_trace = is_within_cost_cap(time, setting!(trace_interval), &mut scratch.next_trace);
        let (regs, out) = (&scratch.regs, &mut scratch.branches);
        let (found, ending) = match may_trace {
            true => lookahead::first_trace(regs, tasks::moves_thread_pointer(pid), out, work.tally),
            false => (0, Ending::at_once(StopReason::CostCap)),
        };
        if ending.moves_thread_pointer {
            tasks::distrust_thread_pointer(pid);
        }
        #[cfg(bpf_target_arch = "x86_64")]
        {
            scratch.attempt.ending = ending;
        }
        work.record.header.flags |= Header::stop_flags(ending.reason);
        ending.count(work.tally, 1);
        found
    }

    #[inline(always)]
    fn add_details(record: &mut Record) {
        lookahead::add_details(record);
    }
}

/// Adds the branches in `work.scratch` that pass the filters to the record, newest first.
#[inline(always)]
pub fn add<S: Source>(work: &mut Workspace) {
    work.scratch.filtered = 0;
    work.scratch.packer = Packer::new(work.record.header.ip);
    work.scratch.added = 0;
    repeat_quickly(work.scratch.depth as u32, || {
        // Read afresh each time, so that the verifier does not tell the rounds apart.
        // SAFETY: the pointer is made from a live reference.
        let added = unsafe { (&raw const work.scratch.added).read_volatile() };
        let left = work.scratch.depth.wrapping_sub(added + 1);
        work.scratch.added = added + 1;
        add_one(if S::OLDEST_FIRST { left } else { added }, work);
        left != 0
    });
    S::add_details(work.record);
}

#[inline(always)]
fn add_one(index: usize, work: &mut Workspace) {
    let scratch = &mut *work.scratch;
    let branch = &scratch.branches[index % MAX_DEPTH];
    if branch.is_null() {
        return;
    }
    let mut unwanted = |addr| is_unwanted(work.record.header.pid, addr, &mut scratch.cursor);
    if !filter().keeps(branch)
        || enabled(Settings::UNWANTED_CODE) && unwanted(branch.from) && unwanted(branch.to)
    {
        scratch.filtered += 1;
        return;
    }
    work.record.header.branches += 1;
    scratch.packer.pack(branch, work.record);
    if work.record.header.flags & Header::COUNTERS != 0 {
        pack_counters(scratch.counters[index % MAX_DEPTH], work.record);
    }
}

#[inline(always)]
fn filter() -> BranchFilter {
    BranchFilter {
        range_start: setting!(filter.range_start),
        range_end: setting!(filter.range_end),
        kinds: setting!(filter.kinds),
        min_cycles: setting!(filter.min_cycles),
        conditions: setting!(filter.conditions),
    }
}

/// Whether `addr` is in code that `--dso` or `--symbol` leaves out.
#[inline(never)]
fn is_unwanted(pid: u32, addr: RuntimeAddr, cursor: &mut usize) -> bool {
    let owner = if addr.in_kernel_half() {
        TaskKey::KERNEL
    } else {
        TaskKey::process(pid)
    };
    // SAFETY: a table that is replaced meanwhile stays allocated until this program returns.
    unsafe { UNWANTED.get(owner) }.is_some_and(|table| table.covers(addr, cursor))
}
