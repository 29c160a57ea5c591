//! Where, when and how a recording was made.

use std::ffi::OsString;
use std::time::{Duration, SystemTime};

use nix::sys::utsname::uname;
use nix::time::{ClockId, clock_getres, clock_gettime};
use nix::unistd::{SysconfVar, sysconf};
use procfs::{CpuInfo, Current, Meminfo};

use crate::model::Timestamp;

/// The machine and the command that made a recording. What is not known is `None` or empty.
/// The text of a recording that was read is untrusted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub(crate) struct Host {
    /// The host name.
    pub name: Option<String>,
    /// The kernel's release, as `uname -r` prints it.
    pub kernel_release: Option<String>,
    /// The CPU's model name.
    pub cpu_model: Option<String>,
    /// The CPU's vendor, family, model and stepping, such as `GenuineIntel,6,85,7`.
    pub cpu_id: Option<String>,
    /// How many CPUs the machine has.
    pub cpus: Option<CpuCount>,
    /// The machine's memory in KiB.
    pub memory_kib: Option<u64>,
    /// The recorder's program and arguments.
    pub command_line: Vec<OsString>,
    /// Ties the samples' times to the time of day.
    pub clock: Option<ClockReference>,
    /// The smallest step of the samples' clock.
    pub clock_resolution: Option<Duration>,
}

/// The number of a machine's CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CpuCount {
    /// All CPUs, including those that are offline.
    pub present: u32,
    /// Those that are online.
    pub online: u32,
}

/// One moment on both the samples' clock and the wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ClockReference {
    /// The `CLOCK_*` number of the samples' clock.
    pub clock_id: i32,
    /// The moment on that clock.
    pub timestamp: Timestamp,
    /// The same moment, as the time since 1970.
    pub since_epoch: Duration,
}

impl Host {
    /// This machine and this process's command line. The clock is that of tracer's live samples.
    pub(crate) fn current() -> Self {
        let system = uname().ok();
        let cpu = CpuInfo::current().ok();
        let cpu_field = |name| cpu.as_ref()?.get_field(0, name);
        let cpu_id = ["vendor_id", "cpu family", "model", "stepping"].map(cpu_field);
        let count = |name| u32::try_from(sysconf(name).ok()??).ok();
        let cpus = count(SysconfVar::_NPROCESSORS_CONF).zip(count(SysconfVar::_NPROCESSORS_ONLN));
        Self {
            name: system.map(|it| it.nodename().display().to_string()),
            kernel_release: system.map(|it| it.release().display().to_string()),
            cpu_model: cpu_field("model name").map(Into::into),
            cpu_id: Option::from_iter(cpu_id).map(|parts: Vec<_>| parts.join(",")),
            cpus: cpus.map(|(present, online)| CpuCount { present, online }),
            memory_kib: Meminfo::current().ok().map(|it| it.mem_total / 1024),
            command_line: std::env::args_os().collect(),
            clock: ClockReference::now(),
            clock_resolution: clock_getres(ClockId::CLOCK_MONOTONIC).ok().map(Into::into),
        }
    }
}

impl ClockReference {
    fn now() -> Option<Self> {
        let since_boot = Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC).ok()?);
        Some(Self {
            clock_id: libc::CLOCK_MONOTONIC,
            timestamp: Timestamp(since_boot.as_nanos() as u64),
            since_epoch: SystemTime::UNIX_EPOCH.elapsed().ok()?,
        })
    }

    /// The time of day of a sample, unless that would be before 1970.
    pub(crate) fn time_of_day(&self, time: Timestamp) -> Option<SystemTime> {
        let [time, reference] = [time, self.timestamp].map(|it| Duration::from_nanos(it.0));
        let since_epoch = self.since_epoch.checked_add(time)?.checked_sub(reference)?;
        SystemTime::UNIX_EPOCH.checked_add(since_epoch)
    }
}
