//! Runs the look-ahead interpreter in the kernel, on the interrupted thread.
//!
//! Each routine is a global function. The verifier checks those once each, with nothing assumed of
//! their arguments, where it would follow a static one down every path that calls it.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::btf_maps::{Array, PerCpuArray};
use aya_ebpf::helpers::generated::{bpf_get_smp_processor_id, bpf_ktime_get_ns};
use aya_ebpf::macros::btf_map;
use tracer_common::branch::{Branch, MAX_DEPTH};
use tracer_common::lookahead::{
    Budget, Core, Effort, LoadTime, MAX_ACCESSES, MemoryHost, MemoryRoutine, PackedAccess, Page,
    Region, Step, StopReason, Stopped, opaque,
};
use tracer_common::record::{Header, Record};
use tracer_common::settings::Settings;
use tracer_common::tally::Tally;

use crate::kernel::{Pointer, may_repeat, reads_directly};
use crate::regions::{self, Pivots};
use crate::settings::enabled;
use crate::{calibration, page_tables};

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
    pub needs_retrace: bool,
    /// The trace ended at an instruction that replaces the thread pointer.
    pub moves_thread_pointer: bool,
}

impl Ending {
    /// The ending of a trace that never began.
    #[inline(always)]
    pub fn at_once(reason: StopReason) -> Self {
        Self {
            budget: bytemuck::zeroed(),
            reason,
            needs_retrace: false,
            moves_thread_pointer: false,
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

#[inline(always)]
fn own_machine() -> Option<*mut MachineRoom> {
    // SAFETY: the helper has no requirements.
    let slot = MACHINES.get_ptr_mut(unsafe { bpf_get_smp_processor_id() })?;
    // SAFETY: the pointer is to an entry of the map.
    Some(unsafe { &raw mut (*slot).machine })
}

/// Whether this CPU's latest trace may have stored into the cache line of `address`.
#[cfg(bpf_target_arch = "x86_64")]
#[inline(always)]
pub fn may_have_stored_into(address: u64) -> bool {
    // SAFETY: the trace has ended, and the next one on this CPU has not begun.
    own_machine()
        .is_none_or(|it| unsafe { (*it.cast::<Machine>()).core.may_have_stored_into(address) })
}

/// Appends the effort of this CPU's latest trace to `record`. If accesses are listed, their number
/// follows, then each, and then the time of each.
#[inline(always)]
pub fn add_details(record: &mut Record) {
    let has_begun = record
        .header
        .stop_reason()
        .is_some_and(StopReason::has_begun);
    let Some(machine) = own_machine().filter(|_| has_begun) else {
        return;
    };
    // SAFETY: the trace has ended, and the next one on this CPU has not begun.
    let core = unsafe { &(*machine.cast::<Machine>()).core };
    append::<{ size_of::<Effort>() }, _>(record, core.effort());
    if enabled(Settings::ACCESSES) && !core.is_in_kernel() {
        let (accesses, times) = (core.accesses(), core.load_times());
        record.append(|room| {
            *room = accesses.len().to_ne_bytes();
            room.len()
        });
        append::<{ MAX_ACCESSES * size_of::<PackedAccess>() }, _>(record, accesses);
        append::<{ MAX_ACCESSES * size_of::<LoadTime>() }, _>(record, times);
        record.header.flags |= Header::ACCESSES;
    }
}

/// Appends a value of at most `ROOM` bytes.
#[inline(always)]
fn append<const ROOM: usize, T: ?Sized>(record: &mut Record, value: &T) {
    record.append::<ROOM>(|room| {
        let room = room.get_mut(..opaque(size_of_val(value) as u64) as usize);
        room.map_or(0, |room| {
            Pointer(core::ptr::from_ref(value).addr() as u64).copy_to(room);
            room.len()
        })
    });
}

/// A global function must return a number. Hiding it keeps the compiler from dropping one that is
/// always the same.
#[inline(always)]
fn status(step: Step) -> u64 {
    opaque(step.is_err().into())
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

// These come after `define_routines`, which they use.
#[cfg(bpf_target_arch = "aarch64")]
mod arm64;
#[cfg(bpf_target_arch = "x86_64")]
mod x86;
#[cfg(bpf_target_arch = "aarch64")]
pub use arm64::*;
#[cfg(bpf_target_arch = "x86_64")]
pub use x86::*;

impl MemoryHost for Kernel {
    #[inline(always)]
    fn find_page(&mut self, root: u64, address: u64, page: &mut Page) -> bool {
        page_tables::find(calibration::paging(), Pointer(root), address, page)
    }

    #[inline(always)]
    fn is_still_mapped(&mut self, page: &Page) -> bool {
        page_tables::is_still_mapped(page)
    }

    #[inline(always)]
    fn read(&mut self, at: u64, words: &mut [u64]) -> bool {
        Pointer(at).read_words(words)
    }

    #[inline(always)]
    fn read_word(&mut self, at: u64) -> Option<u64> {
        if reads_directly() {
            return Some(Pointer(at).member(0));
        }
        let mut word = 0;
        Pointer(at).copy_to(&mut word).then_some(word)
    }

    #[inline(always)]
    fn may_repeat(&self, rounds: &mut u64) -> bool {
        may_repeat(rounds)
    }

    #[inline(always)]
    fn find_region(&mut self, address: u64, region: &mut Region) -> bool {
        // SAFETY: no trace interrupts another on its CPU.
        let pivots = PIVOTS.get_ptr_mut(0).map(|it| unsafe { &mut *it });
        pivots.is_some_and(|pivots| regions::find(address, region, pivots))
    }

    #[inline(always)]
    fn has_clock(&self) -> bool {
        true
    }

    #[inline(always)]
    fn now(&mut self) -> u64 {
        // SAFETY: the helper has no requirements.
        unsafe { bpf_ktime_get_ns() }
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
