//! Starts and runs a trace of x86-64 code.

use aya_ebpf::bindings::pt_regs;
use tracer_common::branch::{Branch, MAX_DEPTH};
pub use tracer_common::lookahead::Machine;
use tracer_common::lookahead::{
    Budget, DeniedKeys, Host, Pause, Routine, Step, StopReason, Stopped, Thread,
    instruction_budget, opaque, saved_state_unmasks_floats,
};
use tracer_common::settings::Settings;
use tracer_common::tally::Tally;

use super::{BranchRoom, Ending, Kernel, MachineRoom, own_machine, status};
use crate::kernel::{Pointer, Task, may_repeat, repeat_quickly};
use crate::settings::enabled;
use crate::{arch, calibration, interrupt, page_tables};

/// The code segment of 64-bit user code.
const USER_CS: u64 = 0x33;

/// Two steps spend at least half an instruction of the budget, so the budget ends a trace first.
const STEPS_PER_INSTRUCTION: u32 = 5;

/// What a retrace starts with.
#[derive(Clone, Copy)]
pub struct Retrace {
    pub xsave: Pointer,
    pub budget: Budget,
}

/// How far the kernel's copy of a thread's state can be trusted. Some of that state stays in the
/// CPU during an interrupt, and is saved only at a context switch.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u64)]
enum SavedState {
    /// The thread has not run since it was saved.
    Fresh,
    /// It has, but its process has no code that moves the base of `fs`.
    Old,
    OldWithMovingBase,
}

/// A [`trace`] in the interrupt.
#[inline(always)]
pub fn first_trace(
    regs: &pt_regs,
    moves_thread_pointer: bool,
    out: &mut [Branch; MAX_DEPTH],
    tally: &mut Tally,
) -> (usize, Ending) {
    let saved = match moves_thread_pointer {
        true => SavedState::OldWithMovingBase,
        false => SavedState::Old,
    };
    trace(regs, saved, None, out, tally)
}

/// A [`trace`] just before a preempted thread resumes.
#[inline(always)]
pub fn retrace(
    regs: &pt_regs,
    retrace: Retrace,
    out: &mut [Branch; MAX_DEPTH],
    tally: &mut Tally,
) -> (usize, Ending) {
    trace(regs, SavedState::Fresh, Some(retrace), out, tally)
}

/// Fills `out` with the running thread's next taken branches, oldest first. Returns their number
/// and why there are no more.
#[inline(always)]
fn trace(
    regs: &pt_regs,
    saved: SavedState,
    retrace: Option<Retrace>,
    out: &mut [Branch; MAX_DEPTH],
    tally: &mut Tally,
) -> (usize, Ending) {
    let is_in_kernel =
        enabled(Settings::KERNEL_TRACES) && retrace.is_none() && !arch::in_user_mode(regs);
    if regs.cs & 0xffff != USER_CS && !is_in_kernel {
        return (0, Ending::at_once(StopReason::Not64Bit));
    }
    let Some(room) = own_machine() else {
        return (0, Ending::at_once(StopReason::Budget));
    };
    let (machine, out) = (room.cast::<Machine>(), core::ptr::from_mut(out).cast());
    let steps = STEPS_PER_INSTRUCTION * instruction_budget(setting!(depth));
    // SAFETY: a machine starts out zeroed, as a map does. No trace interrupts another on its CPU,
    // since a sample that interrupts a retrace gets none.
    unsafe {
        lookahead_start(room, regs, lookahead_may_trap(), saved as u64);
        if let Some(Retrace { xsave, budget }) = retrace {
            lookahead_load_vectors(room, xsave.0);
            (*machine).core.budget = budget;
        }
        let has_failed = is_in_kernel && lookahead_enter_kernel(room, regs.eflags, regs.rsp) != 0;
        if !has_failed && (*machine).prepare(&mut Kernel, regs.eflags).is_ok() {
            repeat_quickly(steps, move || match lookahead_run(room, out) {
                NEEDS_INTERPRETER => lookahead_interpret(room, out) == 0,
                NEEDS_TRANSLATION => translate(room, 0, 0) == 0,
                status => status == 0,
            });
        }
        let (found, reason) = match (*machine).core.finish(&mut Kernel) {
            _ if is_in_kernel && lookahead_is_tick_due() != 0 => (0, StopReason::Tick),
            finished => finished,
        };
        tally.work.add(&(*machine).core.work);
        let ending = Ending {
            budget: (*machine).core.budget,
            reason,
            needs_retrace: (*machine).needs_retrace(),
            moves_thread_pointer: (*machine).has_met_write_of_fs_base,
        };
        (found as usize, ending)
    }
}

