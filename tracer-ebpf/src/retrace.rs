//! Takes a trace again, with the thread's vector registers, base of `fs` and protection keys.
//!
//! Those stay in the CPU during an interrupt, where eBPF cannot read them. So the sampler wakes
//! a thread of tracer's, which preempts the sampled one, and the kernel saves the registers. Just
//! before the sampled thread runs on, [`take`] finds them in memory. The first trace was handled as
//! any other, so if a step of this fails, the sample only stays short.

use aya_ebpf::bindings::BPF_F_CURRENT_CPU;
use aya_ebpf::btf_maps::{LruHashMap, PerfEventArray};
use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::macros::btf_map;
use aya_ebpf::programs::{PerfEventContext, RawTracePointContext};
use tracer_common::lookahead::{RETRACE_WINDOW_NS, StopReason, opaque};
use tracer_common::record::Header;
use tracer_common::settings::Settings;

use crate::attempt::Attempt;
use crate::branches::{self, Lookahead};
use crate::kernel::{Pointer, Task};
use crate::lookahead::{self, Ending, Retrace};
use crate::maps::{Scratch, Workspace};
use crate::sample::is_filtered;
use crate::settings::enabled;
use crate::{context, restartable, ring};

/// Room for an [`Attempt`], in a type that every kernel's BTF can describe.
type AttemptRoom = [u64; size_of::<Attempt>() / 8];

/// By thread. The loader sets the size.
#[btf_map]
static ATTEMPTS: LruHashMap<u64, AttemptRoom, 1> = LruHashMap::new();

/// For each CPU that has a preempter, the perf event that this thread waits on.
#[btf_map]
static PREEMPTER_WAKEUPS: PerfEventArray = PerfEventArray::new();

#[inline(always)]
fn running_thread() -> u64 {
    // SAFETY: the helper has no requirements.
    unsafe { helpers::bpf_get_current_pid_tgid() }
}

/// Asks for a retrace of the sample in `work`, if one might get further.
#[inline(always)]
pub fn request(event: &PerfEventContext, work: &mut Workspace) {
    let (header, scratch) = (&work.record.header, &mut *work.scratch);
    let attempt = &mut scratch.attempt;
    if !enabled(Settings::RETRACE)
        || header.flags & Header::USER_MODE == 0
        || !attempt.ending.needs_retrace
        || Task::current().is_real_time()
        || restartable::may_hold(header.ip.0)
        // The preemption may come a few instructions late, when the thread has entered a sequence.
        || restartable::descriptor_pointer().is_some_and(lookahead::may_have_stored_into)
        || !wake_preempter(event)
    {
        return;
    }
    context::interrupt_regs(event).copy_to(&mut attempt.regs);
    (attempt.header, attempt.found, attempt.filtered) = (*header, scratch.depth, scratch.filtered);
    attempt.preemptions = Task::current().preemptions();
    // SAFETY: the two types have one size and alignment.
    let attempt = unsafe { &*core::ptr::from_ref(attempt).cast::<AttemptRoom>() };
    let _ = ATTEMPTS.insert(running_thread(), attempt, 0);
}

#[inline(always)]
fn wake_preempter(event: &PerfEventContext) -> bool {
    let (wakeups, mut nothing) = ((&raw const PREEMPTER_WAKEUPS).cast_mut().cast(), 0_u32);
    let (event, nothing) = (event.ctx.cast(), (&raw mut nothing).cast());
    // SAFETY: `wakeups` is a perf event array, and the helper reads four bytes.
    unsafe { helpers::bpf_perf_event_output(event, wakeups, BPF_F_CURRENT_CPU, nothing, 4) == 0 }
}

/// Retraces the running thread, if that was requested. `fpu` is its `struct fpu`.
#[inline(always)]
pub fn take(context: &RawTracePointContext, fpu: Pointer) {
    let Some(attempt) = ATTEMPTS.get_ptr(running_thread()) else {
        return;
    };
    let Some(mut work) = Workspace::for_retraces() else {
        return;
    };
    if claim(attempt, work.scratch) {
        let is_retracing = &raw mut work.scratch.is_retracing;
        // SAFETY: the pointer is made from a live reference. The writes are for an interrupt to see.
        let mark = |value| unsafe { is_retracing.write_volatile(value) };
        mark(true);
        retrace(context, fpu, &mut work);
        mark(false);
    }
}

