//! The maps that the programs share with each other and with the loader.

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, bpf_user_pt_regs_t};
use aya_ebpf::btf_maps::{Array, HashMap, LruHashMap, PerCpuArray, RingBuf};
use aya_ebpf::macros::btf_map;
use tracer_common::branch::{Branch, MAX_DEPTH};
use tracer_common::pack::Packer;
use tracer_common::record::Record;
use tracer_common::tally::Tally;
use tracer_common::tasks::{MAX_TASKS, TaskKey};
use tracer_common::unwanted::{MAX_TABLES, Unwanted};

/// Carries samples to user space. The loader sets its size.
#[btf_map]
pub static RING: RingBuf<u8, 4096> = RingBuf::new();

/// The cookie of the events whose samples count. Two sets run at once while one replaces the other.
#[btf_map]
pub static ACTIVE_COOKIE: Array<u64, 1> = Array::new();

/// The processes and threads that are traced.
#[btf_map]
pub static TASKS: HashMap<TaskKey, u32, MAX_TASKS> = HashMap::new();

/// For each process, the code that `--dso` and `--symbol` leave out.
#[btf_map]
pub static UNWANTED: HashMap<TaskKey, Unwanted, MAX_TABLES, { BPF_F_NO_PREALLOC as usize }> =
    HashMap::new();

/// The processes whose own code may replace a thread pointer. The values mean nothing.
#[btf_map]
pub static MOVES_THREAD_POINTER: LruHashMap<u32, u32, 16384> = LruHashMap::new();

/// Samples and retraces each have their own workspace, because a sample can interrupt a retrace.
const WORKSPACES: usize = 2;

#[btf_map]
static TALLY: PerCpuArray<Tally, WORKSPACES> = PerCpuArray::new();

#[btf_map]
static RECORD: PerCpuArray<Record, WORKSPACES> = PerCpuArray::new();

#[btf_map]
static SCRATCH: PerCpuArray<Scratch, WORKSPACES> = PerCpuArray::new();

/// One sample's working state. It is too large for the stack, and the verifier does not track the
/// values in a map, which keeps verification short.
#[repr(C)]
pub struct Scratch {
    pub regs: bpf_user_pt_regs_t,
    pub user_regs: bpf_user_pt_regs_t,
    pub packer: Packer,
    pub stacks: crate::stack_bounds::Bounds,
    /// The start and the end of what is still to be sent of one stack.
    pub unsent: [u64; 2],
    /// Where the current loop stands, such as the search of an [`UNWANTED`] table.
    pub cursor: usize,
    /// How many of `branches` are filled.
    pub depth: usize,
    /// How many of those have been filtered and packed.
    pub added: usize,
    /// How many branches the filters dropped.
    pub filtered: u64,
    /// The time before which the cost cap allows no trace.
    pub next_trace: u64,
    /// A retrace is using this CPU's interpreter.
    pub is_retracing: bool,
    #[cfg(bpf_target_arch = "x86_64")]
    pub attempt: crate::attempt::Attempt,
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
    pub fn for_samples() -> Option<Self> {
        Self::at(0)
    }

    #[cfg(bpf_target_arch = "x86_64")]
    #[inline(always)]
    pub fn for_retraces() -> Option<Self> {
        Self::at(1)
    }

    /// Whether a sample has interrupted a retrace.
    #[inline(always)]
    pub fn is_retracing() -> bool {
        // SAFETY: the retrace is not running meanwhile.
        SCRATCH
            .get_ptr(1)
            .is_none_or(|it| unsafe { (*it).is_retracing })
    }

    #[inline(always)]
    fn at(index: u32) -> Option<Self> {
        // SAFETY: each program has its own index, and the kernel runs it once at a time on a CPU.
        unsafe {
            Some(Self {
                tally: &mut *TALLY.get_ptr_mut(index)?,
                record: &mut *RECORD.get_ptr_mut(index)?,
                scratch: &mut *SCRATCH.get_ptr_mut(index)?,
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
