//! What the loader tells the eBPF programs. It is read-only, so the verifier drops unused paths.

use bytemuck::{Pod, Zeroable};

use crate::filter::BranchFilter;
use crate::lookahead::arm64;

/// One capture's settings.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Settings {
    /// The test for each branch.
    pub filter: BranchFilter,
    /// If not all zeros, the name that a thread or its process must have.
    pub comm: [u64; 2],
    /// If not 0, the ID of a cgroup that a task must be in or below.
    pub cgroup: u64,
    /// User space is woken once the ring holds this many bytes. Below that, it comes on a timer.
    pub wake_at: u64,
    /// Look-ahead's traces on one CPU are at least this many nanoseconds apart on average.
    pub trace_interval: u64,
    /// No memory has a physical address from here on, even if some is added later.
    pub memory_end: u64,
    /// The logarithm of the page size.
    pub page_shift: u64,
    /// What look-ahead needs to know of an arm64 CPU. It is all zeros on another.
    pub arm64: arm64::Cpu,
    /// Any of the constants below.
    pub options: u32,
    /// The most branches in a sample.
    pub depth: u32,
    /// The most bytes of user stack to copy. If it is 0, user stacks are not looked at.
    pub user_stack: u32,
    /// The inode of tracer's PID namespace, or 0 for the initial one.
    pub pid_namespace: u32,
    /// Tracer's own process ID.
    pub own_pid: u32,
    /// The ring buffer's size in bytes.
    pub ring_size: u32,
    /// The BTF ID of a struct that starts with eight plain words, or 0 if the kernel has no
    /// `bpf_rdonly_cast`.
    pub words_type: u32,
    /// Where this kernel keeps things.
    pub offsets: Offsets,
    /// Likewise for what a trace of kernel code needs.
    pub kernel: KernelLayout,
}

impl Settings {
    /// Only the tasks in the task map are wanted.
    pub const LISTED_TASKS: u32 = 1;
    /// Tracer's own child joins the task map when it calls `exec`.
    pub const FOLLOW_COMMAND: u32 = 1 << 1;
    /// A sample with no branch left is not sent.
    pub const NEEDS_BRANCHES: u32 = 1 << 2;
    /// Branches are tested against the [`Unwanted`](crate::unwanted::Unwanted) tables.
    pub const UNWANTED_CODE: u32 = 1 << 3;
    /// Read the branch counters.
    pub const COUNTERS: u32 = 1 << 4;
    /// Send the registers at the interrupt.
    pub const REGS: u32 = 1 << 5;
    /// Send the task's user-mode registers.
    pub const USER_REGS: u32 = 1 << 6;
    /// Send the XMM registers.
    pub const XMM: u32 = 1 << 7;
    /// Send the kernel's call stack.
    pub const KERNEL_CALLS: u32 = 1 << 8;
    /// Send nothing, and let the kernel write its own sample for what passes the filters.
    pub const PASS_THROUGH: u32 = 1 << 10;
    /// A trace that lacked a value is taken again, with the thread's vector registers.
    pub const RETRACE: u32 = 1 << 11;
    /// Look-ahead also sends the loads and stores that it interprets.
    pub const ACCESSES: u32 = 1 << 12;
    /// The task map lists single threads too.
    pub const LISTED_THREADS: u32 = 1 << 13;
    /// Look-ahead follows user code.
    pub const USER_TRACES: u32 = 1 << 14;
    /// Look-ahead follows kernel code.
    pub const KERNEL_TRACES: u32 = 1 << 15;
    /// Samples in user code only show what an interrupt changes, and are not sent.
    pub const KERNEL_SAMPLES_ONLY: u32 = 1 << 16;
}

/// The programs call a helper of this number where they mean the kfunc `bpf_rdonly_cast`, whose
/// number only the loader knows.
pub const CAST_PLACEHOLDER: u32 = 0x7ead_ca57;

/// The programs add this number to a loop's counter. The loader makes that a step down, or turns the
/// instruction into `may_goto`.
pub const STEP_PLACEHOLDER: u32 = 0x7ead_100b;

/// A guess at how this kernel's paging works, and the means to check it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PagingTrial {
    /// The physical address of the caller's top page table, rounded down to [`Self::STEP`].
    pub root_near: u64,
    /// An address is shifted by this many bits to index that table.
    pub top_shift: u64,
    /// The most bits in a user address.
    pub address_bits: u64,
    /// An address in the caller's memory.
    pub address: u64,
    /// The word at that address.
    pub word: u64,
    /// The thread flags to keep beside a right guess. They mean that reading the clock traps.
    pub clock_trap_flags: u64,
}

