//! Handles one sample, from the interrupt to the ring buffer.

use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::programs::PerfEventContext;
use tracer_common::branch::RuntimeAddr;
use tracer_common::record::Header;
use tracer_common::settings::Settings;

use crate::branches::{self, Source};
use crate::maps::{ACTIVE_COOKIE, Workspace};
use crate::ring::{self, Failure};
use crate::settings::enabled;
use crate::{arch, context, restartable, stacks, tasks};

/// Handles a sample, and returns whether the kernel should write its own record of it.
/// `follow_up` runs once the sample has been sent or filtered.
#[inline(always)]
pub fn take<S: Source>(
    event: &PerfEventContext,
    follow_up: impl FnOnce(&PerfEventContext, &mut Workspace),
) -> bool {
    if !is_active(event) {
        return false;
    }
    let (Some((pid, tid)), Some(mut work)) = (tasks::wanted(), Workspace::for_samples()) else {
        return false;
    };
    (work.record.header.pid, work.record.header.tid) = (pid, tid);
    start_record(event, &mut work);
    #[cfg(bpf_target_arch = "x86_64")]
    if enabled(Settings::KERNEL_TRACES) && arch::in_user_mode(&work.scratch.regs) {
        crate::interrupt::learn();
        if enabled(Settings::KERNEL_SAMPLES_ONLY) {
            return false;
        }
    }
    work.tally.seen += 1;
    work.scratch.depth = S::read(event, &mut work);
    branches::add::<S>(&mut work);
    work.tally.branches_filtered += work.scratch.filtered;
    if is_filtered(&work.record.header) {
        work.tally.filtered += 1;
    } else if enabled(Settings::PASS_THROUGH) {
        work.tally.sent += 1;
        wake_reader_if_needed(&work);
        return true;
    } else {
        context::add(event, context::interrupt_regs(event), &mut work);
        if let Err(failure) = ring::send(work.record.bytes()) {
            work.tally.lost += 1;
            work.tally.lost_to_contention += u64::from(failure == Failure::Contended);
            return false;
        }
        work.tally.sent += 1;
    }
    follow_up(event, &mut work);
    if !is_filtered(&work.record.header) {
        stacks::send_copy(&mut work);
        wake_reader_if_needed(&work);
    }
    false
}

#[inline(always)]
fn is_active(event: &PerfEventContext) -> bool {
    // SAFETY: the context is the kernel's.
    let cookie = unsafe { helpers::bpf_get_attach_cookie(event.ctx.cast()) };
    ACTIVE_COOKIE.get(0) == Some(&cookie)
}

/// The reader is also woken for a process's new code, so that it opens the files in time even if
/// the process is about to end. The reader may preempt the thread.
#[inline(always)]
fn wake_reader_if_needed(work: &Workspace) {
    let (pid, ip) = (work.record.header.pid, arch::ip(&work.scratch.regs));
    if (tasks::has_new_code(pid) | ring::is_filling()) && !restartable::may_hold(ip) {
        ring::wake_reader();
    }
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