#[inline(always)]
fn thread(regs: &pt_regs, may_trap_on_floats: bool, saved: u64) -> Thread {
    #[rustfmt::skip]
    let registers = || [
        regs.rax, regs.rcx, regs.rdx, regs.rbx, regs.rsp, regs.rbp, regs.rsi, regs.rdi,
        regs.r8, regs.r9, regs.r10, regs.r11, regs.r12, regs.r13, regs.r14, regs.r15,
    ];
    let task = Task::current();
    let keys = DeniedKeys(task.saved_keys().into());
    Thread {
        fs_base: task.saved_thread_pointer()
            * u64::from(saved != SavedState::OldWithMovingBase as u64),
        denied_keys: match saved == SavedState::Fresh as u64 {
            true => keys,
            false => keys.and_any_but_the_default(),
        },
        traps_on_clock: calibration::traps_on_clock(task) && arch::in_user_mode(regs),
        may_trap_on_floats,
        registers: registers(),
        ip: regs.rip,
        flags: regs.eflags,
    }
}

/// Whether the running thread is known to unmask floating-point exceptions. The kernel's copy of
/// the masks is from the last context switch, and a signal handler starts with all of them set.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn lookahead_may_trap() -> u64 {
    let xsave = Task::current().xsave_area();
    let mut area =
        |offset, words: &mut [u64]| Pointer(xsave.0.wrapping_add(offset)).read_words(words);
    opaque((saved_state_unmasks_floats(&mut area) || Task::current().has_trapped_on_float()).into())
}

/// A function of its own, so that its stack is free again for the steps.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn lookahead_start(
    room: *mut MachineRoom,
    regs: *const pt_regs,
    may_trap: u64,
    saved: u64,
) -> u64 {
    // SAFETY: `trace` passes a machine that it does not use meanwhile, and a reference.
    if let (Some(machine), Some(regs)) = unsafe { (room.cast::<Machine>().as_mut(), regs.as_ref()) }
    {
        machine.core.page_tables = page_tables::root().0;
        machine.start(&thread(regs, may_trap != 0, saved), setting!(depth));
    }
    status(Ok(()))
}

/// Makes the trace one of kernel code, and undoes what the interrupt has changed.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn lookahead_enter_kernel(room: *mut MachineRoom, flags: u64, sp: u64) -> u64 {
    /// The interrupt uses less than this much of the thread's stack before it moves to its own.
    const INTERRUPT_FRAMES: u64 = 512;
    // SAFETY: `trace` passes a machine that it does not use meanwhile.
    let Some((machine, cpu_base)) =
        unsafe { room.cast::<Machine>().as_mut() }.zip(interrupt::cpu_base())
    else {
        return status(Err(Stopped));
    };
    machine.core.page_tables = page_tables::kernel_root().0;
    let saved_sp = (Task::current().0).wrapping_add(setting!(kernel.task_saved_sp).into());
    machine.enter_kernel(flags, cpu_base, saved_sp);
    // SAFETY: as above.
    let forget = |start: u64, end: u64| unsafe { lookahead_forget(room, start, end) };
    let mut failures = forget(sp.wrapping_sub(INTERRUPT_FRAMES), sp);
    for index in 0..3 {
        failures |= match interrupt::counter(index) {
            (0, _) => 0,
            // SAFETY: as above.
            (address, Some(added)) => unsafe { lookahead_restore(room, address, added.into()) },
            (address, None) => forget(address, address.wrapping_add(4)),
        };
    }
    let run_queue = interrupt::run_queue();
    for index in 0..4 {
        let at = |distance: i32| run_queue.wrapping_add_signed(distance.into());
        let (start, end) = (
            setting!(kernel.disturbed[index][0]),
            setting!(kernel.disturbed[index][1]),
        );
        failures |= forget(at(start), at(end));
    }
    opaque(failures)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn lookahead_is_tick_due() -> u64 {
    opaque(interrupt::is_tick_due().into())
}

