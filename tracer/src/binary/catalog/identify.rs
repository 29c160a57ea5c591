//! Tells which build a file is.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::Error;
use crate::binary::elf::{Elf, Segment, known_digest, own_id_start};
use crate::binary::files::{self, Contents};
use crate::binary::{Binary, BinaryKind, Catalog, Miss, ProcessSerial, Search};
use crate::model::{
    BuildId, CodeDigest, FileOffset, Mapping, Mode, Origin, RuntimeAddr, Stamp, Task, Timestamp,
};

/// The build ID of an executable or library, if it was linked with one.
pub fn identify(path: &Path) -> std::result::Result<Option<BuildId>, Error> {
    build_id_at(path).map_err(Error::wrapping(Error::Binary))
}

fn build_id_at(path: &Path) -> Result<Option<BuildId>> {
    let elf = Elf::parse(files::open(path)?.into())?;
    ensure!(!elf.segments.is_empty(), "not an executable or library");
    Ok(elf.build_id)
}

/// The digest of an executable or library.
pub(crate) fn digest_at(path: &Path) -> Option<CodeDigest> {
    Elf::parse(files::open(path).ok()?.into()).ok()?.digest()
}

/// The digest of the file that a live capture has seen mapped, if that is ELF.
pub(crate) fn digest_of_mapped(mapping: &Mapping) -> Option<CodeDigest> {
    let stamp = mapping.inode?.stamp().filter(|_| mapping.executable)?;
    let file = match &mapping.origin {
        Origin::Opened(file) => file.clone(),
        // The capture had no descriptor to spare for it.
        _ => (files::open_without_links(&mapping.path).ok())
            .filter(|file| Stamp::of(file) == stamp)?
            .into(),
    };
    let contents = Contents::File(file.clone());
    let digest = known_digest(&contents).or_else(|| Elf::parse(contents).ok()?.digest());
    // Without a build ID, the stamp itself shows that the file has changed.
    match mapping.build_id.is_some() && Stamp::of(&file) != stamp {
        true => Some(CodeDigest::LOST),
        false => digest,
    }
}

/// Derives the start of a file's build ID from its code. A file without an ID stays as it is.
pub(crate) fn give_own_id(file: &Arc<File>) -> Result<()> {
    if let Ok(elf) = Elf::parse(Contents::File(file.clone()))
        && let Some(place) = elf.place_of_build_id()
    {
        let start = own_id_start(elf.digest().context("its code cannot be read")?);
        let length = start.len().min((place.end - place.start) as usize);
        file.write_all_at(&start[..length], place.start)?;
    }
    Ok(())
}

/// The loadable segments of a file. There are none unless it is ELF.
pub(crate) fn segments_of(file: &Arc<File>) -> Vec<Segment> {
    /// Real files have fewer, and the caller compares every pair.
    const MAX_SEGMENTS: usize = 16;
    let elf = Elf::parse(Contents::File(file.clone()));
    elf.into_iter()
        .flat_map(|elf| elf.segments)
        .take(MAX_SEGMENTS)
        .collect()
}

impl Binary {
    /// The binary in a file, which no profile need have seen.
    pub(crate) fn of_file(path: &Path) -> Result<Rc<Self>> {
        let mapping = Mapping {
            time: Timestamp::default(),
            task: Task::default(),
            mode: Mode::User,
            range: RuntimeAddr(0)..RuntimeAddr(0),
            offset: FileOffset(0),
            executable: true,
            path: std::path::absolute(path)?,
            build_id: build_id_at(path)?,
            digest: digest_at(path),
            inode: None,
            origin: Origin::Opened(files::open(path)?.into()),
        };
        let mut catalog = Catalog::new(Search::default());
        Ok(catalog.intern(&mapping, ProcessSerial::next()).0)
    }

    /// The digest that was recorded for it, or else that of the file which was found for it.
    pub(crate) fn digest(&self) -> Option<CodeDigest> {
        let found = || self.image().ok()?.elf.digest();
        self.description.digest.or_else(found)
    }

    /// Whether it has the code of another binary with its build ID, as far as can be known.
    pub(crate) fn has_code_of(&self, other: &Self) -> bool {
        let is_refused = |it: &Self| it.digest().is_none() && it.arch() == Err(Miss::WrongBuild);
        self.kind() != BinaryKind::File
            || !(self.differs_from(other.digest()) || is_refused(self) || is_refused(other))
    }

    /// Whether it is known to have other code than a file with this digest.
    pub(crate) fn differs_from(&self, digest: Option<CodeDigest>) -> bool {
        digest.is_some() && self.digest().is_some_and(|own| Some(own) != digest)
    }
}