impl PagingTrial {
    /// The kernel's direct map of all memory is aligned to at least this many bytes.
    pub const STEP: u64 = 512 << 20;

    /// Puts a trial together from the arguments of its program.
    #[inline(always)]
    pub fn from_arguments(argument: impl Fn(usize) -> u64) -> Self {
        bytemuck::cast([0, 1, 2, 3, 4, 5].map(argument))
    }
}

/// Where the kernel keeps what a trace of its code needs. A per-CPU variable is given by its distance
/// from `runqueues`, which the running task leads to.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct KernelLayout {
    /// `task_struct.active_mm`
    pub task_active_memory: u32,
    /// `task_struct.thread.sp`
    pub task_saved_sp: u32,
    /// `task_struct.se.cfs_rq`
    pub task_fair_queue: u32,
    /// `cfs_rq.rq`
    pub fair_queue_run_queue: u32,
    /// `bpf_array.pptrs`
    pub array_pointers: u32,
    /// `task_struct.rcu_read_lock_nesting`, or 0 where `preempt_count` counts that too.
    pub task_rcu_nesting: u32,
    /// The per-CPU variable `tick_cpu_sched`, or 0 if the kernel has none.
    pub tick: i32,
    /// `tick_sched.sched_timer._softexpires`
    pub tick_expiry: u32,
    /// The per-CPU counters that an interrupt raises: `preempt_count` and `bpf_prog_active`.
    pub counters: [i32; 2],
    /// The start and the end of the other per-CPU variables that it changes while it runs.
    pub disturbed: [[i32; 2]; 4],
}

/// Byte offsets of kernel struct members, from the kernel's BTF. 0 where a kernel has none.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Offsets {
    /// `task_struct.pid`
    pub task_tid: u32,
    /// `task_struct.thread_pid`
    pub task_thread_pid: u32,
    /// `task_struct.group_leader`
    pub task_leader: u32,
    /// `task_struct.comm`
    pub task_comm: u32,
    /// `task_struct.prio`
    pub task_priority: u32,
    /// `task_struct.signal`
    pub task_signal: u32,
    /// `signal_struct.live`
    pub signal_live: u32,
    /// `pid.level`
    pub pid_level: u32,
    /// `pid.numbers`
    pub pid_numbers: u32,
    /// `pid_namespace.ns.inum`
    pub namespace_inode: u32,
    /// `bpf_perf_event_data_kern.regs`
    pub context_regs: u32,
    /// `bpf_perf_event_data_kern.data`
    pub context_data: u32,
    /// `perf_sample_data.br_stack_cntr`
    pub data_counters: u32,
    /// `x86_perf_regs.xmm_regs`
    pub regs_xmm: u32,
    /// `upid.ns`
    pub upid_namespace: u32,
    /// `fpu.fpstate`
    pub fpu_state: u32,
    /// `fpstate.regs`
    pub state_xsave: u32,
    /// The task's `struct fpu`, counted from its `task_struct`.
    pub task_fpu: u32,
    /// `task_struct.thread.trap_nr`
    pub task_trap: u32,
    /// `task_struct.mm`
    pub task_memory: u32,
    /// `task_struct.thread_info.flags`
    pub task_flags: u32,
    /// `task_struct.rseq`
    pub task_rseq: u32,
    /// `task_struct.nivcsw`
    pub task_preemptions: u32,
    /// `task_struct.thread.pkru`
    pub task_keys: u32,
    /// `task_struct.sas_ss_sp`
    pub task_signal_stack: u32,
    /// `task_struct.sas_ss_size`
    pub task_signal_stack_size: u32,
    /// `mm_struct.start_stack`
    pub memory_stack_start: u32,
    /// `mm_struct.pgd`
    pub memory_page_table: u32,
    /// `mm_struct.exec_vm`
    pub memory_code_pages: u32,
    /// `mm_struct.mm_mt.ma_root`
    pub memory_tree: u32,
    /// `vm_area_struct.vm_mm`
    pub area_memory: u32,
    /// `vm_area_struct.vm_start`
    pub area_start: u32,
    /// `vm_area_struct.vm_end`
    pub area_end: u32,
    /// `vm_area_struct.vm_flags`
    pub area_flags: u32,
    /// `vm_area_struct.vm_page_prot`
    pub area_protection: u32,
    /// `task_struct.thread.fsbase` or `task_struct.thread.uw.tp_value`
    pub task_thread_pointer: u32,
    /// `task_struct.thread.uw.fpsimd_state.fpcr`
    pub task_float_control: u32,
    /// `task_struct.thread.vl`, whose first element is for SVE.
    pub task_vector_length: u32,
    /// `task_struct.thread.sme_state`
    pub task_matrix: u32,
}