#[inline(always)]
fn retrace(context: &RawTracePointContext, fpu: Pointer, work: &mut Workspace) {
    let scratch = &mut *work.scratch;
    let state: Pointer = fpu.member(setting!(offsets.fpu_state));
    let retrace = Retrace {
        xsave: Pointer(state.0.wrapping_add(setting!(offsets.state_xsave).into())),
        budget: scratch.attempt.ending.budget,
    };
    let ending;
    (scratch.depth, ending) =
        lookahead::retrace(&scratch.regs, retrace, &mut scratch.branches, work.tally);
    // Other threads may have run since the first trace, or this one may be on another CPU. So the
    // retrace counts even if it is no longer, unless it merely had less of the budget.
    if scratch.depth <= scratch.attempt.found && ending.reason == StopReason::Budget
        || !send_in_its_place(context, work, ending)
    {
        return;
    }
    let (first, tally) = (&work.scratch.attempt, &mut *work.tally);
    first.ending.count(tally, -1);
    ending.count(tally, 1);
    let more_filtered = work.scratch.filtered.wrapping_sub(first.filtered);
    tally.branches_filtered = tally.branches_filtered.wrapping_add(more_filtered);
}

/// Moves the thread's attempt and registers into `scratch`, and says whether it still stands where
/// it was sampled. An attempt is good for one try: the tracepoint also fires on the way into and
/// out of a signal handler, when the saved registers are stale.
///
/// A function of its own, so that its stack is free again for the trace.
#[inline(never)]
fn claim(attempt: *const AttemptRoom, scratch: &mut Scratch) -> bool {
    // SAFETY: `request` stored an attempt there.
    unsafe { core::ptr::copy_nonoverlapping(attempt.cast(), &raw mut scratch.attempt, 1) };
    let _ = ATTEMPTS.remove(running_thread());

    context::user_regs().copy_to(&mut scratch.regs);
    let now = core::ptr::from_ref(&scratch.regs).cast::<u64>();
    // SAFETY: `pt_regs` are as many words as were saved.
    let difference = |(index, then): (usize, &u64)| unsafe { *now.add(index) ^ then };
    let then = scratch.attempt.regs.iter().enumerate();
    // Without `opaque`, this would compile to a branch for each word, and the verifier would
    // explore every combination.
    let changed = then.fold(0, |all, it| opaque(all | difference(it)));
    // SAFETY: the helper has no requirements.
    let age = unsafe { helpers::bpf_ktime_get_ns() }.wrapping_sub(scratch.attempt.header.time);
    // Kernel code that uses the vector registers saves those too, but nothing else.
    let was_preempted = Task::current().preemptions() != scratch.attempt.preemptions;
    changed == 0 && age < RETRACE_WINDOW_NS && was_preempted
}

/// Says whether the retrace now stands for the sample.
#[inline(always)]
fn send_in_its_place(context: &RawTracePointContext, work: &mut Workspace, ending: Ending) -> bool {
    let first = work.scratch.attempt.header;
    let was_filtered = is_filtered(&first);
    let role = if was_filtered {
        Header::REVIVES
    } else {
        Header::REPLACES
    };
    let is_longer = Header::LENGTHENS * u16::from(work.scratch.depth > work.scratch.attempt.found);
    work.record.clear();
    work.record.header = Header {
        flags: Header::USER_MODE | role | is_longer | Header::stop_flags(ending.reason),
        branches: 0,
        calls: 0,
        ..first
    };
    branches::add::<Lookahead>(work);
    if is_filtered(&work.record.header) {
        return is_filtered(&work.scratch.attempt.header);
    }
    context::add(context, context::user_regs(), work);
    let is_sent = ring::send(work.record.bytes()).is_ok();
    // Any other retrace takes over the copy of its first trace.
    if is_sent && is_filtered(&work.scratch.attempt.header) {
        crate::stacks::send_copy(work);
    }
    is_sent
}
