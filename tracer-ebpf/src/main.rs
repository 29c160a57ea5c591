//! The programs that tracer loads into the kernel. Their logic is in `tracer-common`, where it can
//! be tested, and this crate connects it to the kernel's helpers and maps.
//!
//! Imports run one way. Each module uses only those on earlier lines:
//!
//! ```text
//! settings, arch
//! kernel
//! calibration, interrupt
//! page_tables
//! regions, restartable, stack_bounds
//! lookahead
//! attempt
//! maps
//! tasks, ring
//! stacks
//! branches, context
//! sample
//! retrace
//! ```

#![no_std]
#![no_main]
#![feature(asm_experimental_arch)]

#[macro_use]
mod settings;

mod arch;
#[cfg(bpf_target_arch = "x86_64")]
mod attempt;
mod branches;
mod calibration;
mod context;
#[cfg(bpf_target_arch = "x86_64")]
mod interrupt;
mod kernel;
mod lookahead;
mod maps;
mod page_tables;
mod regions;
mod restartable;
#[cfg(bpf_target_arch = "x86_64")]
mod retrace;
mod ring;
mod sample;
mod stack_bounds;
mod stacks;
mod tasks;

use core::ffi::c_void;

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::{PerfEventContext, RawTracePointContext};
use tracer_common::lookahead::{PAGE, Page};
use tracer_common::settings::PagingTrial;

use kernel::Task;

// The programs whose result matters do not use aya's attributes, which always return 0.

/// Takes a sample with the hardware's branch stack, if the event has one.
#[unsafe(link_section = "perf_event")]
#[unsafe(no_mangle)]
fn sample_hardware(context: *mut c_void) -> u32 {
    let event = PerfEventContext::new(context.cast());
    sample::take::<branches::Hardware>(&event, |_, _| {}).into()
}

/// Takes a sample with the branches that the thread is about to take.
#[unsafe(link_section = "perf_event")]
#[unsafe(no_mangle)]
fn sample_lookahead(context: *mut c_void) -> u32 {
    let event = PerfEventContext::new(context.cast());
    let follow_up = cfg_select! {
        bpf_target_arch = "x86_64" => retrace::request,
        _ => |_: &_, _: &mut _| {},
    };
    sample::take::<branches::Lookahead>(&event, follow_up).into()
}

/// Runs when the kernel has restored a thread's vector registers, just before the thread resumes.
#[cfg(bpf_target_arch = "x86_64")]
#[raw_tracepoint]
fn x86_fpu_regs_activated(context: RawTracePointContext) -> u32 {
    retrace::take(&context, kernel::Pointer(context.arg(0)));
    0
}

#[raw_tracepoint]
fn sched_process_fork(context: RawTracePointContext) -> u32 {
    tasks::forked(Task(context.arg(0)), Task(context.arg(1)));
    0
}

/// The reader is woken so that it opens the new program's file before that can be deleted.
#[raw_tracepoint]
fn sched_process_exec(context: RawTracePointContext) -> u32 {
    tasks::executed(Task(context.arg(0)));
    if tasks::wanted().is_some() {
        ring::wake_reader();
    }
    0
}

#[raw_tracepoint]
fn sched_process_exit(context: RawTracePointContext) -> u32 {
    tasks::exited(Task(context.arg(0)));
    0
}

/// The loader runs this to see its own thread's flags.
#[unsafe(link_section = "raw_tp")]
#[unsafe(no_mangle)]
fn own_flags(_: *mut c_void) -> u32 {
    Task::current().flags() as u32
}

/// The loader runs this with a guess at how paging works, and with a word of its own memory. If
/// a walk by that guess finds the word, the guess is kept and the result is 1.
#[unsafe(link_section = "raw_tp")]
#[unsafe(no_mangle)]
fn try_paging(context: *mut c_void) -> u32 {
    let context = RawTracePointContext::new(context);
    let trial = PagingTrial::from_arguments(|index| context.arg(index));
    let root = page_tables::root();
    let paging = calibration::Paging {
        direct_map: (root.0 & !(PagingTrial::STEP - 1)).wrapping_sub(trial.root_near),
        top_shift: trial.top_shift,
        address_bits: trial.address_bits,
    };
    let mut page: Page = bytemuck::zeroed();
    let is_right = page_tables::find(&paging, root, trial.address, &mut page)
        && page.has(Page::READABLE)
        && kernel::Pointer(page.frame | (trial.address % PAGE)).member::<u64>(0) == trial.word;
    if is_right {
        calibration::set(paging, trial.clock_trap_flags);
    }
    is_right.into()
}

/// `bpf_read_branch_records` is for GPL-compatible programs only.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[cfg(target_arch = "bpf")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
