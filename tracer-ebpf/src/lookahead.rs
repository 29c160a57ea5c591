//! Runs the look-ahead interpreter in the kernel, on the interrupted thread.
//!
//! Each routine is a global function. The verifier checks those once each, with nothing assumed of
//! their arguments, where it would follow a static one down every path that calls it.

use core::ffi::c_void;

use aya_ebpf::bindings::pt_regs;
use aya_ebpf::btf_maps::Array;
use aya_ebpf::helpers::generated::{bpf_get_smp_processor_id, bpf_probe_read_user};
use aya_ebpf::macros::btf_map;
use tracer_common::branch::{Branch, MAX_DEPTH};
use tracer_common::lookahead::{
    Budget, Host, Machine, Routine, Step, StopReason, Stopped, Thread, instruction_budget, opaque,
};
use tracer_common::tally::Tally;

use crate::kernel::{Pointer, Task, repeat};

/// The code segment of 64-bit user code.
const USER_CS: u64 = 0x33;

/// More would save returns, which are slow in the kernel, but the verifier checks each step anew.
const STEPS_PER_CALL: u32 = 4;

/// Room for a [`Machine`], in a type that every kernel's BTF can describe.
#[repr(C)]
pub struct MachineRoom([u64; size_of::<Machine>() / 8]);

/// Likewise for the branches.
#[repr(C)]
pub struct BranchRoom([u64; size_of::<[Branch; MAX_DEPTH]>() / 8]);

/// One for each CPU, as the loader sees to. A per-CPU map cannot hold so large a value.
#[btf_map]
static MACHINES: Array<MachineRoom, 1> = Array::new();

/// How a trace ended.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Ending {
    pub budget: Budget,
    pub reason: StopReason,
}

impl Ending {
    /// Adds `change` to the number of traces that ended so.
    #[inline(always)]
    pub fn count(self, tally: &mut Tally, change: i64) {
        // The compiler knows that this is in range and would drop the check. The verifier does not.
        if let Some(count) = tally.stops.get_mut(opaque(self.reason as u64) as usize) {
            *count = count.wrapping_add_signed(change);
        }
    }
}

/// What a retrace starts with.
#[derive(Clone, Copy)]
pub struct Retrace {
    pub xsave: Pointer,
    pub budget: Budget,
}

/// Fills `out` with the running thread's next taken branches, oldest first. Returns their number
/// and why there are no more.
#[inline(always)]
pub fn trace(
    regs: &pt_regs,
    retrace: Option<Retrace>,
    out: &mut [Branch; MAX_DEPTH],
) -> (usize, Ending) {
    let never_began = |reason| {
        let budget = bytemuck::zeroed();
        (0, Ending { budget, reason })
    };
    if regs.cs & 0xffff != USER_CS {
        return never_began(StopReason::Not64Bit);
    }
    // SAFETY: the helper has no requirements.
    let Some(room) = MACHINES.get_ptr_mut(unsafe { bpf_get_smp_processor_id() }) else {
        return never_began(StopReason::Budget);
    };
    let (machine, out) = (room.cast::<Machine>(), core::ptr::from_mut(out).cast());
    let depth = setting!(depth);
    // SAFETY: a machine starts out zeroed, as a map does. No trace interrupts another on its CPU,
    // since a sample that interrupts the kernel gets none.
    unsafe {
        lookahead_start(room, regs, Task::current().fs_base(), depth.into());
        if let Some(Retrace { xsave, budget }) = retrace {
            lookahead_load_vectors(room, xsave.0);
            (*machine).budget = budget;
        }
        repeat(instruction_budget(depth), move |_| {
            lookahead_step(room, out) == 0
        });
        let ((found, reason), budget) = ((*machine).outcome(), (*machine).budget);
        (found as usize, Ending { budget, reason })
    }
}

