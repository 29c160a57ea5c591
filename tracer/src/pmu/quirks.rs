//! Defects of a CPU or a kernel that neither sysfs nor a trial open reveals.

use nix::sys::utsname::uname;
use procfs::{CpuInfo, Current, KernelVersion};

/// A defect that tracer works around, or explains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quirk {
    /// The CPU has AMD's LBR v2, but does not freeze it on an interrupt. If kernel branches are
    /// recorded, those of the interrupt handler push all others off the stack.
    LbrDoesNotFreeze,
    /// The CPU has AMD's BRS, but the kernel was built without `CONFIG_PERF_EVENTS_AMD_BRS`.
    BrsHasNoDriver,
    /// `bpf_probe_read_user` takes a lock that interrupted kernel code may hold, so a read from a
    /// sample in kernel mode can deadlock. Linux commit d319f344561d mended that.
    UserReadDeadlock,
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
            // Trying the read could hang the machine, so only the version can tell.
            Self::UserReadDeadlock => uname().ok().is_none_or(|names| {
                let (release, build) = (names.release(), names.version());
                user_reads_can_deadlock(&release.to_string_lossy(), &build.to_string_lossy())
            }),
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

/// `release` is what `uname -r` prints, and `build` what `uname -v` prints.
fn user_reads_can_deadlock(release: &str, build: &str) -> bool {
    let Ok(release) = release.parse::<KernelVersion>() else {
        return true;
    };
    // Debian's releases all have the patch level 0, as in 6.1.0-18-amd64.
    let series = (release.major, release.minor);
    let debian = debian_version(build).filter(|it| (it.major, it.minor) == series);
    let patch = debian.unwrap_or(release).patch;
    match series {
        (6, 1) => patch < 36,
        (6, 3) => patch < 10,
        _ => series < (6, 4),
    }
}

/// The version in a text such as `#1 SMP Debian 6.1.76-1 (2024-02-01)`. It may start with an epoch.
fn debian_version(build: &str) -> Option<KernelVersion> {
    let package = build.split_once("Debian ")?.1.split(' ').next()?;
    package.rsplit(':').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernels_that_can_deadlock_are_known_by_their_version() {
        let cases = [
            ("6.0.19", "#1 SMP", true),
            ("6.1.35", "#1 SMP", true),
            ("6.1.36", "#1 SMP", false),
            ("6.1.34-56.100.amzn2023.x86_64", "#1 SMP", true),
            ("6.2.0-39-generic", "#40-Ubuntu SMP", true),
            ("6.2.16-3-pve", "#1 SMP PVE 6.2.16-3", true),
            ("6.3.9-arch1-1", "#1 SMP", true),
            ("6.3.10-200.fc38.x86_64", "#1 SMP", false),
            ("6.4.0", "#1 SMP", false),
            ("6.12.9+bpo-amd64", "#1 SMP Debian 6.12.9-1~bpo12+1", false),
            ("7.0.0", "#1 SMP", false),
            ("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)", true),
            (
                "6.1.0-10-amd64",
                "#1 SMP Debian 6.1.38-1 (2023-07-14)",
                false,
            ),
            (
                "6.1.0-rpi7-rpi-v8",
                "#1 SMP Debian 1:6.1.63-1+rpt1 (2023-11-24)",
                false,
            ),
            ("6.1.0-1036-oem", "#36-Ubuntu SMP", true),
            ("unknown", "", true),
        ];
        for (release, build, expected) in cases {
            assert_eq!(
                user_reads_can_deadlock(release, build),
                expected,
                "{release}"
            );
        }
    }
}
