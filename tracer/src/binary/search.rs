//! Finds the file behind a mapping, and its separate debug files. A file of another build is
//! never used.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::elf::Elf;
use super::files::{self, Contents, Root};
use super::notices::Notices;
use super::versions::{self, Version};
use super::{Miss, kernel};
use crate::model::{Arch, BuildId, Mapping, Origin, Stamp};
use crate::pmu::vdso;

const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// Why a binary's file cannot be used, and how to say that to the user.
type Failure = (Miss, String);

/// Where to look for binaries, beside the paths that a recording names.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// A folder that stands for the recorded machine's root, or that just holds the files.
    pub symfs: Option<PathBuf>,
    /// perf's build-ID cache.
    pub build_id_cache: Option<PathBuf>,
    /// Binaries to try first, wherever they were when they ran.
    pub files: Vec<PathBuf>,
}

/// What all binaries of one symbolizer share.
#[derive(Debug, Default)]
pub struct Finder {
    pub search: Search,
    pub notices: Notices,
    pub modules: kernel::Modules,
}

fn parse(path: &Path) -> anyhow::Result<Elf> {
    Elf::parse(files::open(path)?.into())
}

fn below(folder: &Path, path: &Path) -> PathBuf {
    folder.join(path.strip_prefix("/").unwrap_or(path))
}

/// The kernel marks the path of a file that was unlinked while it was mapped.
fn without_deleted_mark(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_bytes();
    Path::new(OsStr::from_bytes(
        bytes.strip_suffix(b" (deleted)").unwrap_or(bytes),
    ))
}

/// What the mapping's process has at `path` in its own root, and its executable. The process may
/// have ended and its ID gone to another, so only a build ID can vouch for these.
fn held_by_process(mapping: &Mapping, path: &Path) -> impl Iterator<Item = Elf> {
    let pid = mapping.task.pid;
    let in_root = std::iter::once_with(move || Root::of(pid)?.open(path));
    let executable = std::iter::once_with(move || files::open(format!("/proc/{pid}/exe").as_ref()));
    in_root
        .chain(executable)
        .filter_map(|file| Elf::parse(file.ok()?.into()).ok())
}

fn by_build_id(id: &BuildId, suffix: &str) -> PathBuf {
    let hex = id.to_string();
    format!(".build-id/{}/{}{suffix}", &hex[..2], &hex[2..]).into()
}

