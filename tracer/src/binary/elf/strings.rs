//! The names of an ELF file's symbols. Those of a large program take tens of megabytes, and few of
//! them are ever shown, so they stay in the file.

use std::borrow::Cow;
use std::ffi::CStr;

use anyhow::Result;

use super::{Elf, Section};
use crate::model::FileOffset;

/// The longest name that is read.
const MAX_NAME: usize = 64 << 10;
/// Nearly all names are shorter than this.
const USUAL_NAME: usize = 512;
/// A table up to this size is read at once.
const MAX_HELD: u64 = 1 << 20;

/// A string table.
#[derive(Debug)]
pub(crate) enum Strings {
    Held(Vec<u8>),
    InFile(Box<Elf>, Section),
}

impl Default for Strings {
    fn default() -> Self {
        Self::Held(Vec::new())
    }
}

impl Strings {
    pub(crate) fn new(elf: &Elf, section: &Section) -> Result<Self> {
        Ok(match section.size {
            ..=MAX_HELD => Self::Held(elf.read(section)?),
            _ => Self::InFile(Box::new(elf.clone()), section.clone()),
        })
    }

    /// All of the table in memory, for going through every name, unless it is there already.
    pub(crate) fn loaded(&self) -> Option<Self> {
        match self {
            Self::Held(_) => None,
            Self::InFile(elf, section) => elf.read(section).ok().map(Self::Held),
        }
    }

    /// The name at `offset` without its version: `memcpy@@GLIBC_2.14` is `memcpy`. It is empty if
    /// it cannot be read.
    pub(crate) fn name(&self, offset: u32) -> Cow<'_, [u8]> {
        fn unversioned(name: &[u8]) -> &[u8] {
            name.split(|&byte| byte == b'@').next().unwrap_or(name)
        }
        let (elf, section) = match self {
            Self::Held(bytes) => return unversioned(name_at(bytes, offset)).into(),
            Self::InFile(elf, section) => (elf, section),
        };
        let start = FileOffset(section.offset.saturating_add(offset.into()));
        let left = section.size.saturating_sub(offset.into());
        let read = |size: usize| elf.peek(start, size as u64, left).ok();
        let bytes = read(USUAL_NAME).filter(|bytes| bytes.contains(&0));
        let bytes = bytes.or_else(|| read(MAX_NAME)).unwrap_or_default();
        unversioned(name_at(&bytes, 0)).to_vec().into()
    }
}

pub(super) fn name_at(strings: &[u8], offset: u32) -> &[u8] {
    let rest = strings.get(offset as usize..).unwrap_or_default();
    let rest = &rest[..rest.len().min(MAX_NAME)];
    CStr::from_bytes_until_nul(rest).map_or(rest, CStr::to_bytes)
}
