//! Safe wrappers around eBPF helpers, and readers for the kernel's structs.

use core::ffi::c_void;
use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated as helpers;
use bytemuck::Pod;
use tracer_common::settings::{CAST_PLACEHOLDER, STEP_PLACEHOLDER};

/// PID namespaces nest at most this deep.
const MAX_PID_LEVELS: u32 = 33;
/// The kernel's `MAX_RT_PRIO`. Real-time and deadline threads have a smaller `prio`.
#[cfg(bpf_target_arch = "x86_64")]
const FIRST_ORDINARY_PRIORITY: i32 = 100;

/// The address of something in the kernel. A read from a wrong address fails and does no harm.
#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Pointer(pub u64);

impl Pointer {
    /// The member at `offset`, or zero if it cannot be read.
    #[inline(always)]
    pub fn member<T: Pod>(self, offset: u32) -> T {
        let address = Self(self.0.wrapping_add(offset.into()));
        if size_of::<T>() <= 8 && reads_directly() {
            // SAFETY: the kernel makes a load through this pointer give zero if it faults.
            return unsafe { address.for_direct_reads().cast::<T>().read_volatile() };
        }
        let (mut value, source) = (MaybeUninit::<T>::uninit(), address.0 as *const c_void);
        // SAFETY: the helper writes all of `value`, with zeros if it fails.
        unsafe {
            helpers::bpf_probe_read_kernel(
                value.as_mut_ptr().cast(),
                size_of::<T>() as u32,
                source,
            );
            value.assume_init()
        }
    }

    /// Fills up to eight `words`. Returns false if the read failed, but a direct read gives zeros
    /// instead.
    #[inline(always)]
    pub fn read_words(self, words: &mut [u64]) -> bool {
        if !reads_directly() {
            return self.copy_to(words);
        }
        let source = self.for_direct_reads();
        for (index, word) in words.iter_mut().enumerate() {
            // SAFETY: as in `member`.
            *word = unsafe { source.add(index).read_volatile() };
        }
        true
    }

    /// Has the verifier take this address for that of a struct which starts with eight plain words.
    /// The call itself compiles to nothing.
    #[inline(always)]
    fn for_direct_reads(self) -> *const u64 {
        type Cast = extern "C" fn(address: u64, type_id: u64) -> *const u64;
        // SAFETY: the loader puts `bpf_rdonly_cast` in the place of this helper.
        let cast = unsafe { core::mem::transmute::<usize, Cast>(CAST_PLACEHOLDER as usize) };
        cast(self.0, setting!(words_type).into())
    }

    /// Fills `into`, for which any bytes must be valid. Returns whether the read worked.
    #[inline(always)]
    pub fn copy_to<T: ?Sized>(self, into: &mut T) -> bool {
        let (len, into) = (size_of_val(into) as u32, core::ptr::from_mut(into).cast());
        // SAFETY: the helper writes `len` bytes, and callers pass integers and structs of them.
        unsafe { helpers::bpf_probe_read_kernel(into, len, self.0 as *const c_void) == 0 }
    }
}

/// Whether plain loads can read the kernel's memory. Before Linux 6.2, each read needs a helper.
#[inline(always)]
pub fn reads_directly() -> bool {
    let has_cast = setting!(words_type) != 0;
    if !has_cast {
        core::hint::cold_path();
    }
    has_cast
}

/// Ask this at the end of a loop's body. The body runs without limit if this kernel's verifier can
/// check that, and else as often as `rounds` first says.
#[inline(always)]
pub fn may_repeat(rounds: &mut u64) -> bool {
    // The compiler must assume that this changes memory. Else it would do the work for every case of
    // a large body ahead of the loop, and keep the results on the stack.
    // SAFETY: it only changes the one register.
    unsafe {
        core::arch::asm!(
            "{0} += {step}", "if {0} != 0 goto +1", "{0} = 0",
            inout(reg) *rounds, step = const STEP_PLACEHOLDER, options(nostack),
        );
    }
    *rounds != 0
}

/// Calls `step` with 0, 1, ... until it returns false, at most `times` times. The verifier checks
/// `step` once and not for each round.
#[inline(always)]
pub fn repeat<F: FnMut(u32) -> bool>(times: u32, mut step: F) {
    extern "C" fn call<F: FnMut(u32) -> bool>(round: u64, step: &mut F) -> u64 {
        if step(round as u32) { 0 } else { 1 }
    }
    // Linux 6.12 refuses a program that names a callback which it knows will never run.
    if times == 0 {
        return;
    }
    // SAFETY: the helper calls `call` with the pointer to `step`, and only before it returns.
    unsafe { helpers::bpf_loop(times, call::<F> as *mut c_void, (&raw mut step).cast(), 0) };
}

/// Like [`repeat`], but with no call between the rounds where the verifier allows that. `step`
/// itself has to end the loop in time.
#[inline(always)]
pub fn repeat_quickly(times: u32, mut step: impl FnMut() -> bool) {
    repeat(times, move |_| {
        let mut rounds = 1;
        while step() {
            if !may_repeat(&mut rounds) {
                return true;
            }
        }
        false
    });
}

