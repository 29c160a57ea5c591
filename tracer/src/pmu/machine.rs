//! What sysfs says about this machine's CPUs and PMUs.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};

use crate::model::{Arch, KALLSYMS};

const DEVICES: &str = "/sys/bus/event_source/devices";
/// The most CPUs that Linux can be built for.
const MAX_CPUS: u32 = 8192;

/// A CPU's number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Cpu(pub u32);

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Reads a list such as `0,4-7`.
pub(crate) fn parse_cpu_list(list: &str) -> Result<BTreeSet<Cpu>> {
    let number = |text: &str| {
        let number = text.trim().parse().ok().filter(|number| *number < MAX_CPUS);
        number.with_context(|| format!("`{}` is not a CPU number", text.trim()))
    };
    let mut cpus = BTreeSet::new();
    for part in list.split(',').filter(|part| !part.trim().is_empty()) {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let range = number(first)?..=number(last)?;
        ensure!(
            !range.is_empty(),
            "the range `{}` runs backwards",
            part.trim()
        );
        cpus.extend(range.map(Cpu));
    }
    Ok(cpus)
}

/// The CPUs that are online now.
pub(crate) fn online_cpus() -> Result<BTreeSet<Cpu>> {
    let path = "/sys/devices/system/cpu/online";
    parse_cpu_list(&fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?)
}

/// Whether the kernel's list of its symbols gives this process their addresses, and not zeros.
pub(crate) fn shows_kernel_addresses() -> bool {
    let lines = fs::File::open(KALLSYMS).map(|it| BufReader::new(it).lines());
    let mut lines = lines.into_iter().flatten().map_while(Result::ok);
    let first_function = lines.find(|line| line.contains(" T "));
    first_function.is_some_and(|it| !it.trim_start_matches('0').starts_with(' '))
}

/// The facts that planning starts from.
#[derive(Clone, Debug)]
pub(crate) struct Machine {
    /// The architecture.
    pub arch: Arch,
    /// The CPUs that are online.
    pub cpus: BTreeSet<Cpu>,
    /// Every PMU, the kernel's software ones included.
    pub pmus: Vec<Pmu>,
    /// `kernel.perf_event_max_sample_rate`.
    pub max_frequency: u64,
    /// `kernel.perf_event_paranoid`.
    pub paranoid: i32,
    /// Whether the kernel lets this process see its addresses.
    pub shows_kernel_addresses: bool,
}

/// One source of events.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pmu {
    /// Its name in sysfs.
    pub name: String,
    /// The attr type that selects it.
    pub type_: u32,
    /// The CPUs that it serves, if not all of them.
    pub cpus: Option<BTreeSet<Cpu>>,
    /// The driver's name for the model.
    pub model: Option<String>,
    /// How many branches it holds.
    pub depth: Option<u32>,
    /// Its branch counters.
    pub counters: Option<CounterFields>,
    /// Where each term of an event goes, as in `event` to `config:0-7`.
    pub formats: BTreeMap<String, String>,
    /// The events that it has names for, as in `branch-brs` to `event=0xc4`.
    pub events: BTreeMap<String, String>,
}

/// The layout of the counters that come with each branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub(crate) struct CounterFields {
    /// How many events can be counted.
    pub count: u32,
    /// How many bits each counter has.
    pub width: u32,
}

impl Machine {
    /// Reads this machine.
    pub(crate) fn detect() -> Result<Self> {
        let devices = fs::read_dir(DEVICES).with_context(|| {
            format!("cannot list {DEVICES}: the kernel needs CONFIG_PERF_EVENTS, and /sys mounted")
        })?;
        let mut pmus: Vec<_> = devices
            .flatten()
            .filter_map(|it| Pmu::read(&it.path()))
            .collect();
        pmus.sort_by_key(|pmu| pmu.type_);
        let sysctl = Path::new("/proc/sys/kernel");
        Ok(Self {
            arch: Arch::HOST,
            cpus: online_cpus()?,
            pmus,
            max_frequency: value(sysctl, "perf_event_max_sample_rate").unwrap_or(u64::MAX),
            paranoid: value(sysctl, "perf_event_paranoid").unwrap_or_default(),
            shows_kernel_addresses: shows_kernel_addresses(),
        })
    }

    /// The PMUs in the CPU's cores that have a CPU online: none in most VMs, two in a hybrid CPU.
    pub(crate) fn core_pmus(&self) -> Vec<&Pmu> {
        let mut pmus = self.all_core_pmus();
        pmus.retain(|pmu| self.first_cpu(Some(pmu)).is_some());
        pmus
    }

    /// Like [`Self::core_pmus`], and also those whose CPUs are all offline. Such a CPU may come
    /// online during a capture.
    pub(crate) fn all_core_pmus(&self) -> Vec<&Pmu> {
        let is_core = |pmu: &&Pmu| pmu.name == "cpu" || pmu.cpus.is_some();
        self.pmus.iter().filter(is_core).collect()
    }

    /// An online CPU on which to try the events of `pmu`, or software events if that is `None`.
    pub(crate) fn first_cpu(&self, pmu: Option<&Pmu>) -> Option<Cpu> {
        let serves = |cpu: &Cpu| {
            pmu.and_then(|it| it.cpus.as_ref())
                .is_none_or(|it| it.contains(cpu))
        };
        self.cpus.iter().copied().find(serves)
    }
}

impl Pmu {
    fn read(folder: &Path) -> Option<Self> {
        let counters = || {
            let count = value(folder, "caps/branch_counter_nr").filter(|count| *count > 0)?;
            Some(CounterFields {
                count,
                width: value(folder, "caps/branch_counter_width")?,
            })
        };
        Some(Self {
            name: folder.file_name()?.to_str()?.to_owned(),
            type_: value(folder, "type")?,
            cpus: value::<String>(folder, "cpus").and_then(|list| parse_cpu_list(&list).ok()),
            model: value(folder, "caps/pmu_name"),
            depth: value(folder, "caps/branches").filter(|depth| *depth > 0),
            counters: counters(),
            formats: values(&folder.join("format")),
            events: values(&folder.join("events")),
        })
    }
}

fn value<T: std::str::FromStr>(folder: &Path, name: &str) -> Option<T> {
    fs::read_to_string(folder.join(name))
        .ok()?
        .trim()
        .parse()
        .ok()
}

fn values(folder: &Path) -> BTreeMap<String, String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names
        .filter_map(|name| Some((name.to_ascii_lowercase(), value(folder, &name)?)))
        .collect()
}
