//! Starts and runs a trace of arm64 code.

use tracer_common::branch::{Branch, MAX_DEPTH};
pub use tracer_common::lookahead::arm64::Machine;
use tracer_common::lookahead::arm64::{Cpu, Host, Routine, Thread};
use tracer_common::lookahead::{Step, StopReason, Stopped, instruction_budget, opaque};
use tracer_common::tally::Tally;

use super::{BranchRoom, Ending, Kernel, MachineRoom, own_machine, status};
use crate::arch::{self, Regs};
use crate::kernel::{Task, repeat_quickly};
use crate::{calibration, page_tables};

/// Fills `out` with the running thread's next taken branches, oldest first. Returns their number
/// and why there are no more.
#[inline(always)]
pub fn first_trace(
    regs: &Regs,
    moves_thread_pointer: bool,
    out: &mut [Branch; MAX_DEPTH],
    tally: &mut Tally,
) -> (usize, Ending) {
    if arch::word_size(regs) != 8 {
        return (0, Ending::at_once(StopReason::Not64Bit));
    }
    let Some(room) = own_machine() else {
        return (0, Ending::at_once(StopReason::Budget));
    };
    let (machine, out) = (room.cast::<Machine>(), core::ptr::from_mut(out).cast());
    let steps = instruction_budget(setting!(depth));
    // SAFETY: a machine starts out zeroed, as a map does. No trace interrupts another on its CPU,
    // since a sample that interrupts the kernel gets none.
    unsafe {
        lookahead_start(room, regs, moves_thread_pointer.into());
        if (*machine).prepare(&mut Kernel).is_ok() {
            repeat_quickly(steps, move || lookahead_step(room, out) == 0);
        }
        let (found, reason) = (*machine).core.finish(&mut Kernel);
        tally.work.add(&(*machine).core.work);
        let ending = Ending {
            budget: (*machine).core.budget,
            reason,
            needs_retrace: false,
            moves_thread_pointer: false,
        };
        (found as usize, ending)
    }
}

/// A function of its own, so that its stack is free again for the steps.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn lookahead_start(
    room: *mut MachineRoom,
    regs: *const Regs,
    moves_thread_pointer: u64,
) -> u64 {
    // SAFETY: `first_trace` passes a machine that it does not use meanwhile, and a reference to
    // registers, which are 34 words.
    let (Some(machine), Some(registers)) = (unsafe {
        (
            room.cast::<Machine>().as_mut(),
            regs.cast::<[u64; 34]>().as_ref(),
        )
    }) else {
        return status(Err(Stopped));
    };
    let task = Task::current();
    let thread = Thread {
        registers,
        thread_pointer: task.saved_thread_pointer() * u64::from(moves_thread_pointer == 0),
        may_have_old_thread_pointer: task.leader().0 == task.0,
        saved_float_control: task.saved_float_control().into(),
        vector_length: task.vector_length().into(),
        traps_on_clock: calibration::traps_on_clock(task),
        cpu: Cpu {
            signature_mask: setting!(arm64.signature_mask),
            zeroing: setting!(arm64.zeroing),
        },
    };
    machine.core.page_tables = page_tables::root().0;
    machine.start(&thread, setting!(depth));
    status(Ok(()))
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn lookahead_step(room: *mut MachineRoom, out: *mut BranchRoom) -> u64 {
    // SAFETY: `first_trace` passes a machine and an array of branches, and uses neither meanwhile.
    match unsafe {
        (
            room.cast::<Machine>().as_mut(),
            out.cast::<[Branch; MAX_DEPTH]>().as_mut(),
        )
    } {
        (Some(machine), Some(out)) => status(machine.step(&mut Kernel, out)),
        _ => status(Err(Stopped)),
    }
}

tracer_common::with_arm64_routines!(define_routines, call, Routine, Machine, MachineRoom);

impl Host for Kernel {
    #[inline(always)]
    fn call(&mut self, routine: Routine, machine: &mut Machine, first: u64, second: u64) -> Step {
        call(routine, machine, first, second)
    }
}
