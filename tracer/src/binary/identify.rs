//! Tells which build a file is.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::elf::{Elf, Segment};
use super::files;
use crate::model::BuildId;

/// The build ID of an executable or library, if it was linked with one.
pub fn identify(path: &Path) -> Result<Option<BuildId>> {
    let elf = Elf::parse(files::open(path)?.into())?;
    ensure!(!elf.segments.is_empty(), "not an executable or library");
    Ok(elf.build_id)
}

/// The loadable segments of a file. There are none unless it is ELF.
pub(crate) fn segments_of(file: &Arc<File>) -> Vec<Segment> {
    /// Real files have fewer, and the caller compares every pair.
    const MAX_SEGMENTS: usize = 16;
    let elf = Elf::parse(files::Contents::File(file.clone()));
    elf.into_iter()
        .flat_map(|elf| elf.segments)
        .take(MAX_SEGMENTS)
        .collect()
}
