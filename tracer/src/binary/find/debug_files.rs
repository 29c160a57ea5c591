//! Finds the files that hold what was stripped from a binary, or split off from its DWARF.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gimli::{EndianSlice, LittleEndian, Reader};

use super::debuginfod::Artifact;
use super::key::by_build_id;
use super::search::{DEBUG_FOLDER, Finder, below, without_deleted_mark};
use crate::binary::elf::Elf;
use crate::binary::files::Root;
use crate::model::{BuildId, Mapping, Origin};

/// How a debug file names the file that holds the DWARF which it shares with others.
struct SupplementLink {
    path: PathBuf,
    id: BuildId,
}

impl SupplementLink {
    /// Reads GNU's `.gnu_debugaltlink`, or the `.debug_sup` of DWARF 5.
    fn of(elf: &Elf) -> Option<Self> {
        let (name, id) = elf.link(".gnu_debugaltlink").or_else(|| {
            let bytes = elf.small_section(".debug_sup")?;
            // A version and a flag come first.
            let mut rest = EndianSlice::new(bytes.get(3..)?, LittleEndian);
            let name = rest.read_null_terminated_slice().ok()?;
            rest.read_uleb128().ok()?;
            Some((name.to_vec(), rest.to_vec()))
        })?;
        Some(Self {
            path: OsStr::from_bytes(&name).into(),
            id: BuildId::new(&id)?,
        })
    }

    fn leads_to(&self, elf: &Elf) -> bool {
        elf.is_build(&self.id)
            || Self::of(elf).is_some_and(|own| own.id == self.id && own.path == Path::new(""))
    }
}

impl Finder {
    /// The local file that has what was stripped from `elf`, and that `is_useful`.
    pub(crate) fn debug_file(
        &self,
        elf: &Elf,
        mapping: &Mapping,
        is_useful: &dyn Fn(&Elf) -> bool,
    ) -> Option<Elf> {
        let mut paths = Vec::from_iter(elf.build_id.map(|id| in_debug_folder(&id)));
        let link = elf
            .link(".gnu_debuglink")
            .filter(|(name, _)| !name.contains(&b'/'));
        if let (Some((name, _)), Some(folder)) = (&link, mapping.path.parent()) {
            let beside = [folder.to_owned(), folder.join(".debug")];
            let folders = beside.into_iter().chain(mirrors(folder));
            paths.extend(folders.map(|folder| folder.join(OsStr::from_bytes(name))));
        }
        let crc = link.and_then(|(_, rest)| rest.last_chunk().copied().map(u32::from_le_bytes));
        let has_crc = |debug: &Elf| crc.is_some() && debug.contents.crc32().ok() == crc;
        let belongs = |debug: &Elf| match elf.build_id {
            Some(id) => debug.is_build(&id) && elf.is_described_by(debug),
            None => has_crc(debug),
        };
        let by_id = elf.build_id.into_iter().flat_map(|id| self.builds(id));
        let saved = self
            .saved(mapping, "debug")
            .chain(self.saved_exactly(mapping, "elf"));
        let saved = saved.filter_map(|it| Elf::parse(it.into()).ok());
        let by_path = paths.iter().flat_map(|path| {
            self.open_everywhere(path, mapping)
                .map(move |debug| (path, debug))
        });
        let by_path = by_path.filter_map(|(path, debug)| {
            if belongs(&debug) {
                return Some(debug);
            }
            self.notices.tell(format!(
                "not using {}: it is from another build than {}",
                path.display(),
                mapping.path.display()
            ));
            None
        });
        let others = saved.chain(by_id).filter(|it| is_useful(it) && belongs(it));
        let mut candidates = others.chain(by_path.filter(is_useful));
        let found = candidates.next().map(|first| {
            // Debug files hold no code, so only the link's checksum tells apart those that agree in
            // build ID and shape. Packaging tools outdate it, so it cannot be demanded.
            let is_settled = first.has_code() || crc.is_none() || elf.build_id.is_none();
            let is_rival = |it: &Elf| it.contents.path() != first.contents.path();
            let rival = (!is_settled).then(|| candidates.filter(is_rival).find(has_crc));
            rival.flatten().unwrap_or(first)
        });
        if found.is_none() {
            self.notices.blame_descriptor_limit();
        }
        found
    }

    /// The debug file of `elf` from a debuginfod server.
    pub(crate) fn downloaded_debug_file(&self, elf: &Elf, mapping: &Mapping) -> Option<Elf> {
        let debug = self.download(elf.build_id?, Artifact::DebugInfo, &mapping.path);
        debug.filter(|debug| elf.is_described_by(debug))
    }

