//! Runs the look-ahead interpreter in the kernel, on the interrupted thread.
//!
//! Each routine is a global function. The verifier checks those once each, with nothing assumed of
//! their arguments, where it would follow a static one down every path that calls it.

use core::ffi::c_void;

use aya_ebpf::bindings::{BPF_F_MMAPABLE, pt_regs};
use aya_ebpf::btf_maps::{Array, PerCpuArray};
use aya_ebpf::helpers::generated::{bpf_get_smp_processor_id, bpf_probe_read_user};
use aya_ebpf::macros::btf_map;
use tracer_common::branch::{Branch, MAX_DEPTH};
use tracer_common::lookahead::{
    Budget, Core, Host, MAX_ACCESSES, Machine, MemoryHost, MemoryRoutine, PackedAccess, Region,
    Routine, Step, StopReason, Stopped, Thread, instruction_budget, opaque,
    saved_state_unmasks_floats,
};
use tracer_common::record::{Header, Record};
use tracer_common::settings::Settings;
use tracer_common::tally::Tally;

use crate::kernel::{Pointer, Task, repeat};
use crate::regions::{self, Pivots};
use crate::settings::enabled;

/// The code segment of 64-bit user code.
const USER_CS: u64 = 0x33;

/// A step spends at least half an instruction of the budget, so the budget ends a trace first.
const STEPS_PER_INSTRUCTION: u32 = 3;

/// Room for a [`Machine`], in a type that every kernel's BTF can describe.
#[repr(C)]
pub struct MachineRoom([u64; size_of::<Machine>() / 8]);

/// Likewise for a [`Core`].
#[repr(C)]
pub struct CoreRoom([u64; size_of::<Core>() / 8]);

/// Likewise for the branches.
#[repr(C)]
pub struct BranchRoom([u64; size_of::<[Branch; MAX_DEPTH]>() / 8]);

/// A machine that ends at a cache line. The compiler cannot copy eBPF types that are so aligned.
#[repr(C)]
struct MachineSlot {
    padding: [u64; 8 - size_of::<Machine>() / 8 % 8],
    machine: MachineRoom,
}

/// The loader gives this one entry for each CPU. A per-CPU map cannot hold so large a value.
/// The flag makes the entries start at a page.
#[btf_map]
static MACHINES: Array<MachineSlot, 1, { BPF_F_MMAPABLE as usize }> = Array::new();

#[btf_map]
static PIVOTS: PerCpuArray<Pivots, 1> = PerCpuArray::new();

/// How a trace ended.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Ending {
    pub budget: Budget,
    pub reason: StopReason,
    /// A retrace might get further.
    pub needs_vectors: bool,
}

impl Ending {
    /// The ending of a trace that never began.
    #[inline(always)]
    pub fn at_once(reason: StopReason) -> Self {
        Self {
            budget: bytemuck::zeroed(),
            reason,
            needs_vectors: false,
        }
    }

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
    if regs.cs & 0xffff != USER_CS {
        return (0, Ending::at_once(StopReason::Not64Bit));
    }
    let Some(room) = own_machine() else {
        return (0, Ending::at_once(StopReason::Budget));
    };
    let (machine, out) = (room.cast::<Machine>(), core::ptr::from_mut(out).cast());
    let depth = setting!(depth);
    // SAFETY: a machine starts out zeroed, as a map does. No trace interrupts another on its CPU,
    // since a sample that interrupts the kernel gets none.
    unsafe {
        lookahead_start(room, regs, lookahead_may_trap(), depth.into());
        if let Some(Retrace { xsave, budget }) = retrace {
            lookahead_load_vectors(room, xsave.0);
            (*machine).core.budget = budget;
        }
        if (*machine).prepare(&mut Kernel, regs.eflags).is_ok() {
            repeat(
                STEPS_PER_INSTRUCTION * instruction_budget(depth),
                move |_| match lookahead_run(room, out) {
                    NEEDS_INTERPRETER => lookahead_interpret(room, out) == 0,
                    status => status == 0,
                },
            );
        }
        let (found, reason) = (*machine).core.outcome();
        let ending = Ending {
            budget: (*machine).core.budget,
            reason,
            needs_vectors: (*machine).needs_vectors(),
        };
        (found as usize, ending)
    }
}

#[inline(always)]
fn own_machine() -> Option<*mut MachineRoom> {
    // SAFETY: the helper has no requirements.
    let slot = MACHINES.get_ptr_mut(unsafe { bpf_get_smp_processor_id() })?;
    // SAFETY: the pointer is to an entry of the map.
    Some(unsafe { &raw mut (*slot).machine })
}

/// Appends the accesses of this CPU's latest trace to `record`: their number, and then each.
#[inline(always)]
pub fn add_accesses(record: &mut Record) {
    const ROOM: usize = 8 + MAX_ACCESSES * size_of::<PackedAccess>();
    let Some(machine) = own_machine().filter(|_| enabled(Settings::ACCESSES)) else {
        return;
    };
    let never_began = |it| matches!(it, StopReason::Not64Bit | StopReason::CostCap);
    // SAFETY: the trace has ended, and the next one on this CPU has not begun.
    let accesses = unsafe { (*machine.cast::<Machine>()).core.accesses() };
    if record.header.stop_reason().is_none_or(never_began) {
        return;
    }
    let written = record.append::<ROOM>(|room| {
        let (count, list) = room.split_at_mut(8);
        count.copy_from_slice(&accesses.len().to_ne_bytes());
        let list = list.get_mut(..opaque(size_of_val(accesses) as u64) as usize);
        list.map_or(0, |list| {
            Pointer(accesses.as_ptr() as u64).copy_to(list);
            8 + list.len()
        })
    });
    if written != 0 {
        record.header.flags |= Header::ACCESSES;
    }
}

