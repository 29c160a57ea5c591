//! Tells which build a file is.

use std::path::Path;

use anyhow::{Result, ensure};

use super::elf::Elf;
use super::files;
use crate::model::BuildId;

/// The build ID of an executable or library, if it was linked with one.
pub fn identify(path: &Path) -> Result<Option<BuildId>> {
    let elf = Elf::parse(files::open(path)?.into())?;
    ensure!(!elf.segments.is_empty(), "not an executable or library");
    Ok(elf.build_id)
}
