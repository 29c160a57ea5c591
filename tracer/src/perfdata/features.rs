//! Reads the feature sections: what a recording says about its machine, events and binaries.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::format::{CLOCK_DATA_VERSION, feature, machine_arch};
use super::format::{MAX_EVENTS, shortened};
use super::host::{ClockReference, CpuCount, Host};
use super::tracepoints;
use crate::abi::attr::{Attr, TYPE_TRACEPOINT};
use crate::abi::record::{Header, misc};
use crate::abi::{Fields, Malformed};
use crate::model::{Arch, BuildId, KERNEL_DSO, Mapping, Mode, Timestamp};

/// The most memory that the table of build IDs may take.
const MAX_BUILD_ID_BYTES: usize = 64 << 20;
/// The most names that are kept by event type and config. A kernel has a few thousand tracepoints.
const MAX_NAMES: usize = 1 << 16;
/// The most arguments of a command line that are kept.
const MAX_ARGUMENTS: usize = 1 << 16;

#[derive(Debug, Default)]
pub(super) struct Features {
    pub arch: Option<Arch>,
    pub host: Host,
    /// The events' names, in the order of their attrs.
    pub event_names: Vec<String>,
    /// Names by an attr's type and config, for recordings that have no `event_names`.
    names_by_config: HashMap<(u32, u64), String>,
    /// Each group's events, its leader first.
    pub groups: Vec<Range<usize>>,
    pub counter_width: Option<u32>,
    /// The samples are in other files of the same folder.
    pub has_parts: bool,
    /// The key is a path, and whether that path is inside a virtual machine.
    build_ids: HashMap<(PathBuf, bool), BuildId>,
    build_id_bytes: usize,
    /// What the sections that could not be read are about.
    pub damaged: BTreeSet<&'static str>,
}

impl Features {
    /// What a feature is about, if [`Self::add`] has a use for it.
    pub(super) fn subject(id: u64) -> Option<&'static str> {
        Some(match id {
            feature::BUILD_ID => "build IDs",
            feature::ARCH => "architecture",
            feature::HOSTNAME
            | feature::OSRELEASE
            | feature::NRCPUS
            | feature::CPUDESC
            | feature::CPUID
            | feature::TOTAL_MEM => "host",
            feature::CMDLINE => "command line",
            feature::CLOCKID | feature::CLOCK_DATA => "clock",
            feature::TRACING_DATA => "tracepoint names",
            feature::EVENT_DESC | feature::SIMPLEPERF_META_INFO => "event names",
            feature::GROUP_DESC => "event groups",
            feature::DIR_FORMAT => "folder layout",
            feature::CPU_PMU_CAPS | feature::PMU_CAPS => "PMU capabilities",
            _ => return None,
        })
    }

    /// Takes a feature section. Samples can be read without it, so damage is noted and is no error.
    pub(super) fn add(&mut self, id: u64, mut fields: Fields) -> Result<()> {
        match self.parse(id, &mut fields) {
            Err(error) if error.is::<Malformed>() => self.damaged.extend(Self::subject(id)),
            outcome => outcome?,
        }
        Ok(())
    }

    fn parse(&mut self, id: u64, fields: &mut Fields) -> Result<()> {
        match id {
            feature::BUILD_ID => {
                while let Some(header) = Header::peek(fields.0) {
                    self.add_build_id(fields.bytes(header.size.into())?)?;
                }
            }
            feature::ARCH => self.arch = Some(machine_arch(&string(fields)?)),
            feature::EVENT_DESC => self.event_names = event_names(fields)?,
            feature::GROUP_DESC => self.groups = groups(fields)?,
            feature::CPU_PMU_CAPS => self.add_capabilities(fields)?,
            feature::PMU_CAPS => {
                for _ in 0..fields.read::<u32>()? {
                    self.add_capabilities(fields)?;
                    string(fields)?;
                }
            }
            feature::DIR_FORMAT => self.has_parts = true,
            feature::TRACING_DATA => {
                // Damage here is not worth a warning: most recordings name their events elsewhere.
                let _ = tracepoints::read_names(*fields, |id, name| {
                    self.add_name(TYPE_TRACEPOINT, id, &name);
                });
            }
            feature::SIMPLEPERF_META_INFO => self.add_simpleperf_names(fields)?,
            _ => parse_host(&mut self.host, id, fields)?,
        }
        Ok(())
    }

    /// Takes an entry of the table of tracepoint names that perf wrote before version 3.12.
    pub(super) fn add_event_type(&mut self, mut fields: Fields) -> Result<(), Malformed> {
        let id = fields.read()?;
        let name = fields.text();
        // The table has the other types of event too, and does not say which is which.
        if name.contains(':') {
            self.add_name(TYPE_TRACEPOINT, id, &name);
        }
        Ok(())
    }

    /// The section is a list of keys and values. One value has a line `name,type,config` for each event.
    fn add_simpleperf_names(&mut self, fields: &mut Fields) -> Result<(), Malformed> {
        while let Ok(key) = fields.c_string() {
            let value = fields.c_string()?;
            if key.0 != b"event_type_info" {
                continue;
            }
            for line in value.text().lines() {
                if let [config, type_, name] = Vec::from_iter(line.rsplitn(3, ','))[..]
                    && let (Ok(type_), Ok(config)) = (type_.parse(), config.parse())
                {
                    self.add_name(type_, config, name);
                }
            }
        }
        Ok(())
    }

    fn add_name(&mut self, type_: u32, config: u64, name: &str) {
        if self.names_by_config.len() < MAX_NAMES {
            self.names_by_config
                .insert((type_, config), shortened(name));
        }
    }

    /// The name that the recording has for events of this attr's type and config.
    pub(super) fn name_of(&self, attr: &Attr) -> Option<&String> {
        self.names_by_config.get(&(attr.type_, attr.config))
    }

    /// Takes an entry of the build ID table, which in pipe mode is a record of its own.
    pub(super) fn add_build_id(&mut self, record: &[u8]) -> Result<()> {
        let mut fields = Fields(record);
        let header: Header = fields.read()?;
        let _pid: i32 = fields.read()?;
        let [id @ .., len, _, _, _]: [u8; 24] = fields.read()?;
        let sized = id
            .get(..len.into())
            .filter(|_| header.has(misc::BUILD_ID_SIZE));
        let Some(id) = BuildId::new(sized.unwrap_or(&id)) else {
            return Ok(());
        };
        self.build_id_bytes += record.len() + size_of::<(PathBuf, BuildId)>();
        ensure!(
            self.build_id_bytes <= MAX_BUILD_ID_BYTES,
            "its build IDs are over the limit of {} MiB",
            MAX_BUILD_ID_BYTES >> 20
        );
        let mode = header.mode().unwrap_or(Mode::User);
        self.build_ids.insert(key(&fields.path(), mode), id);
        Ok(())
    }

    /// The build ID that the table has for a mapping's file.
    pub(super) fn build_id(&self, mapping: &Mapping) -> Option<BuildId> {
        self.build_ids
            .get(&key(&mapping.path, mapping.mode))
            .copied()
    }

    fn add_capabilities(&mut self, fields: &mut Fields) -> Result<(), Malformed> {
        for _ in 0..fields.read::<u32>()? {
            let (name, value) = (string(fields)?, string(fields)?);
            if name == "branch_counter_width" {
                self.counter_width = value.parse().ok();
            }
        }
        Ok(())
    }
}

