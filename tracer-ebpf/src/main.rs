//! The programs that tracer loads into the kernel. Their logic is in `tracer-common`, where it can
//! be tested, and this crate connects it to the kernel's helpers and maps.
//!
//! Imports run one way. Each module uses only those on earlier lines:
//!
//! ```text
//! settings, arch
//! kernel
//! regions
//! lookahead
//! attempt
//! maps
//! tasks, branches, context, ring
//! sample
//! retrace
//! ```

#![no_std]
#![no_main]

#[macro_use]
mod settings;

mod arch;
#[cfg(bpf_target_arch = "x86_64")]
mod attempt;
mod branches;
mod context;
mod kernel;
mod lookahead;
mod maps;
mod regions;
#[cfg(bpf_target_arch = "x86_64")]
mod retrace;
mod ring;
mod sample;
mod tasks;

use core::ffi::c_void;

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::{PerfEventContext, RawTracePointContext};

use kernel::Task;

// The samplers do not use aya's `#[perf_event]`. It always returns 0, which tells the kernel to
// drop its own record of the sample.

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
    if tasks::forked(Task(context.arg(0)), Task(context.arg(1))).is_err() {
        aya_log_ebpf::warn!(
            &context,
            "the task map is full: a new process is not traced"
        );
    }
    0
}

#[raw_tracepoint]
fn sched_process_exec(context: RawTracePointContext) -> u32 {
    tasks::executed(Task(context.arg(0)));
    0
}

#[raw_tracepoint]
fn sched_process_exit(context: RawTracePointContext) -> u32 {
    tasks::exited(Task(context.arg(0)));
    0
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
