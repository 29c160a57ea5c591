//! Adds registers and stacks to a sample's record.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::programs::PerfEventContext;
use tracer_common::record::{Header, Record, XMM_BYTES};
use tracer_common::settings::Settings;

use crate::arch::{self, Regs};
use crate::kernel::Pointer;
use crate::maps::Workspace;
use crate::settings::enabled;
use crate::stacks;

/// The kernel's own `pt_regs` for this sample.
#[inline(always)]
pub fn interrupt_regs(context: &PerfEventContext) -> Pointer {
    Pointer(context.as_ptr() as u64).member(setting!(offsets.context_regs))
}

/// The `pt_regs` with which the running task left user mode.
#[inline(always)]
pub fn user_regs() -> Pointer {
    // SAFETY: the first helper gives the second the trusted pointer that it needs.
    Pointer(unsafe { helpers::bpf_task_pt_regs(helpers::bpf_get_current_task_btf()) } as u64)
}

/// Adds the parts that were asked for, in the record's order. `regs` are those of the interrupt.
#[inline(always)]
pub fn add(context: &impl EbpfContext, regs: Pointer, work: &mut Workspace) {
    let record = &mut *work.record;
    if enabled(Settings::REGS) {
        add_part::<{ size_of::<Regs>() }>(record, Header::REGS, regs);
    }
    if enabled(Settings::USER_REGS) {
        let regs = if record.header.flags & Header::USER_MODE != 0 {
            regs
        } else {
            user_regs()
        };
        if regs.copy_to(&mut work.scratch.user_regs) && arch::in_user_mode(&work.scratch.user_regs)
        {
            add_part::<{ size_of::<Regs>() }>(record, Header::USER_REGS, regs);
        }
    }
    if enabled(Settings::XMM) {
        let xmm = regs.member(setting!(offsets.regs_xmm));
        add_part::<XMM_BYTES>(record, Header::XMM, xmm);
    }
    if enabled(Settings::KERNEL_CALLS) && record.header.flags & Header::USER_MODE == 0 {
        stacks::add_kernel_calls(context, record);
    }
    if setting!(user_stack) != 0 && record.header.flags & Header::USER_REGS != 0 {
        stacks::add_frame_records(work);
    }
}

/// Appends `N` bytes from `source`, and sets `flag` in the header if they could be read.
#[inline(always)]
fn add_part<const N: usize>(record: &mut Record, flag: u16, source: Pointer) {
    if record.append::<N>(|room| if source.copy_to(room) { N } else { 0 }) != 0 {
        record.header.flags |= flag;
    }
}
