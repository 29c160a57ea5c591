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

    /// A kernel thread's user registers are all zero. Its `pstate` thus says user mode (EL0), and
    /// only `pc` tells it apart.
    pub fn in_user_mode(regs: &Regs) -> bool {
        regs.pstate & 0xf == 0 && regs.pc != 0
    }

    pub fn ip_is_exact(_: &Regs) -> bool {
        false
    }
}
