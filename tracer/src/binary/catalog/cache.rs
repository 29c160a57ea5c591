//! The files that a cache or a store needs to have of a binary, and who may get them.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::kernel;
use crate::binary::elf::Elf;
use crate::binary::files::Contents;
use crate::binary::find::key::Key;
use crate::binary::find::search::without_deleted_mark;
use crate::binary::jit::{map_source, perf_map};
use crate::binary::symbols::name_list;
use crate::binary::{Audience, Binary, BinaryKind, BinaryRef, Catalog, Search};
use crate::model::{Mapping, Origin, Stamp};
use crate::pmu::vdso;

/// The largest file that is saved.
const MAX_SAVED: u64 = 4 << 30;

/// A file that belongs in the build-ID cache or in a store. It holds the original open, and can be
/// sent to another thread.
#[derive(Debug)]
#[non_exhaustive]
pub(crate) struct CacheFile {
    /// The path of the binary that it belongs to. Untrusted.
    pub binary: PathBuf,
    /// Its name in the binary's folder.
    pub name: &'static str,
    /// The traced program is still appending to it, so it is best copied last.
    pub grows: bool,
    pub(crate) key: Key,
    source: Source,
}

/// What a [`CacheFile`] is made from.
#[derive(Debug)]
enum Source {
    /// A file, and the version that it must still be.
    File(Contents, Option<Stamp>),
    /// The symbols of a binary whose files are private.
    Names {
        binary: BinaryRef,
        search: Search,
        estimated_size: u64,
    },
    /// A perf map, of which only the names are saved.
    PerfMap(Arc<File>),
    /// The kernel's symbols, as the kernel lists them.
    Kallsyms(File),
    /// The same, without saying where this kernel is loaded.
    RelativeKallsyms(File),
}

impl CacheFile {
    /// About how many bytes a copy takes on a disk, or zero if that is not known before it is made.
    pub(crate) fn size(&self) -> u64 {
        match &self.source {
            Source::File(contents, _) => contents.len_without_holes(),
            Source::Names { estimated_size, .. } => *estimated_size,
            Source::PerfMap(map) => map.metadata().map_or(0, |it| it.len()),
            _ => 0,
        }
    }

    pub(crate) fn is_stripped(&self) -> bool {
        matches!(&self.source, Source::File(contents, _)
            if Elf::parse(contents.clone()).is_ok_and(|elf| !elf.has_symtab()))
    }

    /// Whether it is a list of names, which only tracer reads.
    pub(crate) fn is_name_list(&self) -> bool {
        matches!(self.source, Source::Names { .. })
    }

    /// Whether `copy` makes a new one needless. `strip` changes neither the build ID nor the digest,
    /// so a smaller file of the same build does not.
    pub(crate) fn is_saved_as(&self, copy: File) -> bool {
        let (copy, least) = match &self.source {
            Source::File(contents, _) => (Contents::from(copy), contents.len().unwrap_or(0)),
            // It may have grown since another recording of its process.
            Source::PerfMap(_) => return false,
            _ => (Contents::from(copy), 0),
        };
        copy.len().is_ok_and(|len| len >= least.max(1)) && self.is_same_build(copy)
    }

    fn is_same_build(&self, contents: Contents) -> bool {
        let Key {
            build_id, digest, ..
        } = self.key;
        let has_id = |elf: &Elf| build_id.is_none_or(|id| elf.is_build(&id));
        !matches!(self.name, "elf" | "debug" | "vdso")
            || build_id.is_none() && digest.is_none()
            || Elf::parse(contents)
                .is_ok_and(|elf| has_id(&elf) && (self.name != "elf" || elf.fits(digest)))
    }

    /// Writes it to an empty file. It fails if the original is no longer what was mapped.
    pub(crate) fn copy_to(&self, copy: &mut File) -> io::Result<()> {
        match &self.source {
            Source::File(contents, stamp) => self.copy_file(contents, *stamp, copy),
            Source::Names { binary, search, .. } => {
                let mut catalog = Catalog::new(search.clone());
                let id = catalog.adopt(binary);
                name_list::write(catalog.get(id).table().map_err(io::Error::other)?, copy)
            }
            Source::PerfMap(map) => perf_map::copy_names(map, copy),
            Source::Kallsyms(list) => io::copy(&mut rewound(list)?, copy).map(drop),
            Source::RelativeKallsyms(list) => kernel::write_relative(rewound(list)?, copy),
        }
    }

    fn copy_file(&self, contents: &Contents, stamp: Option<Stamp>, copy: &File) -> io::Result<()> {
        if contents.len()? > MAX_SAVED {
            let limit = MAX_SAVED >> 30;
            return Err(io::Error::other(format!(
                "it is past the limit of {limit} GiB"
            )));
        }
        let stamp_now = || contents.file().map(Stamp::of);
        let before = stamp.or_else(stamp_now);
        copy_sparsely(contents, copy)?;
        match self.grows || self.is_same_build(contents.clone()) && stamp_now() == before {
            true => Ok(()),
            false => Err(io::Error::other("it was overwritten after it ran")),
        }
    }
}

impl Binary {
    /// The files that give this binary of a live capture its names, lines and code. In place of
    /// those that `audience` could not read, there is a list of names.
    pub(crate) fn cache_files(&self, audience: &Audience) -> Vec<CacheFile> {
        let found = self
            .mapping()
            .and_then(|mapping| self.cache_files_of(&mapping, audience));
        found.unwrap_or_default()
    }