#[inline(always)]
#[rustfmt::skip]
fn thread(regs: &pt_regs, fs_base: u64) -> Thread {
    let registers = [
        regs.rax, regs.rcx, regs.rdx, regs.rbx, regs.rsp, regs.rbp, regs.rsi, regs.rdi,
        regs.r8, regs.r9, regs.r10, regs.r11, regs.r12, regs.r13, regs.r14, regs.r15,
    ];
    Thread { registers, ip: regs.rip, flags: regs.eflags, fs_base }
}

/// A global function must return a number. Hiding it keeps the compiler from dropping one that is
/// always the same.
#[inline(always)]
fn status(step: Step) -> u64 {
    opaque(step.is_err().into())
}

/// A function of its own, so that its stack is free again for the steps.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn lookahead_start(
    room: *mut MachineRoom,
    regs: *const pt_regs,
    fs_base: u64,
    depth: u64,
) -> u64 {
    // SAFETY: `trace` passes a machine that it does not use meanwhile, and a reference.
    if let (Some(machine), Some(regs)) = unsafe { (room.cast::<Machine>().as_mut(), regs.as_ref()) }
    {
        machine.start(&thread(regs, fs_base), depth as u32);
    }
    status(Ok(()))
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn lookahead_load_vectors(room: *mut MachineRoom, xsave: u64) -> u64 {
    // SAFETY: `trace` passes a machine that it does not use meanwhile.
    if let Some(machine) = unsafe { room.cast::<Machine>().as_mut() } {
        machine.load_vectors(&mut |offset, words: &mut [u64]| {
            Pointer(xsave.wrapping_add(offset)).copy_to(words)
        });
    }
    status(Ok(()))
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn lookahead_step(room: *mut MachineRoom, out: *mut BranchRoom) -> u64 {
    // SAFETY: `trace` passes a machine and an array of branches, and uses neither meanwhile.
    match unsafe {
        (
            room.cast::<Machine>().as_mut(),
            out.cast::<[Branch; MAX_DEPTH]>().as_mut(),
        )
    } {
        (Some(machine), Some(out)) => {
            status((0..STEPS_PER_CALL).try_for_each(|_| machine.step(&mut Kernel, out)))
        }
        _ => status(Err(Stopped)),
    }
}

struct Kernel;

macro_rules! define_routines {
    ($($routine:ident, $function:ident, $job:literal;)*) => {
        $(
            #[unsafe(export_name = concat!("lookahead_", stringify!($function)))]
            #[inline(never)]
            unsafe extern "C" fn $function(room: *mut MachineRoom, first: u64, second: u64) -> u64 {
                // Callers must set every argument, so none may look unused.
                let (first, second) = (opaque(first), opaque(second));
                // SAFETY: `call` passes a machine that it has borrowed.
                match unsafe { room.cast::<Machine>().as_mut() } {
                    Some(machine) => status(Routine::$routine.run(&mut Kernel, machine, first, second)),
                    None => status(Err(Stopped)),
                }
            }
        )*

        #[inline(always)]
        fn call(routine: Routine, machine: &mut Machine, first: u64, second: u64) -> u64 {
            let room = core::ptr::from_mut(machine).cast();
            match routine {
                // SAFETY: `room` is a machine, borrowed for the call.
                $(Routine::$routine => unsafe { $function(room, first, second) },)*
            }
        }
    };
}
tracer_common::with_routines!(define_routines);

impl Host for Kernel {
    #[inline(always)]
    fn read(&mut self, address: u64, words: &mut [u64]) -> bool {
        let (len, into) = (size_of_val(words) as u32, words.as_mut_ptr().cast());
        // SAFETY: the helper writes `len` bytes, and fails on a page that is not present.
        unsafe { bpf_probe_read_user(into, len, address as *const c_void) == 0 }
    }

    #[inline(always)]
    fn call(&mut self, routine: Routine, machine: &mut Machine, first: u64, second: u64) -> Step {
        if call(routine, machine, first, second) == 0 {
            Ok(())
        } else {
            Err(Stopped)
        }
    }
}
