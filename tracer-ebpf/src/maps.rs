//! The maps that the programs share with each other and with the loader.

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, bpf_user_pt_regs_t};
use aya_ebpf::btf_maps::{HashMap, PerCpuArray, RingBuf};
use aya_ebpf::macros::btf_map;
use tracer_common::branch::{Branch, MAX_DEPTH};
use tracer_common::pack::Packer;
use tracer_common::record::Record;
use tracer_common::tally::Tally;
use tracer_common::tasks::{MAX_TASKS, TaskKey};
use tracer_common::unwanted::{MAX_TABLES, Unwanted};

/// The loader sets the size.
#[btf_map]
pub static RING: RingBuf<u8, 4096> = RingBuf::new();

#[btf_map]
pub static TASKS: HashMap<TaskKey, u32, MAX_TASKS> = HashMap::new();

#[btf_map]
pub static UNWANTED: HashMap<TaskKey, Unwanted, MAX_TABLES, { BPF_F_NO_PREALLOC as usize }> =
    HashMap::new();

#[btf_map]
static TALLY: PerCpuArray<Tally, 1> = PerCpuArray::new();

#[btf_map]
static RECORD: PerCpuArray<Record, 1> = PerCpuArray::new();

#[btf_map]
static SCRATCH: PerCpuArray<Scratch, 1> = PerCpuArray::new();

/// One sample's working state: too large for the stack, and out of the verifier's sight.
#[repr(C)]
pub struct Scratch {
    pub regs: bpf_user_pt_regs_t,
    pub user_regs: bpf_user_pt_regs_t,
    pub packer: Packer,
    pub cursor: usize,
    pub depth: usize,
    pub branches: [Branch; MAX_DEPTH],
    pub counters: [u64; MAX_DEPTH],
}

/// This CPU's part of the maps.
pub struct Workspace {
    pub tally: &'static mut Tally,
    pub record: &'static mut Record,
    pub scratch: &'static mut Scratch,
}

impl Workspace {
    #[inline(always)]
    pub fn of_this_cpu() -> Option<Self> {
        // SAFETY: the kernel runs one perf_event program at a time on a CPU.
        unsafe {
            Some(Self {
                tally: &mut *TALLY.get_ptr_mut(0)?,
                record: &mut *RECORD.get_ptr_mut(0)?,
                scratch: &mut *SCRATCH.get_ptr_mut(0)?,
            })
        }
    }
}

/// Notes that a process could not be added to [`TASKS`].
#[inline(always)]
pub fn count_unfollowed() {
    if let Some(tally) = TALLY.get_ptr_mut(0) {
        // SAFETY: a sample may interrupt this, but never touches this field.
        unsafe { (*tally).unfollowed += 1 };
    }
}