#[inline(always)]
#[rustfmt::skip]
fn thread(regs: &pt_regs, may_trap_on_floats: bool) -> Thread {
    let fs_base = Task::current().fs_base();
    let registers = [
        regs.rax, regs.rcx, regs.rdx, regs.rbx, regs.rsp, regs.rbp, regs.rsi, regs.rdi,
        regs.r8, regs.r9, regs.r10, regs.r11, regs.r12, regs.r13, regs.r14, regs.r15,
    ];
    Thread { registers, ip: regs.rip, flags: regs.eflags, fs_base, may_trap_on_floats }
}

/// A global function must return a number. Hiding it keeps the compiler from dropping one that is
/// always the same.
#[inline(always)]
fn status(step: Step) -> u64 {
    opaque(step.is_err().into())
}

/// Whether the running thread is known to unmask floating-point exceptions. The kernel's copy of
/// the masks is from the last context switch, and a signal handler starts with all of them set.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn lookahead_may_trap() -> u64 {
    let xsave = Task::current().xsave_area();
    let mut area = |offset, words: &mut [u64]| Pointer(xsave.0.wrapping_add(offset)).copy_to(words);
    opaque((saved_state_unmasks_floats(&mut area) || Task::current().has_trapped_on_float()).into())
}

/// A function of its own, so that its stack is free again for the steps.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn lookahead_start(
    room: *mut MachineRoom,
    regs: *const pt_regs,
    may_trap: u64,
    depth: u64,
) -> u64 {
    // SAFETY: `trace` passes a machine that it does not use meanwhile, and a reference.
    if let (Some(machine), Some(regs)) = unsafe { (room.cast::<Machine>().as_mut(), regs.as_ref()) }
    {
        machine.start(&thread(regs, may_trap != 0), depth as u32);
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

/// What [`lookahead_run`] returns if [`lookahead_interpret`] has to follow.
const NEEDS_INTERPRETER: u64 = 2;

/// The two halves of a step are functions of their own, so that their stacks do not add up.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn lookahead_run(room: *mut MachineRoom, out: *mut BranchRoom) -> u64 {
    // SAFETY: `trace` passes a machine and an array of branches, and uses neither meanwhile.
    let ran = unsafe { borrow(room, out) }
        .and_then(|(machine, out)| machine.run_quickly(&mut Kernel, out));
    match ran {
        Ok(true) => NEEDS_INTERPRETER,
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

struct Kernel;

/// Defines a global function for each routine of the enum `$list`, which work on a `$state` in a
/// `$room`. The function `$call` calls the right one.
macro_rules! define_routines {
    ($call:ident, $list:ident, $state:ty, $room:ty; $($routine:ident, $function:ident, $job:literal;)*) => {
        $(
            #[unsafe(export_name = concat!("lookahead_", stringify!($function)))]
            #[inline(never)]
            unsafe extern "C" fn $function(room: *mut $room, first: u64, second: u64) -> u64 {
                // Callers must set every argument, so none may look unused.
                let (first, second) = (opaque(first), opaque(second));
                // SAFETY: the only caller passes a state that it has borrowed.
                match unsafe { room.cast::<$state>().as_mut() } {
                    Some(state) => status($list::$routine.run(&mut Kernel, state, first, second)),
                    None => status(Err(Stopped)),
                }
            }
        )*

        #[inline(always)]
        fn $call(routine: $list, state: &mut $state, first: u64, second: u64) -> Step {
            let room = core::ptr::from_mut(state).cast();
            let status = match routine {
                // SAFETY: `room` is the state, borrowed for the call.
                $($list::$routine => unsafe { $function(room, first, second) },)*
            };
            if status == 0 { Ok(()) } else { Err(Stopped) }
        }
    };
}
tracer_common::with_memory_routines!(define_routines, call_memory, MemoryRoutine, Core, CoreRoom);
tracer_common::with_routines!(define_routines, call, Routine, Machine, MachineRoom);

impl MemoryHost for Kernel {
    #[inline(always)]
    fn read(&mut self, address: u64, words: &mut [u64]) -> bool {
        let (len, into) = (size_of_val(words) as u32, words.as_mut_ptr().cast());
        // SAFETY: the helper writes `len` bytes, and fails on a page that is not present.
        unsafe { bpf_probe_read_user(into, len, address as *const c_void) == 0 }
    }

    #[inline(always)]
    fn find_region(&mut self, address: u64, region: &mut Region) -> bool {
        // SAFETY: no trace interrupts another on its CPU.
        let pivots = PIVOTS.get_ptr_mut(0).map(|it| unsafe { &mut *it });
        pivots.is_some_and(|pivots| regions::find(address, region, pivots))
    }

    #[inline(always)]
    fn lists_accesses(&self) -> bool {
        enabled(Settings::ACCESSES)
    }

    #[inline(always)]
    fn call_memory(
        &mut self,
        routine: MemoryRoutine,
        core: &mut Core,
        first: u64,
        second: u64,
    ) -> Step {
        call_memory(routine, core, first, second)
    }
}

impl Host for Kernel {
    #[inline(always)]
    fn call(&mut self, routine: Routine, machine: &mut Machine, first: u64, second: u64) -> Step {
        call(routine, machine, first, second)
    }
}