/// Makes a range of at most 16 cache lines unknown.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn lookahead_forget(room: *mut MachineRoom, mut start: u64, end: u64) -> u64 {
    // SAFETY: the caller passes a machine that it does not use meanwhile.
    let Some(machine) = (unsafe { room.cast::<Machine>().as_mut() }) else {
        return status(Err(Stopped));
    };
    let mut rounds = 16;
    while start < end {
        match machine.forget_bytes(&mut Kernel, start, end) {
            Ok(next) if may_repeat(&mut rounds) => start = next,
            _ => return status(Err(Stopped)),
        }
    }
    status(Ok(()))
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn lookahead_restore(room: *mut MachineRoom, address: u64, added: u64) -> u64 {
    // SAFETY: the caller passes a machine that it does not use meanwhile.
    let machine = unsafe { room.cast::<Machine>().as_mut() }.ok_or(Stopped);
    status(machine.and_then(|it| it.restore_counter(&mut Kernel, address, added as u32)))
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn lookahead_load_vectors(room: *mut MachineRoom, xsave: u64) -> u64 {
    // SAFETY: `trace` passes a machine that it does not use meanwhile.
    if let Some(machine) = unsafe { room.cast::<Machine>().as_mut() } {
        machine.load_vectors(&mut |offset, words: &mut [u64]| {
            Pointer(xsave.wrapping_add(offset)).read_words(words)
        });
    }
    status(Ok(()))
}

/// What [`lookahead_run`] returns if [`lookahead_interpret`] has to follow.
const NEEDS_INTERPRETER: u64 = 2;
/// Likewise for [`Routine::Translate`].
const NEEDS_TRANSLATION: u64 = 3;

/// The parts of a step are functions of their own, so that their stacks do not add up.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn lookahead_run(room: *mut MachineRoom, out: *mut BranchRoom) -> u64 {
    // SAFETY: `trace` passes a machine and an array of branches, and uses neither meanwhile.
    let ran = unsafe { borrow(room, out) }
        .and_then(|(machine, out)| machine.run_micro_ops(&mut Kernel, out));
    match ran {
        Ok(Pause::Interpret) => NEEDS_INTERPRETER,
        Ok(Pause::Translate) => NEEDS_TRANSLATION,
        _ => status(ran.map(drop)),
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn lookahead_interpret(room: *mut MachineRoom, out: *mut BranchRoom) -> u64 {
    // SAFETY: as in `lookahead_run`.
    let borrowed = unsafe { borrow(room, out) };
    status(borrowed.and_then(|(machine, out)| machine.interpret_next(&mut Kernel, out)))
}

/// The verifier assumes that a global function's pointers may be null.
///
/// # Safety
///
/// Nothing else may use the machine or the branches while the results live.
#[inline(always)]
unsafe fn borrow<'a>(
    room: *mut MachineRoom,
    out: *mut BranchRoom,
) -> Step<(&'a mut Machine, &'a mut [Branch; MAX_DEPTH])> {
    let (room, out) = (room.cast::<Machine>(), out.cast::<[Branch; MAX_DEPTH]>());
    // SAFETY: the caller promises it.
    unsafe { room.as_mut().zip(out.as_mut()) }.ok_or(Stopped)
}

tracer_common::with_routines!(define_routines, call, Routine, Machine, MachineRoom);

impl Host for Kernel {
    #[inline(always)]
    fn call(&mut self, routine: Routine, machine: &mut Machine, first: u64, second: u64) -> Step {
        call(routine, machine, first, second)
    }
}
