//! The layout of perf's build-ID cache, and the files that a recording needs to have in it.
//!
//! ```text
//! usr/bin/gzip/BUILD_ID/elf      the binary; `debug` and `dwp` may be beside it
//! .build-id/BU/ILD_ID            a link to that folder
//! .stamp/DEVICE-INODE-STAMP/elf  a file without a build ID, which only tracer looks for
//! ```

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::elf::Elf;
use super::files::Contents;
use super::search::{by_build_id, without_deleted_mark};
use super::{Binary, BinaryKind, kernel};
use crate::model::{BuildId, Mapping, Origin, Stamp};
use crate::pmu::vdso;

/// The largest file that is saved.
const MAX_SAVED: u64 = 4 << 30;

/// The path, within the cache, that leads to the folder of the mapped file.
pub(super) fn key_of(mapping: &Mapping) -> Option<PathBuf> {
    if let Some(id) = mapping.build_id {
        return Some(by_build_id(&id, ""));
    }
    let inode = mapping.inode?;
    let stamp = inode.stamp().filter(|it| *it != Stamp::UNREADABLE)?;
    let (major, minor, number) = (inode.major, inode.minor, inode.number);
    Some(format!(".stamp/{major}.{minor}-{number}-{stamp}").into())
}

/// A file that belongs in the build-ID cache. It holds the original open, and can be sent to
/// another thread.
#[derive(Debug)]
#[non_exhaustive]
pub struct CacheFile {
    /// The path of the binary that it belongs to. Untrusted.
    pub binary: PathBuf,
    /// The folder to make for it, relative to the cache and without `..`.
    pub folder: PathBuf,
    /// The path by which readers look for that folder. If it is not `folder`, it is a link.
    pub key: PathBuf,
    /// Its name in the folder.
    pub name: &'static str,
    /// The traced program is still appending to it, so it is best copied last.
    pub grows: bool,
    contents: Contents,
    /// The version that was mapped, if the file must not have changed since.
    stamp: Option<Stamp>,
    build_id: Option<BuildId>,
}

impl CacheFile {
    /// How many bytes it has, or zero if that is not known before it is read.
    pub fn size(&self) -> u64 {
        self.contents.len().unwrap_or(0)
    }

    pub(super) fn is_stripped(&self) -> bool {
        Elf::parse(self.contents.clone()).is_ok_and(|elf| !elf.has_symtab())
    }

    /// Whether `copy` makes a new one needless. `strip` keeps the build ID, so a smaller file of
    /// the same build does not.
    pub fn is_saved_as(&self, copy: File) -> bool {
        let copy = Contents::from(copy);
        let is_same_build = |id| copy.build_id().is_some_and(|it| it.matches(&id));
        copy.len().is_ok_and(|len| len >= self.size().max(1))
            && self.build_id.is_none_or(is_same_build)
    }

    /// Writes it to an empty file. It fails if the original is no longer what was mapped.
    pub fn copy_to(&self, copy: &mut File) -> io::Result<()> {
        if self.size() > MAX_SAVED {
            let limit = MAX_SAVED >> 30;
            return Err(io::Error::other(format!(
                "it is past the limit of {limit} GiB"
            )));
        }
        let Contents::File(file) = &self.contents else {
            return copy.write_all(&self.contents.read(0, self.size())?);
        };
        let (mut original, before) = (&**file, Stamp::of(file));
        original.rewind()?;
        io::copy(&mut original.take(MAX_SAVED), copy)?;
        let is_mapped_build = |id| self.contents.build_id().is_some_and(|it| it.matches(&id));
        let is_intact = self.build_id.is_none_or(is_mapped_build)
            && Stamp::of(file) == self.stamp.unwrap_or(before);
        match is_intact || self.grows {
            true => Ok(()),
            false => Err(io::Error::other("it was overwritten after it ran")),
        }
    }
}

impl Binary {
    /// The files that give this binary of a live capture its names, lines and code. Nothing is
    /// downloaded for this.
    pub fn cache_files(&self) -> Vec<CacheFile> {
        let found = self
            .mapping()
            .and_then(|mapping| self.cache_files_of(&mapping));
        found.unwrap_or_default()
    }

    /// Whether its code is read from the very file that is at `path`.
    pub fn is_file_at(&self, path: &Path) -> bool {
        let identity = |it: Metadata| (it.dev(), it.ino());
        let own = self.image().ok().and_then(|it| match &it.elf.contents {
            Contents::File(file) => file.metadata().ok(),
            _ => None,
        });
        own.is_some() && own.map(identity) == path.metadata().ok().map(identity)
    }

    /// Writes its file, wherever that was found.
    pub fn copy_to(&self, copy: &mut File) -> anyhow::Result<()> {
        const PIECE: u64 = 1 << 20;
        let contents = &self.image()?.elf.contents;
        let size = contents.len()?;
        for start in (0..size).step_by(PIECE as usize) {
            copy.write_all(&contents.read(start, PIECE.min(size - start))?)?;
        }
        Ok(())
    }

    fn cache_files_of(&self, mapping: &Mapping) -> Option<Vec<CacheFile>> {
        let (key, path) = (
            key_of(mapping)?,
            without_deleted_mark(Path::new(self.name())),
        );
        let folder = mapping
            .build_id
            .map_or(key.clone(), |id| folder_of(path, id));
        let file = |name, contents, build_id| CacheFile {
            binary: path.to_owned(),
            folder: folder.clone(),
            key: key.clone(),
            name,
            grows: false,
            contents,
            stamp: None,
            build_id,
        };
        let mut own = match (self.kind(), &mapping.origin) {
            (_, Origin::Recorded) => return None,
            (BinaryKind::Kernel, _) => {
                return Some(vec![file(
                    "kallsyms",
                    kernel::visible_kallsyms()?.into(),
                    None,
                )]);
            }
            (BinaryKind::Vdso, _) => {
                return Some(vec![file(
                    "vdso",
                    Contents::Memory(vdso::own()?),
                    mapping.build_id,
                )]);
            }
            (_, Origin::Opened(opened)) => {
                file("elf", Contents::File(opened.clone()), mapping.build_id)
            }
            (_, Origin::Live) => file("elf", self.finder.mapped_file(mapping)?, mapping.build_id),
        };
        own.stamp = mapping.inode.and_then(|inode| inode.stamp());
        own.grows = self.kind() == BinaryKind::JitDump;
        let elf = Elf::parse(own.contents.clone());
        let mut files = vec![own];
        let Ok(elf) = elf else { return Some(files) };
        let is_useful = |debug: &Elf| debug.has_dwarf() || debug.has_symtab() && !elf.has_symtab();
        let debug = (!elf.has_dwarf()).then(|| self.finder.debug_file(&elf, mapping, &is_useful));
        let debug = debug.flatten();
        let with_dwarf = debug.as_ref().unwrap_or(&elf);
        let package = self.finder.packages(with_dwarf, mapping).next();
        let supplement = self.finder.local_supplement(with_dwarf, mapping);
        files.extend(package.map(|it| file("dwp", it.contents, None)));
        files.extend(debug.map(|it| file("debug", it.contents, it.build_id)));
        if let Some(Elf {
            build_id: Some(id),
            contents,
            ..
        }) = supplement
        {
            files.push(CacheFile {
                folder: folder_of(path, id),
                key: by_build_id(&id, ""),
                ..file("debug", contents, Some(id))
            });
        }
        Some(files)
    }
}

fn folder_of(path: &Path, id: BuildId) -> PathBuf {
    let names = path
        .components()
        .filter(|it| matches!(it, Component::Normal(_)));
    PathBuf::from_iter(names).join(id.to_string())
}