/// The kernel is mapped as `[kernel.kallsyms]_text`, and listed under that name less the symbol or
/// under the path of its image.
fn key(path: &Path, mode: Mode) -> (PathBuf, bool) {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let kernel_names = [KERNEL_DSO, "[guest.kernel.kallsyms", "vmlinux"];
    let is_kernel = matches!(mode, Mode::Kernel | Mode::GuestKernel)
        && kernel_names
            .iter()
            .any(|start| name.starts_with(start.as_bytes()));
    let path = if is_kernel {
        Path::new(KERNEL_DSO)
    } else {
        path
    };
    (
        path.into(),
        matches!(mode, Mode::GuestKernel | Mode::GuestUser),
    )
}

fn parse_host(host: &mut Host, id: u64, fields: &mut Fields) -> Result<(), Malformed> {
    // perf leaves a section empty when it cannot find the fact out.
    if fields.0.is_empty() {
        return Ok(());
    }
    match id {
        feature::HOSTNAME => host.name = Some(string(fields)?),
        feature::OSRELEASE => host.kernel_release = Some(string(fields)?),
        feature::CPUDESC => host.cpu_model = Some(string(fields)?),
        feature::CPUID => host.cpu_id = Some(string(fields)?),
        feature::TOTAL_MEM => host.memory_kib = Some(fields.read()?),
        feature::CLOCKID => host.clock_resolution = Some(Duration::from_nanos(fields.read()?)),
        feature::NRCPUS => {
            let [present, online] = fields.read()?;
            host.cpus = Some(CpuCount { present, online });
        }
        feature::CMDLINE => {
            let count: u32 = fields.read()?;
            let argument = |_| Ok(OsStr::from_bytes(string_bytes(fields)?).into());
            let arguments = (0..count).take(MAX_ARGUMENTS).map(argument);
            host.command_line = arguments.collect::<Result<_, _>>()?;
        }
        feature::CLOCK_DATA if fields.read::<u32>()? == CLOCK_DATA_VERSION => {
            host.clock = Some(ClockReference {
                clock_id: fields.read()?,
                since_epoch: Duration::from_nanos(fields.read()?),
                timestamp: Timestamp(fields.read()?),
            });
        }
        _ => {}
    }
    Ok(())
}

fn string(fields: &mut Fields) -> Result<String, Malformed> {
    Ok(String::from_utf8_lossy(string_bytes(fields)?).into_owned())
}

fn string_bytes<'a>(fields: &mut Fields<'a>) -> Result<&'a [u8], Malformed> {
    let len: u32 = fields.read()?;
    Ok(Fields(fields.bytes(len.into())?).until_nul())
}

fn event_names(fields: &mut Fields) -> Result<Vec<String>, Malformed> {
    let [count, attr_size]: [u32; 2] = fields.read()?;
    let name = |_| {
        fields.bytes(attr_size.into())?;
        let ids: u32 = fields.read()?;
        let name = string(fields)?;
        fields.skip_words(ids.into())?;
        Ok(name)
    };
    (0..count).take(MAX_EVENTS).map(name).collect()
}

fn groups(fields: &mut Fields) -> Result<Vec<Range<usize>>, Malformed> {
    let count: u32 = fields.read()?;
    let group = |_| {
        string(fields)?;
        let [leader, members] = fields.read::<[u32; 2]>()?.map(|n| n as usize);
        Ok(leader..leader + members)
    };
    (0..count).take(MAX_EVENTS).map(group).collect()
}
