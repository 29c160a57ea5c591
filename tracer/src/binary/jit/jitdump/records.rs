//! Decodes the records of a jitdump file, as `tools/perf/Documentation/jitdump-specification.txt`
//! in Linux's sources describes them.

use std::ffi::CStr;

use anyhow::{Context, Result, bail, ensure};
use object::elf;

use crate::abi::Fields;
use crate::model::Arch;

pub(super) const FILE_HEADER_LEN: u64 = 40;
pub(super) const RECORD_HEADER_LEN: u64 = 16;
/// The fields of a load record before its name, with the record's header.
pub(super) const LOAD_FIELDS_LEN: u64 = 56;
pub(super) const MAX_NAME: u64 = 64 << 10;

const MAGIC: u32 = 0x4a69_5444;
const HAS_CPU_TIMESTAMPS: u64 = 1;
/// What V8 writes in the header's padding.
const V8_MARK: u32 = 0xdead_beef;
/// V8 adds this to the addresses of its lines, since that is where `perf inject` puts the code.
const V8_LINE_SHIFT: u64 = 0x40;

pub(super) mod kind {
    pub(crate) const LOAD: u32 = 0;
    pub(crate) const MOVE: u32 = 1;
    pub(crate) const LINES: u32 = 2;
    pub(crate) const UNWIND_RULES: u32 = 4;
}

#[derive(Clone, Copy, Debug)]
pub(super) struct FileHeader {
    pub len: u64,
    pub arch: Arch,
    /// What to take from the address of a line.
    pub line_shift: u64,
}

impl FileHeader {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let mut fields = Fields(bytes);
        let [magic, _version, len, machine, padding, _pid] = fields.read::<[u32; 6]>()?;
        let [_time, flags] = fields.read::<[u64; 2]>()?;
        ensure!(
            magic == MAGIC && u64::from(len) >= FILE_HEADER_LEN,
            "it is no little-endian jitdump"
        );
        if flags & HAS_CPU_TIMESTAMPS != 0 {
            bail!(
                "its times are in CPU cycles; run the program without JITDUMP_USE_ARCH_TIMESTAMP"
            );
        }
        Ok(Self {
            len: len.into(),
            arch: match u16::try_from(machine) {
                Ok(elf::EM_X86_64) => Arch::X86_64,
                Ok(elf::EM_386) => Arch::X86,
                Ok(elf::EM_AARCH64) => Arch::Arm64,
                _ => Arch::Unknown,
            },
            line_shift: if padding == V8_MARK { V8_LINE_SHIFT } else { 0 },
        })
    }
}

/// What a load record or a move record says of its code.
pub(super) struct Code {
    pub address: u64,
    pub size: u64,
    /// The number by which a move refers to a load.
    pub number: u64,
}

impl Code {
    /// `body` is what follows the record's header.
    pub(super) fn of_load(body: &[u8]) -> Result<Self> {
        let [_task, _vma, address, size, number] = Fields(body).read::<[u64; 5]>()?;
        Self::new(address, size, number)
    }

    pub(super) fn of_move(body: &[u8]) -> Result<Self> {
        let [_task, _vma, _old, address, size, number] = Fields(body).read::<[u64; 6]>()?;
        Self::new(address, size, number)
    }

    fn new(address: u64, size: u64, number: u64) -> Result<Self> {
        address
            .checked_add(size)
            .context("code runs past the end of memory")?;
        Ok(Self {
            address,
            size,
            number,
        })
    }
}

/// The file and line of `address`, from the body of a record of lines.
pub(super) fn line_at(body: &[u8], address: u64) -> Option<(&[u8], u32)> {
    /// Stands for the file of the entry before.
    const SAME_FILE: &[u8] = b"\xff";
    let mut fields = Fields(body);
    let [_code, count] = fields.read::<[u64; 2]>().ok()?;
    let (mut file, mut best): (&[u8], Option<(u64, _)>) = (b"", None);
    for _ in 0..count {
        let start: u64 = fields.read().ok()?;
        let [line, _column] = fields.read::<[u32; 2]>().ok()?;
        let name = CStr::from_bytes_until_nul(fields.0).ok()?.to_bytes();
        fields.0 = &fields.0[name.len() + 1..];
        if name != SAME_FILE {
            file = name;
        }
        if start <= address && best.is_none_or(|(nearest, _)| nearest <= start) {
            best = Some((start, (file, line)));
        }
    }
    best.map(|(_, found)| found)
}