    /// The file that holds the DWARF which `debug` shares with others, as `dwz` leaves it. If one
    /// is needed and cannot be had, a notice says so.
    pub(crate) fn supplement(&self, debug: &Elf, mapping: &Mapping) -> Option<Elf> {
        let link = SupplementLink::of(debug)?;
        let found = self.local_supplement(debug, mapping);
        let found = found.or_else(|| self.download(link.id, Artifact::DebugInfo, &link.path));
        if found.is_none() {
            self.notices.tell_missing(format!(
                "some names in the DWARF of {} are missing: they are in {}, which was not found; \
                 install the whole debug package, or put that file in a folder for --symfs",
                mapping.path.display(),
                link.path.display()
            ));
        }
        found
    }

    pub(crate) fn local_supplement(&self, debug: &Elf, mapping: &Mapping) -> Option<Elf> {
        let link = SupplementLink::of(debug)?;
        // Fedora's links are relative to the debug file, wherever the link to that was.
        let linking = debug
            .contents
            .path()
            .into_iter()
            .chain([mapping.path.clone()]);
        let named = linking.filter_map(|file| Some(without_dots(&file.parent()?.join(&link.path))));
        let paths = named.chain([in_debug_folder(&link.id)]);
        let found = paths.flat_map(|path| self.open_everywhere(&path, mapping));
        found
            .chain(self.builds(link.id))
            .find(|elf| link.leads_to(elf))
    }

    /// The DWARF packages (`.dwp`) that may go with a binary whose DWARF is in `debug`.
    pub(crate) fn packages(&self, debug: &Elf, mapping: &Mapping) -> impl Iterator<Item = Elf> {
        let binary = without_deleted_mark(&mapping.path);
        let mut stems = vec![binary.to_owned()];
        if let Some(path) = debug.contents.path().filter(|path| path != binary) {
            stems.extend([path.with_extension(""), path]);
        }
        stems.extend(mirrors(binary));
        let paths = stems
            .into_iter()
            .map(|stem| stem.with_added_extension("dwp"));
        let saved = self
            .saved(mapping, "dwp")
            .filter_map(|it| Elf::parse(it.into()).ok());
        let found = paths.flat_map(|path| self.open_everywhere(&path, mapping));
        found
            .chain(saved)
            .filter(|elf| elf.section(".debug_cu_index").is_some())
    }

    /// The files that may be the `.dwo` which a compiler that ran in `folder` wrote as `name`.
    pub(crate) fn split_files(
        &self,
        folder: &Path,
        name: &Path,
        mapping: &Mapping,
    ) -> impl Iterator<Item = Elf> {
        let mut paths = vec![folder.join(name)];
        if let Some(beside) = mapping.path.parent() {
            paths.extend([beside.join(folder).join(name), beside.join(name)]);
            paths.extend(name.file_name().map(|name| beside.join(name)));
        }
        paths.dedup();
        paths
            .into_iter()
            .flat_map(|path| self.open_everywhere(&path, mapping))
    }

    /// What is at a path in a live target's own root, and what is there for us.
    fn open_everywhere(&self, path: &Path, mapping: &Mapping) -> impl Iterator<Item = Elf> + use<> {
        let is_live = !matches!(mapping.origin, Origin::Recorded);
        let inside = is_live
            .then(|| Root::of(mapping.task.pid)?.open(path))
            .and_then(Result::ok);
        let paths = self.local_paths(path).into_iter();
        let outside = Vec::from_iter(paths.filter_map(|path| self.open_here(&path, mapping).ok()));
        inside
            .into_iter()
            .chain(outside)
            .filter_map(|file| Elf::parse(file.into()).ok())
    }
}

fn in_debug_folder(id: &BuildId) -> PathBuf {
    Path::new(DEBUG_FOLDER).join(by_build_id(id, ".debug"))
}

/// The paths below the debug folder that stand for `path`. `/bin` and `/lib` are links into `/usr`
/// on today's systems, and a package may use either spelling.
fn mirrors(path: &Path) -> [PathBuf; 2] {
    let other = match path.strip_prefix("/usr") {
        Ok(rest) => rest.to_owned(),
        Err(_) => below("usr".as_ref(), path),
    };
    [path, &other].map(|path| below(DEBUG_FOLDER.as_ref(), path))
}

/// Resolves each `..` in a path whose folders are known not to be links.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path {
        if part == ".." {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}
