//! Defects of a CPU or a kernel that neither sysfs nor a trial open reveals.

use procfs::{CpuInfo, Current};

/// A defect that tracer works around, or explains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub(crate) enum Quirk {
    /// The CPU has AMD's LBR v2, but does not freeze it on an interrupt. If kernel branches are
    /// recorded, those of the interrupt handler push all others off the stack.
    LbrDoesNotFreeze,
    /// The CPU has AMD's BRS, but the kernel was built without `CONFIG_PERF_EVENTS_AMD_BRS`.
    BrsHasNoDriver,
}

impl Quirk {
    /// Whether this machine has the defect.
    pub(super) fn is_present(self) -> bool {
        match self {
            Self::LbrDoesNotFreeze => {
                cpu_has("amd_lbr_v2") && !cpu_has("amd_lbr_pmc_freeze") && !cpuid_has_lbr_freeze()
            }
            Self::BrsHasNoDriver => {
                let event = "/sys/bus/event_source/devices/cpu/events/branch-brs";
                cpu_has("brs") && !std::path::Path::new(event).exists()
            }
        }
    }
}

/// Whether /proc/cpuinfo lists `flag`.
fn cpu_has(flag: &str) -> bool {
    CpuInfo::current().is_ok_and(|info| info.flags(0).is_some_and(|all| all.contains(&flag)))
}

/// Kernels from before 2024 have no name for this feature, so /proc/cpuinfo omits it there.
fn cpuid_has_lbr_freeze() -> bool {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::__cpuid;
            const HIGHEST_LEAF: u32 = 0x8000_0000;
            const PERFORMANCE_LEAF: u32 = 0x8000_0022;
            const LBR_FREEZE: u32 = 1 << 2;
            __cpuid(HIGHEST_LEAF).eax >= PERFORMANCE_LEAF
                && __cpuid(PERFORMANCE_LEAF).eax & LBR_FREEZE != 0
        }
        _ => false,
    }
}
