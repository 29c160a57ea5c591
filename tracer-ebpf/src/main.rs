//! The programs that tracer loads into the kernel: a thin shell around `tracer-common`.

#![no_std]
#![no_main]

#[macro_use]
mod settings;

mod arch;
mod branches;
mod context;
mod kernel;
#[cfg(bpf_target_arch = "x86_64")]
mod lookahead;
mod maps;
#[cfg(bpf_target_arch = "x86_64")]
mod retrace;
mod sample;
mod tasks;

use core::ffi::c_void;

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::{PerfEventContext, RawTracePointContext};

use kernel::Task;

// aya's `#[perf_event]` always returns 0, which would never let the kernel's own sample through.

/// Takes a sample with the hardware's branch stack, if the event has one.
#[unsafe(link_section = "perf_event")]
#[unsafe(no_mangle)]
fn sample_hardware(context: *mut c_void) -> u32 {
    sample::take::<branches::Hardware>(&PerfEventContext::new(context.cast())).into()
}

/// Takes a sample with the branches that the thread is about to take.
#[cfg(bpf_target_arch = "x86_64")]
#[unsafe(link_section = "perf_event")]
#[unsafe(no_mangle)]
fn sample_lookahead(context: *mut c_void) -> u32 {
    sample::take::<branches::Lookahead>(&PerfEventContext::new(context.cast())).into()
}

/// A thread is about to run its own code again, after another has.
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
