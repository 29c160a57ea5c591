//! Notices the CPUs that go offline and come online during a capture.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{buffers, scope};
use crate::abi::attr::Attr;
use crate::pmu::sys::{PerfEvent, Subject};
use crate::pmu::{Cpu, online_cpus, parse_cpu_list};

const FORMAT_TIME_ENABLED: u64 = 1;

/// The CPUs that are plugged in, whether they are online or not.
pub(crate) fn present_cpus() -> Result<BTreeSet<Cpu>> {
    parse_cpu_list(&std::fs::read_to_string("/sys/devices/system/cpu/present")?)
}

/// The CPUs that the capture has set up.
///
/// A CPU's events stop when it goes offline, and stay stopped when it comes back. That can happen
/// between two looks at sysfs, so each CPU has an idle event whose only use is to stop likewise.
#[derive(Default)]
pub(crate) struct OnlineCpus(BTreeMap<Cpu, Heartbeat>);

struct Heartbeat {
    event: PerfEvent,
    time_enabled: u64,
}

impl OnlineCpus {
    pub(crate) fn iter(&self) -> impl Iterator<Item = Cpu> + Clone {
        self.0.keys().copied()
    }

    pub(crate) fn add(&mut self, cpu: Cpu) -> Result<()> {
        let attr = Attr {
            read_format: FORMAT_TIME_ENABLED,
            ..buffers::dummy_event()
        };
        let heartbeat = scope::open(attr, &[], Subject::Cpu(cpu))?.map(|event| Heartbeat {
            event,
            time_enabled: 0,
        });
        self.0.extend(heartbeat.map(|it| (cpu, it)));
        Ok(())
    }

    pub(crate) fn remove(&mut self, cpu: Cpu) {
        self.0.remove(&cpu);
    }

    /// Forgets the CPUs that have been offline since the last call, and returns the online CPUs
    /// that have to be set up.
    pub(crate) fn find_new(&mut self) -> Result<BTreeSet<Cpu>> {
        self.0.retain(|_, heartbeat| {
            let [_, now] = heartbeat.event.read().unwrap_or_default();
            std::mem::replace(&mut heartbeat.time_enabled, now) < now
        });
        let mut new = online_cpus()?;
        new.retain(|cpu| !self.0.contains_key(cpu));
        Ok(new)
    }
}
