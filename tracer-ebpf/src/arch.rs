//! Reads the kernel's `pt_regs`, whose layout depends on the architecture.

pub use aya_ebpf::bindings::bpf_user_pt_regs_t as Regs;
pub use this::*;

#[cfg(bpf_target_arch = "x86_64")]
mod this {
    use super::Regs;

    /// `PERF_EFLAGS_EXACT`: a reserved bit of RFLAGS, which the PEBS driver sets if `ip` is exact.
    const EXACT: u64 = 1 << 3;

    pub fn ip(regs: &Regs) -> u64 {
        regs.rip
    }

    pub fn sp(regs: &Regs) -> u64 {
        regs.rsp
    }

    pub fn frame_pointer(regs: &Regs) -> u64 {
        regs.rbp & u64::MAX >> (64 - 8 * word_size(regs))
    }

    /// The bytes in a pointer of user code.
    pub fn word_size(regs: &Regs) -> u64 {
        const USER32_CS: u64 = 0x23;
        if regs.cs & 0xffff == USER32_CS { 4 } else { 8 }
    }

    /// Where Go's own code keeps its `g`, and how far from the thread pointer Go saves it.
    pub fn goroutine(regs: &Regs) -> (u64, i64) {
        (regs.r14, -8)
    }

    pub fn in_user_mode(regs: &Regs) -> bool {
        regs.cs & 3 != 0
    }

    pub fn ip_is_exact(regs: &Regs) -> bool {
        regs.eflags & EXACT != 0
    }
}

#[cfg(bpf_target_arch = "aarch64")]
mod this {
    use super::Regs;

    pub fn ip(regs: &Regs) -> u64 {
        regs.pc
    }

    pub fn sp(regs: &Regs) -> u64 {
        regs.sp
    }

    /// Frames of 32-bit code have no fixed layout, and are not walked.
    pub fn frame_pointer(regs: &Regs) -> u64 {
        regs.regs[29] * u64::from(word_size(regs) == 8)
    }

    /// The bytes in a pointer of user code.
    pub fn word_size(regs: &Regs) -> u64 {
        const MODE_32_BIT: u64 = 1 << 4;
        if regs.pstate & MODE_32_BIT != 0 { 4 } else { 8 }
    }

    /// Where Go's own code keeps its `g`, and how far from the thread pointer Go saves it.
    pub fn goroutine(regs: &Regs) -> (u64, i64) {
        (regs.regs[28], 16)
    }

    /// A kernel thread's user registers are all zero. Its `pstate` thus says user mode (EL0), and
    /// only `pc` tells it apart.
    pub fn in_user_mode(regs: &Regs) -> bool {
        regs.pstate & 0xf == 0 && regs.pc != 0
    }

    pub fn ip_is_exact(_: &Regs) -> bool {
        false
    }
}