impl Finder {
    /// Where a path of the recorded machine may be here.
    pub fn local_paths(&self, path: &Path) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if let Some(symfs) = &self.search.symfs {
            paths.push(below(symfs, path));
            paths.extend(path.file_name().map(|name| symfs.join(name)));
        }
        paths.extend(path.is_absolute().then(|| path.to_owned()));
        paths
    }

    /// The path of `name` in the build's entry in perf's cache.
    pub fn cached(&self, id: &BuildId, name: &str) -> Option<PathBuf> {
        Some(
            self.search
                .build_id_cache
                .as_ref()?
                .join(by_build_id(id, ""))
                .join(name),
        )
    }

    /// The places where only a build's own files are expected.
    fn paths_of_build(&self, id: &BuildId) -> Vec<PathBuf> {
        let mut paths = self.search.files.clone();
        paths.extend(
            ["elf", "vdso", "debug"]
                .iter()
                .filter_map(|name| self.cached(id, name)),
        );
        paths.extend(self.local_paths(&Path::new(DEBUG_FOLDER).join(by_build_id(id, ".debug"))));
        paths
    }

    fn builds(paths: Vec<PathBuf>, id: BuildId) -> impl Iterator<Item = Elf> {
        let found = paths.into_iter().filter_map(|path| parse(&path).ok());
        found.filter(move |elf| elf.is_build(&id))
    }

    /// The file that was mapped. `is_outdated` says that the file at the recorded path is newer
    /// than the recording.
    pub fn binary(&self, mapping: &Mapping, is_outdated: bool) -> Result<Elf, Miss> {
        // The kernel's own pages, such as `[vsyscall]`, have no file, so none is missing.
        if mapping.path.as_os_str().as_bytes().starts_with(b"[") {
            return Err(Miss::NoCode);
        }
        let found = match (&mapping.origin, mapping.build_id) {
            (Origin::Opened(file), _) => self.opened_by_capture(file, mapping),
            (_, Some(id)) => self.with_build_id(mapping, id),
            (Origin::Recorded, None) => self.without_build_id(mapping, is_outdated),
            (Origin::Live, None) => {
                Err((Miss::NoFile, "the mapped file could not be opened".into()))
            }
        };
        found.map_err(|(miss, why)| {
            let message = format!("no symbols for {}: {why}", mapping.path.display());
            match miss {
                Miss::NoFile => self.notices.tell_missing(message),
                _ => self.notices.tell(message),
            }
            miss
        })
    }

    /// Reads the file that a live capture holds open. `cp` writes into an existing file, so even
    /// this one may hold another build by now.
    fn opened_by_capture(&self, file: &Arc<File>, mapping: &Mapping) -> Result<Elf, Failure> {
        let overwritten = || (Miss::WrongBuild, "it was overwritten after it ran".into());
        let parsed = Elf::parse(Contents::File(file.clone()));
        if let Some(id) = mapping.build_id {
            let unchanged = parsed.ok().filter(|elf| elf.is_build(&id));
            let copy = || self.with_build_id(mapping, id).ok();
            return unchanged.or_else(copy).ok_or_else(overwritten);
        }
        match mapping.inode.and_then(|inode| inode.stamp()) {
            Some(stamp) if stamp != Stamp::of(file) => Err(overwritten()),
            _ => parsed.map_err(|error| (Miss::BadFile, format!("{error:#}"))),
        }
    }

    fn with_build_id(&self, mapping: &Mapping, id: BuildId) -> Result<Elf, Failure> {
        let hint = "; --symfs says where to look";
        let mut failure = (
            Miss::NoFile,
            format!("no file with build ID {id} was found{hint}"),
        );
        let mut debug_only = None;
        let path = without_deleted_mark(&mapping.path);
        for path in self.local_paths(path) {
            let file = self.open_here(&path, mapping).map_err(Into::into);
            match file.and_then(|file| Elf::parse(file.into())) {
                Ok(elf) if elf.is_build(&id) && elf.has_code() => return Ok(elf),
                Ok(elf) if elf.is_build(&id) => debug_only = Some(elf),
                Ok(Elf { build_id, .. }) => {
                    let found =
                        build_id.map_or("no build ID".into(), |id| format!("build ID {id}"));
                    let why = format!(
                        "{} has {found}, and {id} was recorded{hint}",
                        path.display()
                    );
                    failure = (Miss::WrongBuild, why);
                }
                Err(error) => failure = unreadable(&path, &error).unwrap_or(failure),
            }
        }
        let running = held_by_process(mapping, path).filter(|elf| elf.is_build(&id));
        for elf in Self::builds(self.paths_of_build(&id), id).chain(running) {
            if elf.has_code() {
                return Ok(elf);
            }
            debug_only.get_or_insert(elf);
        }
        debug_only.ok_or(failure)
    }

    /// Finds a recorded file by its path, and refuses one that is known to have changed.
    fn without_build_id(&self, mapping: &Mapping, is_outdated: bool) -> Result<Elf, Failure> {
        let mut failure = (
            Miss::NoFile,
            "it was not found; --symfs says where to look".into(),
        );
        let given = self
            .search
            .files
            .iter()
            .filter(|file| file.file_name() == mapping.path.file_name());
        for path in given.cloned().chain(self.local_paths(&mapping.path)) {
            let found = files::open(&path).map_err(Into::into).and_then(|file| {
                let version = versions::compare(&file, &path, mapping, is_outdated);
                Ok((Elf::parse(file.into())?, version))
            });
            match found {
                Ok((elf, Version::Same)) => return Ok(elf),
                Ok((elf, Version::Unknown)) => {
                    self.notices.tell(format!(
                        "the recording has no build ID for {}: its symbols are right only if it has not changed",
                        path.display()
                    ));
                    return Ok(elf);
                }
                Ok((_, Version::Changed)) => {
                    let why = "it has no build ID, and the file may have changed since it ran; \
                               put a copy of the recorded one in a folder, and give that to --symfs";
                    failure = (Miss::WrongBuild, why.into());
                }
                Err(error) => failure = unreadable(&path, &error).unwrap_or(failure),
            }
        }
        Err(failure)
    }

    /// The vDSO that was mapped.
    pub fn vdso(&self, mapping: &Mapping) -> Result<Elf, Miss> {
        let own = vdso::own().and_then(|bytes| Elf::parse(Contents::Memory(bytes)).ok());
        // A 32-bit process has another vDSO, which no build ID of the host's may claim.
        let is_64_bit = mapping.range.start.0 >> 32 != 0;
        let own = own.filter(|own| match mapping.build_id {
            Some(id) => is_64_bit && own.is_build(&id),
            None => is_64_bit && !matches!(mapping.origin, Origin::Recorded),
        });
        let cached = || {
            let id = mapping.build_id?;
            Self::builds(self.paths_of_build(&id), id)
                .find(|elf| (elf.arch == Arch::X86) != is_64_bit)
        };
        own.or_else(cached).ok_or(Miss::NoFile)
    }

    /// The `vmlinux` of a kernel.
    pub fn vmlinux(&self, id: BuildId) -> Option<Elf> {
        let mut paths = self.local_paths(Path::new("/boot/vmlinux"));
        paths.extend(self.paths_of_build(&id));
        Self::builds(paths, id).find(Elf::has_symtab)
    }

    /// The uncompressed `.ko` of a module, or its debug file.
    pub fn module(&self, mapping: &Mapping) -> Option<Elf> {
        let id = mapping.build_id?;
        let mut paths = self.local_paths(&mapping.path);
        paths.extend(self.paths_of_build(&id));
        Self::builds(paths, id).find(|elf| elf.is_relocatable && elf.has_symtab())
    }

    /// The file that has what was stripped from `elf`, and that `is_useful`.
    pub fn debug_file(
        &self,
        elf: &Elf,
        mapping: &Mapping,
        is_useful: fn(&Elf) -> bool,
    ) -> Option<Elf> {
        let mut paths = Vec::new();
        paths.extend(
            elf.build_id
                .map(|id| Path::new(DEBUG_FOLDER).join(by_build_id(&id, ".debug"))),
        );
        let link = elf
            .link(".gnu_debuglink")
            .filter(|(name, _)| !name.contains(&b'/'));
        if let (Some((name, _)), Some(folder)) = (&link, mapping.path.parent()) {
            let folders = [
                folder.to_owned(),
                folder.join(".debug"),
                below(Path::new(DEBUG_FOLDER), folder),
            ];
            paths.extend(folders.map(|folder| folder.join(OsStr::from_bytes(name))));
        }
        let crc = link.and_then(|(_, rest)| rest.last_chunk().copied().map(u32::from_le_bytes));
        let belongs = |debug: &Elf| match elf.build_id {
            Some(id) => debug.is_build(&id),
            None => crc.is_some() && debug.contents.crc32().ok() == crc,
        };
        let by_id = elf
            .build_id
            .into_iter()
            .flat_map(|id| Self::builds(self.paths_of_build(&id), id));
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
        let found = by_id.chain(by_path).find(is_useful);
        if found.is_none() {
            self.notices.blame_descriptor_limit();
        }
        found
    }

    /// The file that holds the DWARF which `debug` shares with others, as `dwz` leaves it.
    pub fn supplement(&self, debug: &Elf, mapping: &Mapping) -> Option<Elf> {
        let (name, id) = debug.link(".gnu_debugaltlink")?;
        let id = BuildId::new(&id)?;
        let path = mapping.path.parent()?.join(OsStr::from_bytes(&name));
        let named = self
            .open_everywhere(&path, mapping)
            .find(|elf| elf.is_build(&id));
        named.or_else(|| Self::builds(self.paths_of_build(&id), id).next())
    }

    /// Opens a path that a mapping led to. A live target's links count only inside its own root.
    fn open_here(&self, path: &Path, mapping: &Mapping) -> io::Result<File> {
        let mut ours = self
            .search
            .symfs
            .as_deref()
            .into_iter()
            .chain([Path::new(DEBUG_FOLDER)]);
        let is_below = |folder| {
            path.strip_prefix(folder)
                .is_ok_and(|rest| rest.iter().all(|part| part != ".."))
        };
        match matches!(mapping.origin, Origin::Recorded) || ours.any(is_below) {
            true => files::open(path),
            false => files::open_without_links(path),
        }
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

/// Why a file could not be opened or parsed. `None` if the file does not exist, or if the lack of
/// a file descriptor was the cause, which [`Notices::tell_missing`] reports.
fn unreadable(path: &Path, error: &anyhow::Error) -> Option<Failure> {
    let errno = error.downcast_ref().and_then(io::Error::raw_os_error);
    let is_at_fault = !matches!(errno, Some(libc::ENOENT | libc::ENOTDIR | libc::EMFILE));
    is_at_fault.then(|| (Miss::BadFile, format!("{}: {error:#}", path.display())))
}