    /// Its perf map as it is now, unless a reader of the recording will find that in `/tmp`.
    pub(crate) fn perf_map_to_cache(&self) -> Option<CacheFile> {
        let map_source::Source::File(map) = &mut self.perf_map.as_ref()?.borrow_mut().source else {
            return None;
        };
        let file = map.open(&self.finder).ok()?;
        let identity = |it: Metadata| (it.dev(), it.ino());
        let in_tmp = std::fs::symlink_metadata(map.path()).ok().map(identity);
        (in_tmp != file.metadata().ok().map(identity)).then_some(CacheFile {
            binary: map.path().into(),
            name: map_source::SAVED_NAME,
            grows: true,
            key: map.key(),
            source: Source::PerfMap(file),
        })
    }

    /// Whether its code is read from the very file that is at `path`.
    pub(crate) fn is_file_at(&self, path: &Path) -> bool {
        let identity = |it: Metadata| (it.dev(), it.ino());
        let own = self.image().ok().and_then(|it| match &it.elf.contents {
            Contents::File(file) => file.metadata().ok(),
            _ => None,
        });
        own.is_some() && own.map(identity) == path.metadata().ok().map(identity)
    }

    /// Whether `audience` could read its file, wherever that was found.
    pub(crate) fn is_open_to(&self, audience: &Audience) -> bool {
        let file = self.image().ok().and_then(|it| it.elf.contents.file());
        file.is_none_or(|file| audience.may_read(file))
    }

    /// Writes its file, wherever that was found.
    pub(crate) fn copy_to(&self, copy: &mut File) -> anyhow::Result<()> {
        Ok(copy_sparsely(&self.image()?.elf.contents, copy)?)
    }

    fn cache_files_of(&self, mapping: &Mapping, audience: &Audience) -> Option<Vec<CacheFile>> {
        let key = Key::of(mapping)?;
        let entry = |name, source| CacheFile {
            binary: without_deleted_mark(Path::new(self.name())).to_owned(),
            name,
            grows: self.kind() == BinaryKind::JitDump,
            key,
            source,
        };
        let whole = |name, contents| entry(name, Source::File(contents, None));
        let contents = match (self.kind(), &mapping.origin) {
            (_, Origin::Recorded) => return None,
            (BinaryKind::Kernel, _) => {
                let source = match audience {
                    Audience::Trusted => Source::Kallsyms,
                    _ => Source::RelativeKallsyms,
                };
                return Some(vec![entry("kallsyms", source(kernel::visible_kallsyms()?))]);
            }
            (BinaryKind::Vdso, _) => {
                return Some(vec![whole("vdso", Contents::Memory(vdso::own()?))]);
            }
            _ => self.finder.mapped_file(mapping)?,
        };
        let is_open = |it: &Contents| it.file().is_some_and(|file| audience.may_read(file));
        let stamp = key.inode.and_then(|inode| inode.stamp());
        let own = is_open(&contents).then(|| entry("elf", Source::File(contents.clone(), stamp)));
        let Ok(elf) = Elf::parse(contents) else {
            // Any other file is a program's own data, even if some of it runs.
            let holds_code = self.kind() == BinaryKind::JitDump || self.start_in_file() != 0;
            return Some(Vec::from_iter(own.filter(|_| holds_code)));
        };
        let is_useful = |debug: &Elf| debug.has_dwarf() || debug.has_symtab() && !elf.has_symtab();
        let debug = (!elf.has_dwarf()).then(|| self.finder.debug_file(&elf, mapping, &is_useful));
        let debug = debug.flatten();
        let names = || {
            let name = match elf.has_symtab() || debug.is_some() {
                true => name_list::NAMES,
                false => name_list::EXPORTS,
            };
            let source = Source::Names {
                binary: self.to_ref(),
                search: self.finder.search.clone(),
                estimated_size: debug.as_ref().unwrap_or(&elf).size_of_symbols(),
            };
            entry(name, source)
        };
        let Some(own) = own else {
            return Some(vec![names()]);
        };
        if debug.as_ref().is_some_and(|it| !is_open(&it.contents)) {
            return Some(vec![own, names()]);
        }
        let with_dwarf = debug.as_ref().unwrap_or(&elf);
        let mut packages = self.finder.packages(with_dwarf, mapping);
        let package = packages.find(|it| is_open(&it.contents));
        let supplement = self.finder.local_supplement(with_dwarf, mapping);
        let supplement = supplement.filter(|it| is_open(&it.contents));
        let mut files = vec![own];
        files.extend(package.map(|it| whole("dwp", it.contents)));
        files.extend(debug.clone().map(|it| whole("debug", it.contents)));
        files.extend(supplement.and_then(|it| {
            Some(CacheFile {
                key: it.build_id?.into(),
                ..whole("debug", it.contents)
            })
        }));
        Some(files)
    }
}

fn rewound(mut file: &File) -> io::Result<impl Read> {
    file.rewind().map(|()| file.take(MAX_SAVED))
}

/// Leaves a hole wherever the original has only zeros.
fn copy_sparsely(contents: &Contents, copy: &File) -> io::Result<()> {
    let size = contents.len()?;
    contents.for_each_filled_block(0..size, |offset, block| copy.write_all_at(block, offset))?;
    copy.set_len(size)
}
