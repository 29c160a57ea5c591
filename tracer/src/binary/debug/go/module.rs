//! Finds the parts of Go's table through the runtime's `moduledata`.
//!
//! The table has no section of its own in every link mode, and since Go 1.26 it does not say where
//! the code starts. `moduledata` has no symbol in a stripped file, but its first words give it away.

use anyhow::{Context, Result, bail, ensure};

use crate::binary::elf::Elf;
use crate::model::Vaddr;

/// The words of `moduledata`, by index. A slice is a pointer, a length and a capacity.
mod word {
    pub(super) const HEADER: usize = 0;
    pub(super) const NAMES: usize = 1;
    pub(super) const UNITS: usize = 4;
    pub(super) const FILES: usize = 7;
    pub(super) const ADDRESS_TABLES: usize = 10;
    pub(super) const RECORDS: usize = 13;
    pub(super) const INDEX: usize = 16;
    pub(super) const CODE_END: usize = 21;
    pub(super) const TEXT: usize = 22;
    /// `gofunc` is word 38 in Go 1.18, and word 40 from Go 1.20 to 1.26.
    pub(super) const FUNCTION_DATA: std::ops::Range<usize> = 38..48;
}

/// How far after the table's header its first part can start.
const MAX_HEADER: u64 = 4096;
/// How many segments are searched. A Go program has two or three that hold data.
const MAX_SEGMENTS: usize = 8;

/// The first release to have this layout.
#[derive(Clone, Copy)]
pub(super) enum Version {
    Go118,
    Go120,
}

pub(super) struct Module {
    pub version: Version,
    /// The lengths in address tables are multiples of this.
    pub instruction_unit: u64,
    /// The address that functions' starts count from.
    pub text: u64,
    /// The start of each function and the offset of its record, in order, then the code's end.
    pub index: Vec<[u32; 2]>,
    pub records: Vec<u8>,
    pub names: Vec<u8>,
    /// For each file of each compilation unit, its offset in `files`.
    pub units: Vec<u8>,
    pub files: Vec<u8>,
    pub address_tables: Vec<u8>,
    pub function_data: Option<u64>,
    pub function_data_candidates: Vec<u64>,
}

impl Module {
    pub(super) fn find(elf: &Elf) -> Result<Self> {
        let size = elf.word_size();
        let widen = |bytes: &[u8]| {
            bytes
                .iter()
                .rfold(0, |all, &byte| all << 8 | u64::from(byte))
        };
        // `moduledata` is writable, and so it is in one of the last segments.
        for segment in elf.segments.iter().rev().take(MAX_SEGMENTS) {
            let bytes = elf.relocated(segment)?;
            let aligned = bytes.get(segment.vaddr.0.wrapping_neg() as usize % size..);
            for window in aligned
                .unwrap_or_default()
                .windows(word::FUNCTION_DATA.end * size)
                .step_by(size)
            {
                let at = |index: usize| widen(&window[index * size..][..size]);
                let distance = at(word::NAMES).wrapping_sub(at(word::HEADER));
                if (8..=MAX_HEADER).contains(&distance)
                    && at(word::NAMES + 1) == at(word::NAMES + 2)
                    && let Ok(header) = elf.read_at(Vaddr(at(word::HEADER)), 8)
                    && let [magic, 0xff, 0xff, 0xff, 0, 0, unit @ (1 | 2 | 4), 4 | 8] = header[..]
                {
                    return Self::read(elf, magic, unit, &at);
                }
            }
        }
        bail!("it was not found, and only that of Go 1.18 and later is read")
    }

    fn read(elf: &Elf, magic: u8, unit: u8, at: &dyn Fn(usize) -> u64) -> Result<Self> {
        let version = match magic {
            0xf0 => Version::Go118,
            0xf1 => Version::Go120,
            _ => bail!("its version ({magic:#x}) is not that of Go 1.18 to 1.26"),
        };
        let slice = |word: usize, item_size| {
            elf.read_at(Vaddr(at(word)), at(word + 1).saturating_mul(item_size))
        };
        let index: Vec<[u32; 2]> = bytemuck::pod_collect_to_vec(&slice(word::INDEX, 8)?);
        let [length, _] = *index.last().context("it lists no function")?;
        let (text, length) = (at(word::TEXT), u64::from(length));
        ensure!(
            index.is_sorted_by_key(|[start, _]| *start)
                && text.checked_add(length) == Some(at(word::CODE_END))
                && length <= elf.contents.len()?,
            "its functions do not fit the code"
        );
        Ok(Self {
            version,
            instruction_unit: unit.into(),
            text,
            index,
            records: slice(word::RECORDS, 1)?,
            names: slice(word::NAMES, 1)?,
            // Some releases give this length in bytes and not in entries.
            units: elf.read_at(
                Vaddr(at(word::UNITS)),
                at(word::FILES).wrapping_sub(at(word::UNITS)),
            )?,
            files: slice(word::FILES, 1)?,
            address_tables: slice(word::ADDRESS_TABLES, 1)?,
            function_data: None,
            function_data_candidates: word::FUNCTION_DATA.map(at).collect(),
        })
    }
}