/// A `task_struct`.
#[derive(Clone, Copy)]
pub struct Task(pub u64);

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper has no requirements.
        Self(unsafe { helpers::bpf_get_current_task() })
    }

    #[inline(always)]
    fn member<T: Pod>(self, offset: u32) -> T {
        Pointer(self.0).member(offset)
    }

    /// A member that only some kernels have. On the others it is zero.
    #[inline(always)]
    fn optional_member<T: Pod>(self, offset: u32) -> T {
        match offset {
            0 => T::zeroed(),
            _ => self.member(offset),
        }
    }

    #[inline(always)]
    pub fn leader(self) -> Self {
        Self(self.member(setting!(offsets.task_leader)))
    }

    #[inline(always)]
    pub fn comm(self) -> [u64; 2] {
        self.member(setting!(offsets.task_comm))
    }

    /// The flags of its `thread_info`.
    #[inline(always)]
    pub fn flags(self) -> u64 {
        self.member(setting!(offsets.task_flags))
    }

    /// The user address of its `struct rseq`, or 0.
    #[inline(always)]
    pub fn rseq_area(self) -> u64 {
        self.optional_member(setting!(offsets.task_rseq))
    }

    /// How often it has been preempted.
    #[cfg(bpf_target_arch = "x86_64")]
    #[inline(always)]
    pub fn preemptions(self) -> u64 {
        self.member(setting!(offsets.task_preemptions))
    }

    /// PKRU, as of the last context switch.
    #[cfg(bpf_target_arch = "x86_64")]
    #[inline(always)]
    pub fn saved_keys(self) -> u32 {
        self.optional_member(setting!(offsets.task_keys))
    }

    /// The start and the size of the stack that it has set aside for signal handlers.
    #[inline(always)]
    pub fn signal_stack(self) -> (u64, u64) {
        let size = self.member(setting!(offsets.task_signal_stack_size));
        (self.member(setting!(offsets.task_signal_stack)), size)
    }

    /// The base of `fs` or TPIDR_EL0, as of the last context switch.
    #[inline(always)]
    pub fn saved_thread_pointer(self) -> u64 {
        self.member(setting!(offsets.task_thread_pointer))
    }

    /// FPCR, as of the last context switch or signal.
    #[cfg(bpf_target_arch = "aarch64")]
    #[inline(always)]
    pub fn saved_float_control(self) -> u32 {
        self.member(setting!(offsets.task_float_control))
    }

    /// The bytes in its SVE vectors, or 0. A thread that has used SME may be in streaming mode,
    /// where they have another length.
    #[cfg(bpf_target_arch = "aarch64")]
    #[inline(always)]
    pub fn vector_length(self) -> u32 {
        match self.optional_member::<u64>(setting!(offsets.task_matrix)) {
            0 => self.optional_member(setting!(offsets.task_vector_length)),
            _ => 0,
        }
    }

    /// Its `mm_struct`.
    #[inline(always)]
    pub fn memory(self) -> Pointer {
        self.member(setting!(offsets.task_memory))
    }

    /// Where the kernel saves its vector registers.
    #[cfg(bpf_target_arch = "x86_64")]
    #[inline(always)]
    pub fn xsave_area(self) -> Pointer {
        let state: Pointer = self.member(setting!(offsets.task_fpu) + setting!(offsets.fpu_state));
        Pointer(state.0.wrapping_add(setting!(offsets.state_xsave).into()))
    }

    /// Whether the last trap that gave it a signal was a floating-point exception.
    #[cfg(bpf_target_arch = "x86_64")]
    #[inline(always)]
    pub fn has_trapped_on_float(self) -> bool {
        const X87_ERROR: u64 = 16;
        const SIMD_ERROR: u64 = 19;
        matches!(
            self.member(setting!(offsets.task_trap)),
            X87_ERROR | SIMD_ERROR
        )
    }

    /// Whether it is scheduled ahead of all ordinary threads.
    #[cfg(bpf_target_arch = "x86_64")]
    #[inline(always)]
    pub fn is_real_time(self) -> bool {
        self.member::<i32>(setting!(offsets.task_priority)) < FIRST_ORDINARY_PRIORITY
    }

    /// Whether every thread of its process has begun to exit.
    #[inline(always)]
    pub fn process_is_over(self) -> bool {
        let signal: Pointer = self.member(setting!(offsets.task_signal));
        signal.member::<u32>(setting!(offsets.signal_live)) == 0
    }

    /// Its process's ID in tracer's PID namespace, unless it lives outside that.
    #[inline(always)]
    pub fn pid(self) -> Option<u32> {
        self.leader().tid()
    }

    /// Its thread ID in tracer's PID namespace, unless it lives outside that.
    #[inline(always)]
    pub fn tid(self) -> Option<u32> {
        if setting!(pid_namespace) == 0 {
            return Some(self.member(setting!(offsets.task_tid)));
        }
        let id = id_in_namespace(self.member(setting!(offsets.task_thread_pid)));
        (id != 0).then_some(id)
    }
}

/// The number that a `struct pid` has in tracer's namespace, or 0. The struct holds one `upid` for
/// each namespace that the task is in, and a `upid` is a number followed by a namespace pointer.
#[inline(never)]
fn id_in_namespace(pid: Pointer) -> u32 {
    let deepest: u32 = pid.member(setting!(offsets.pid_level));
    let namespace_at = setting!(offsets.upid_namespace);
    for level in (0..MAX_PID_LEVELS).take_while(|level| *level <= deepest) {
        let upid = setting!(offsets.pid_numbers) + level * (namespace_at + 8);
        let namespace: Pointer = pid.member(upid + namespace_at);
        if namespace.member::<u32>(setting!(offsets.namespace_inode)) == setting!(pid_namespace) {
            return pid.member(upid);
        }
    }
    0
}
