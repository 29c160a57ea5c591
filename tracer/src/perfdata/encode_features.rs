//! Builds the feature sections that the writer adds for other tools.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;

use super::deflate::{self, Deflater};
use super::format::{CLOCK_DATA_VERSION, feature, machine_name};
use super::host::Host;
use crate::abi::Put;
use crate::abi::record::{append, misc, mode_bits};
use crate::model::{BuildId, EventInfo, KERNEL_DSO, Mapping, Mode, Pid};

/// A longer command line loses its last arguments, because in pipe mode it must fit in one record.
const MAX_COMMAND_LINE_BYTES: usize = 60_000;

/// The contents of sections, by their [`feature`] numbers.
pub(super) type Sections = BTreeMap<u64, Vec<u8>>;

/// The sections that describe the machine and the command.
pub(super) fn of_host(host: &Host, event: &EventInfo) -> Sections {
    let text = |text: &Option<String>| text.as_ref().map(|text| string(text.as_bytes()));
    let word = |word: u64| word.to_le_bytes().to_vec();
    let cpus = host.cpus.map(|cpus| [cpus.present, cpus.online]);
    let clock = host.clock.map(|clock| {
        let mut section = Vec::new();
        section.put([CLOCK_DATA_VERSION, clock.clock_id as u32]);
        section.put([clock.since_epoch.as_nanos() as u64, clock.timestamp.0]);
        section
    });
    let resolution = host.clock_resolution.map(|it| it.as_nanos() as u64);
    let sections = [
        (feature::HOSTNAME, text(&host.name)),
        (feature::OSRELEASE, text(&host.kernel_release)),
        (feature::ARCH, Some(string(machine_name(event.arch)))),
        (
            feature::NRCPUS,
            cpus.map(|it| bytemuck::bytes_of(&it).into()),
        ),
        (feature::CPUDESC, text(&host.cpu_model)),
        (feature::CPUID, text(&host.cpu_id)),
        (feature::TOTAL_MEM, host.memory_kib.map(word)),
        (feature::CMDLINE, command_line(&host.command_line)),
        (feature::CLOCKID, resolution.map(word)),
        (feature::CLOCK_DATA, clock),
    ];
    let known = |(id, section): (u64, Option<_>)| Some((id, section?));
    sections.into_iter().filter_map(known).collect()
}

fn command_line(arguments: &[OsString]) -> Option<Vec<u8>> {
    let (mut count, mut strings) = (0u32, Vec::new());
    for argument in arguments {
        count += 1;
        if strings.len() + argument.len() > MAX_COMMAND_LINE_BYTES {
            strings.extend(string("..."));
            break;
        }
        strings.extend(string(argument.as_bytes()));
    }
    (count != 0).then(|| [&count.to_le_bytes(), strings.as_slice()].concat())
}

/// The sections that perf needs to read the records at all. Without them it cannot unpack
/// compressed records, and perf 6.12 follows a null pointer at the first branch counter.
pub(super) fn needed_by_perf(event: &EventInfo, deflater: Option<&Deflater>) -> Sections {
    let mut sections = Sections::new();
    if let Some(counters) = &event.counters {
        let capabilities = [
            ("branch_counter_nr", counters.events.len().to_string()),
            ("branch_counter_width", counters.width.to_string()),
        ];
        let section = sections.entry(feature::CPU_PMU_CAPS).or_default();
        section.put(capabilities.len() as u32);
        for (name, value) in capabilities {
            section.extend([string(name), string(value)].concat());
        }
    }
    if let Some(deflater) = deflater {
        let (version, zstd, level) = (0, 1, deflate::LEVEL as u32);
        // perf unpacks each record into a buffer of this size.
        let buffer_len = (deflate::PIECE_LEN as u32).next_power_of_two();
        let section = sections.entry(feature::COMPRESSED).or_default();
        section.put([version, zstd, level, deflater.ratio(), buffer_len]);
    }
    sections
}

/// The `EVENT_DESC` section of a recording with one event.
pub(super) fn event_description(attr: &[u8], name: &str, id: u64) -> Vec<u8> {
    let (event_count, id_count) = (1, 1u32);
    let mut section = Vec::new();
    section.put([event_count, attr.len() as u32]);
    section.put_all(attr);
    section.put(id_count);
    section.put_all(&string(name));
    section.put(id);
    section
}

/// The build ID of each mapped path. It is `None` for a path that has held several builds, which
/// perf's table cannot express.
#[derive(Default)]
pub(super) struct BuildIdTable(BTreeMap<PathBuf, Option<(BuildId, Mode)>>);

impl BuildIdTable {
    pub(super) fn add(&mut self, mapping: &Mapping) {
        let Some(id) = mapping.build_id else { return };
        let name = mapping.path.as_os_str().as_bytes();
        let path = match name.starts_with(KERNEL_DSO.as_bytes()) {
            true => KERNEL_DSO.into(),
            false => mapping.path.clone(),
        };
        let entry = self.0.entry(path).or_insert(Some((id, mapping.mode)));
        entry.take_if(|(listed, _)| *listed != id);
    }

    pub(super) fn section(&self) -> Result<Option<Vec<u8>>> {
        let mut section = Vec::new();
        for (path, entry) in &self.0 {
            let Some((id, mode)) = entry else { continue };
            let misc = mode_bits(Some(*mode)) | misc::BUILD_ID_SIZE;
            append(&mut section, 0, misc, |out| {
                let (id, mut field) = (id.as_bytes(), [0; 24]);
                field[..id.len()].copy_from_slice(id);
                field[BuildId::MAX_LEN] = id.len() as u8;
                out.put(Pid::KERNEL.0);
                out.put(field);
                out.put_text(path.as_os_str().as_bytes());
            })?;
        }
        Ok(Some(section).filter(|it| !it.is_empty()))
    }
}

/// Text as a feature section holds it.
fn string(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut padded = Vec::new();
    padded.put_text(text.as_ref());
    // These four bytes and the four of the length keep the next field aligned to eight.
    padded.put(0u32);
    [&(padded.len() as u32).to_le_bytes(), padded.as_slice()].concat()
}
