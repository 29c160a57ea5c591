//! What neither BTF nor a file tells about this kernel. The loader finds it by trials, before any
//! sample is taken. It stays in the kernel, so that no kernel address reaches user space.

use crate::kernel::Task;

/// How to walk a process's page tables.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Paging {
    /// Where the kernel maps physical address 0.
    pub direct_map: u64,
    /// An address is shifted by this many bits to index the top table.
    pub top_shift: u64,
    /// No user address has more bits. It is zero until the trials have succeeded.
    pub address_bits: u64,
}

#[unsafe(no_mangle)]
static mut PAGING: Paging = Paging {
    direct_map: 0,
    top_shift: 0,
    address_bits: 0,
};

/// Any of these among a thread's flags means that it gets a signal when it reads the clock.
#[unsafe(no_mangle)]
static mut CLOCK_TRAP_FLAGS: u64 = 0;

#[inline(always)]
pub fn paging() -> &'static Paging {
    // SAFETY: it is written only before the first sample.
    unsafe { (&raw const PAGING).as_ref_unchecked() }
}

#[inline(always)]
pub fn traps_on_clock(task: Task) -> bool {
    // SAFETY: as in `paging`.
    task.flags() & unsafe { CLOCK_TRAP_FLAGS } != 0
}

#[inline(always)]
pub fn set(paging: Paging, clock_trap_flags: u64) {
    // SAFETY: the loader calls this from one thread, before the first sample.
    unsafe { (PAGING, CLOCK_TRAP_FLAGS) = (paging, clock_trap_flags) };
}
