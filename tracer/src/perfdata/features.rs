//! Reads the feature sections: what a recording says about its machine, events and binaries.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::catalog::MAX_EVENTS;
use super::format::{feature, machine_arch};
use crate::abi::record::{Header, misc};
use crate::abi::{Fields, Malformed};
use crate::model::{Arch, BuildId, KERNEL_DSO, Mapping, Mode};

/// The most memory that the table of build IDs may take.
const MAX_BUILD_ID_BYTES: usize = 64 << 20;

#[derive(Debug, Default)]
pub struct Features {
    pub arch: Option<Arch>,
    /// In the order of the attrs.
    pub event_names: Vec<String>,
    /// Each group's events, its leader first.
    pub groups: Vec<Range<usize>>,
    pub counter_width: Option<u32>,
    /// The samples are in other files of the same folder.
    pub has_parts: bool,
    /// By path, and by whether that is a path in a virtual machine.
    build_ids: HashMap<(PathBuf, bool), BuildId>,
    build_id_bytes: usize,
    /// What the sections that could not be read are about.
    pub damaged: BTreeSet<&'static str>,
}

impl Features {
    /// What a feature is about, if [`Self::add`] has a use for it.
    pub fn subject(id: u64) -> Option<&'static str> {
        Some(match id {
            feature::BUILD_ID => "build IDs",
            feature::ARCH => "architecture",
            feature::EVENT_DESC => "event names",
            feature::GROUP_DESC => "event groups",
            feature::DIR_FORMAT => "folder layout",
            feature::CPU_PMU_CAPS | feature::PMU_CAPS => "PMU capabilities",
            _ => return None,
        })
    }

    /// Takes a feature section. The samples can do without one, so damage is only noted.
    pub fn add(&mut self, id: u64, mut fields: Fields) -> Result<()> {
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
            _ => {}
        }
        Ok(())
    }

    /// Takes an entry of the build ID table, which in pipe mode is a record of its own.
    pub fn add_build_id(&mut self, record: &[u8]) -> Result<()> {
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
    pub fn build_id(&self, mapping: &Mapping) -> Option<BuildId> {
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

fn string(fields: &mut Fields) -> Result<String, Malformed> {
    let len: u32 = fields.read()?;
    Ok(Fields(fields.bytes(len.into())?).text())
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
