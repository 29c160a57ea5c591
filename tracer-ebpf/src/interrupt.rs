//! Finds this CPU's variables, and what the sampling interrupt has changed among them.
//!
//! How much it adds to each of the kernel's counters differs between kernels and between kinds of
//! event. But all of them are zero while user code runs, so a sample there shows it.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use aya_ebpf::macros::btf_map;

use crate::kernel::{Pointer, Task};

/// `preempt_count` may keep a flag in its top bit.
const COUNT: u32 = u32::MAX >> 1;

/// What an interrupt adds to each of the [`counters`]. The first is zero until that is known.
#[unsafe(no_mangle)]
static mut ADDED: [u32; 3] = [0; 3];

/// Only its address matters, and its entry holds addresses while they are made into numbers.
#[btf_map]
static LANDMARK: PerCpuArray<u64, 1> = PerCpuArray::new();

/// The address of this CPU's run queue, from which the settings count per-CPU variables.
#[inline(always)]
pub fn run_queue() -> u64 {
    let fair: Pointer = Pointer(Task::current().0).member(setting!(kernel.task_fair_queue));
    fair.member(setting!(kernel.fair_queue_run_queue))
}

/// The base of `gs`. The kernel adds it to the pointer that a per-CPU map keeps for an entry.
#[inline(always)]
pub fn cpu_base() -> Option<u64> {
    let entry = LANDMARK.get_ptr_mut(0)?;
    // The verifier allows no arithmetic on these pointers, but forgets what a map's word holds.
    // SAFETY: the entry is this CPU's own.
    let number = |address: u64| unsafe {
        entry.write_volatile(address);
        entry.read_volatile()
    };
    let map = Pointer(number((&raw const LANDMARK) as u64));
    Some(number(entry as u64).wrapping_sub(map.member(setting!(kernel.array_pointers))))
}

/// The addresses of the counters. That of one which this kernel lacks is 0.
#[inline(always)]
fn counters() -> [u64; 3] {
    let per_cpu = |distance: i32| run_queue().wrapping_add_signed(distance.into());
    let active = per_cpu(setting!(kernel.counters[1]));
    let nesting = match setting!(kernel.task_rcu_nesting) {
        0 => 0,
        offset => Task::current().0.wrapping_add(offset.into()),
    };
    [per_cpu(setting!(kernel.counters[0])), active, nesting]
}

/// Call this for a sample in user code.
#[inline(always)]
pub fn learn() {
    // SAFETY: all CPUs write the same values, and the first one last.
    unsafe {
        if (&raw const ADDED[0]).read_volatile() == 0 {
            let counts = counters().map(|it| {
                if it == 0 {
                    0
                } else {
                    Pointer(it).member::<u32>(0) & COUNT
                }
            });
            for index in [2, 1, 0] {
                (&raw mut ADDED[index]).write_volatile(counts[index]);
            }
        }
    }
}

/// One of the [`counters`], and what the interrupt added if that is known.
#[inline(always)]
pub fn counter(index: usize) -> (u64, Option<u32>) {
    // SAFETY: see `learn`.
    let added = |index: usize| unsafe { (&raw const ADDED[index]).read_volatile() };
    (counters()[index], (added(0) != 0).then(|| added(index)))
}

/// Whether the scheduler's tick will run before the interrupted code gets far. It moves `jiffies` and
/// can ask for another task, and kernel code tests both all the time.
#[inline(always)]
pub fn is_tick_due() -> bool {
    /// The nanoseconds for the rest of the interrupt, and for the traced code itself.
    const AHEAD: u64 = 20_000;
    /// A tick that is overdue by more than this has been stopped.
    const BEHIND: u64 = 2_000_000;
    let distance: i32 = setting!(kernel.tick);
    let tick = Pointer(run_queue().wrapping_add_signed(distance.into()));
    let due: u64 = tick.member(setting!(kernel.tick_expiry));
    // SAFETY: the helper has no requirements.
    let now = unsafe { bpf_ktime_get_ns() };
    distance != 0 && now.wrapping_add(AHEAD).wrapping_sub(due) < AHEAD + BEHIND
}
