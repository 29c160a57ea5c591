//! Adds registers and stacks to a sample's record.

use core::ffi::c_void;

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_F_USER_STACK;
use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::programs::PerfEventContext;
use tracer_common::record::{Header, MAX_CALLS, Record, USER_STACK_PIECE, XMM_BYTES};
use tracer_common::settings::Settings;

use crate::arch::{self, Regs};
use crate::kernel::{Pointer, repeat};
use crate::maps::Workspace;
use crate::settings::enabled;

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
        add_calls(context, record, 0);
    }
    if enabled(Settings::USER_CALLS) {
        add_calls(context, record, BPF_F_USER_STACK.into());
    }
    let may_read_user_memory =
        record.header.flags & Header::USER_MODE != 0 || enabled(Settings::KERNEL_MODE_USER_READS);
    if setting!(user_stack) != 0
        && record.header.flags & Header::USER_REGS != 0
        && may_read_user_memory
    {
        add_user_stack(record, arch::sp(&work.scratch.user_regs));
    }
}

/// Appends `N` bytes from `source`, and sets `flag` in the header if they could be read.
#[inline(always)]
fn add_part<const N: usize>(record: &mut Record, flag: u16, source: Pointer) {
    if record.append::<N>(|room| if source.copy_to(room) { N } else { 0 }) != 0 {
        record.header.flags |= flag;
    }
}

#[inline(always)]
fn add_calls(context: &impl EbpfContext, record: &mut Record, flags: u64) {
    let written = record.append::<{ MAX_CALLS * 8 }>(|room| {
        let (len, room) = (room.len() as u32, room.as_mut_ptr().cast());
        // SAFETY: the helper writes at most `len` bytes.
        unsafe { helpers::bpf_get_stack(context.as_ptr(), room, len, flags) }.max(0) as usize
    });
    record.header.calls += (written / 8) as u8;
}

/// Copies the stack from `top` upwards, until a piece of it is not mapped.
#[inline(always)]
fn add_user_stack(record: &mut Record, top: u64) {
    repeat(
        setting!(user_stack).div_ceil(USER_STACK_PIECE as u32),
        |piece| {
            let source =
                top.wrapping_add(u64::from(piece) * USER_STACK_PIECE as u64) as *const c_void;
            let copy = |room: &mut [u8; USER_STACK_PIECE]| {
                let (len, room) = (room.len(), room.as_mut_ptr().cast());
                // SAFETY: the helper writes `len` bytes, and fails where nothing is mapped.
                let failed = unsafe { helpers::bpf_probe_read_user(room, len as u32, source) } != 0;
                if failed { 0 } else { len }
            };
            record.append(copy) != 0
        },
    );
}
