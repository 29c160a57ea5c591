//! The way of one sample, from the interrupt to the ring buffer.

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::programs::PerfEventContext;
use tracer_common::branch::RuntimeAddr;
use tracer_common::record::Header;
use tracer_common::settings::Settings;

use crate::branches::{self, Source};
use crate::maps::{RING, Workspace};
use crate::settings::enabled;
use crate::{arch, context, tasks};

/// Handles a sample. Returns whether the kernel should write its own record of it.
#[inline(always)]
pub fn take<S: Source>(event: &PerfEventContext) -> bool {
    let (Some((pid, tid)), Some(mut work)) = (tasks::wanted(), Workspace::for_samples()) else {
        return false;
    };
    work.tally.seen += 1;
    (work.record.header.pid, work.record.header.tid) = (pid, tid);
    start_record(event, &mut work);
    work.scratch.depth = S::read(event, &mut work);
    branches::add::<S>(&mut work);
    work.tally.branches_filtered += work.scratch.filtered;
    if is_filtered(&work.record.header) {
        work.tally.filtered += 1;
    } else if enabled(Settings::PASS_THROUGH) {
        work.tally.sent += 1;
        return true;
    } else {
        context::add(event, context::interrupt_regs(event), &mut work);
        if !send(work.record.bytes()) {
            work.tally.lost += 1;
            return false;
        }
        work.tally.sent += 1;
    }
    S::follow_up(event, &mut work);
    false
}

/// Whether the filters left nothing worth sending.
#[inline(always)]
pub fn is_filtered(header: &Header) -> bool {
    enabled(Settings::NEEDS_BRANCHES) && header.branches == 0
}

#[inline(always)]
fn start_record(event: &PerfEventContext, work: &mut Workspace) {
    work.record.clear();
    let (header, regs) = (&mut work.record.header, &mut work.scratch.regs);
    context::interrupt_regs(event).copy_to(regs);
    // SAFETY: the helpers have no requirements, and the context is the kernel's.
    unsafe {
        header.time = helpers::bpf_ktime_get_ns();
        header.cpu = helpers::bpf_get_smp_processor_id();
        header.period = (*event.ctx).sample_period;
    }
    header.ip = RuntimeAddr(arch::ip(regs));
    header.flags = (Header::USER_MODE * u16::from(arch::in_user_mode(regs)))
        | (Header::EXACT_IP * u16::from(arch::ip_is_exact(regs)));
    (header.branches, header.calls) = (0, 0);
}

/// A wake-up costs the traced thread another interrupt, so there is none until the ring fills up.
#[inline(always)]
pub fn send(record: &[u8]) -> bool {
    let ring = (&raw const RING).cast_mut().cast();
    // SAFETY: `ring` is a ring buffer map.
    let waiting = unsafe { helpers::bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA.into()) };
    let wake = if waiting < setting!(wake_at) {
        BPF_RB_NO_WAKEUP
    } else {
        BPF_RB_FORCE_WAKEUP
    };
    RING.output_untyped::<[u8]>(record, wake.into()).is_ok()
}
