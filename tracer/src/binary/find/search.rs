//! Finds the file behind a mapping. A file of another build is never used.
//!
//! For a recording, the first of these that is the right build is used:
//!
//! 1. the recorded path below `--symfs`, then the file's name there
//! 2. the recorded path
//! 3. the build-ID cache, a store's binaries, then debuginfod's cache
//! 4. any file below `--symfs`, whatever its name
//! 5. the recorded process, if it still runs
//! 6. a debuginfod server
//! 7. a debug file alone, which gives names and lines but no code

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::debuginfod::{Artifact, Debuginfod};
use super::key::{Key, by_build_id};
use super::source;
use super::symfs::BuildIndex;
use super::versions::{self, Version};
use crate::binary::elf::Elf;
use crate::binary::files::{self, Contents, Root};
use crate::binary::notices::Notices;
use crate::binary::symbols::{kallsyms, name_list};
use crate::binary::{BinarySource, Miss};
use crate::model::{Arch, BuildId, Mapping, Origin, Stamp};
use crate::pmu::vdso;

pub(crate) const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// Why a binary's file cannot be used, and how to say that to the user.
type Failure = (Miss, String);

/// Where to look for binaries, beside the paths that a recording names.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// A folder that stands for the recorded machine's root, or that just holds the files.
    pub symfs: Option<PathBuf>,
    /// perf's build-ID cache.
    pub build_id_cache: Option<PathBuf>,
    /// Binaries to try first, wherever they were when they ran. A folder among them is read as one
    /// more build-ID cache.
    pub files: Vec<PathBuf>,
}

/// What all binaries of one symbolizer share.
#[derive(Debug, Default)]
pub(crate) struct Finder {
    pub search: Search,
    pub sources: RefCell<Vec<Rc<dyn BinarySource>>>,
    pub notices: Notices,
    pub modules: kallsyms::Modules,
    pub symfs_index: OnceCell<BuildIndex>,
    /// Symbol tables that are not loaded yet are left to another thread.
    pub defers_names: Cell<bool>,
    /// No debuginfod server is asked.
    pub stays_local: bool,
}

fn parse(path: &Path) -> anyhow::Result<Elf> {
    Elf::parse(files::open(path)?.into())
}

pub(crate) fn below(folder: &Path, path: &Path) -> PathBuf {
    folder.join(path.strip_prefix("/").unwrap_or(path))
}

/// The kernel marks the path of a file that was unlinked while it was mapped.
pub(crate) fn without_deleted_mark(path: &Path) -> &Path {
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

impl Finder {
    /// The best list of names that was saved for a mapping's file.
    pub(crate) fn name_list(&self, mapping: &Mapping) -> Option<std::fs::File> {
        let mut lists = [name_list::NAMES, name_list::EXPORTS].into_iter();
        lists.find_map(|name| self.saved_exactly(mapping, name).next())
    }

    /// Where a path of the recorded machine may be here.
    pub(crate) fn local_paths(&self, path: &Path) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if let Some(symfs) = &self.search.symfs {
            paths.push(below(symfs, path));
            paths.extend(path.file_name().map(|name| symfs.join(name)));
        }
        paths.extend(path.is_absolute().then(|| path.to_owned()));
        paths
    }

    fn caches(&self) -> impl Iterator<Item = &PathBuf> {
        let others = self.search.files.iter().filter(|it| it.is_dir());
        self.search.build_id_cache.iter().chain(others)
    }

    /// The paths of `name` under a key, in each cache and then in each store.
    fn paths_under(&self, key: Key, name: &str) -> impl Iterator<Item = PathBuf> {
        let shared = key.digest.is_none().then(|| key.shared_link());
        let (id, links) = (key.to_string(), [Some(key.own_link()), shared]);
        let sources = self.sources.borrow().clone().into_iter();
        let stored = sources.filter_map(move |source| {
            let file = source::find(&*source, &id, name);
            file.inspect_err(|error| self.notices.tell_missing(format!("{error:#}")))
                .ok()?
        });
        let cached = self.caches().flat_map(move |cache| {
            let links = links.clone().into_iter().flatten();
            links.map(move |link| cache.join(link).join(name))
        });
        cached.chain(stored)
    }

    /// The paths that a build's file called `name` may be saved at.
    pub(crate) fn cached(&self, id: &BuildId, name: &str) -> impl Iterator<Item = PathBuf> {
        self.paths_under((*id).into(), name)
    }

    /// The files called `name` that were saved for this mapping, and then those that were saved
    /// without a digest. The latter may be of other code.
    pub(crate) fn saved(&self, mapping: &Mapping, name: &str) -> impl Iterator<Item = File> {
        let key = Key::of(mapping).filter(|key| key.digest.is_some());
        let others = self.files_under(key.map(Key::without_digest), name);
        self.saved_exactly(mapping, name).chain(others)
    }

    /// The files called `name` that were saved under this mapping's own key.
    pub(crate) fn saved_exactly(
        &self,
        mapping: &Mapping,
        name: &str,
    ) -> impl Iterator<Item = File> {
        self.files_under(Key::of(mapping), name)
    }

    /// The saved ELF files that may have the mapping's code or its names.
    pub(crate) fn saved_builds(&self, mapping: &Mapping) -> impl Iterator<Item = Elf> {
        let files = ["elf", "debug"].into_iter();
        let files = files.flat_map(|name| self.saved_exactly(mapping, name));
        files.filter_map(|file| Elf::parse(file.into()).ok())
    }

    /// The files called `name` that were saved under a key.
    pub(crate) fn files_under(&self, key: Option<Key>, name: &str) -> impl Iterator<Item = File> {
        let paths = key
            .into_iter()
            .flat_map(move |key| self.paths_under(key, name));
        paths.filter_map(|path| files::open(&path).ok())
    }

    /// The local files of a build, from the places where they are found by build ID alone.
    pub(crate) fn builds(&self, id: BuildId) -> impl Iterator<Item = Elf> {
        let mut paths = self.search.files.clone();
        for name in ["elf", "vdso", "debug"] {
            paths.extend(self.cached(&id, name));
        }
        // Fedora's packages link to the binary as well as to its debug file.
        for (folder, suffix) in [(DEBUG_FOLDER, ".debug"), ("/usr/lib", "")] {
            paths.extend(self.local_paths(&Path::new(folder).join(by_build_id(&id, suffix))));
        }
        paths.extend(
            Debuginfod::installed()
                .into_iter()
                .flat_map(|it| it.cached(id)),
        );
        // Making the index reads every file of the folder, so that comes last.
        let renamed = self.search.symfs.iter().flat_map(move |symfs| {
            let index = self
                .symfs_index
                .get_or_init(|| BuildIndex::of(symfs, &self.notices));
            index.paths_of(id)
        });
        Self::builds_at(paths.into_iter().chain(renamed), id)
    }

    fn builds_at(
        paths: impl IntoIterator<Item = PathBuf>,
        id: BuildId,
    ) -> impl Iterator<Item = Elf> {
        let found = paths.into_iter().filter_map(|path| parse(&path).ok());
        found.filter(move |elf| elf.is_build(&id))
    }

    /// A file of a build from a debuginfod server. `path` is what messages call it.
    pub(crate) fn download(&self, id: BuildId, artifact: Artifact, path: &Path) -> Option<Elf> {
        let servers = Debuginfod::installed().filter(|_| !self.stays_local)?;
        let path = servers.fetch(id, artifact, path, &self.notices)?;
        Self::builds_at([path], id).next()
    }

    /// The mapped file, whether or not it is ELF. It tells nothing and downloads nothing.
    pub(crate) fn mapped_file(&self, mapping: &Mapping) -> Option<Contents> {
        let is_mapped = |file: &File, path: &Path| match (mapping.build_id, &mapping.origin) {
            (Some(id), _) => crate::build_id::of_file(file).is_some_and(|it| it.matches(&id)),
            (None, Origin::Recorded) => {
                versions::compare(file, path, mapping, false) != Version::Changed
            }
            (None, _) => versions::compare(file, path, mapping, false) == Version::Same,
        };
        if let Origin::Opened(file) = &mapping.origin {
            return Some(Contents::File(file.clone()));
        }
        let paths = self
            .local_paths(without_deleted_mark(&mapping.path))
            .into_iter();
        let named = paths.filter_map(|path| {
            self.open_here(&path, mapping)
                .ok()
                .filter(|file| is_mapped(file, &path))
        });
        self.saved(mapping, "elf")
            .chain(named)
            .next()
            .map(Contents::from)
    }

    /// The file that was mapped. `is_outdated` says that the file at the recorded path is newer
    /// than the recording.
    pub(crate) fn binary(&self, mapping: &Mapping, is_outdated: bool) -> Result<Elf, Miss> {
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
            let path = mapping.path.display();
            let message = match self.name_list(mapping) {
                Some(_) => format!(
                    "only the names of {path} were saved, since it was private on its host; for \
                     its code and lines, put the file in a folder for --symfs"
                ),
                None => format!("no symbols for {path}: {why}"),
            };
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
            let unchanged = parsed
                .ok()
                .filter(|elf| elf.is_build(&id) && elf.fits(mapping.digest));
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
        let is_in_doubt = |elf: &Elf| {
            let is_recorded = matches!(mapping.origin, Origin::Recorded);
            is_recorded && mapping.digest.is_none() && elf.has_shared_id()
        };
        for path in self.local_paths(path) {
            let file = self.open_here(&path, mapping).map_err(Into::into);
            match file.and_then(|file| Elf::parse(file.into())) {
                Ok(elf) if elf.is_build(&id) && !elf.fits(mapping.digest) => {
                    let why = format!("{} has its build ID, but other code{hint}", path.display());
                    failure = (Miss::WrongBuild, why);
                }
                Ok(elf) if elf.is_build(&id) && is_in_doubt(&elf) => return Err(doubt()),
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
        let by_id = std::iter::once_with(|| self.builds(id)).flatten();
        let running = held_by_process(mapping, path);
        let downloaded = std::iter::once_with(|| self.download(id, Artifact::Executable, path));
        let saved = mapping
            .digest
            .iter()
            .flat_map(|_| self.saved_builds(mapping));
        let found = saved
            .chain(by_id)
            .chain(running)
            .chain(downloaded.flatten());
        for elf in found.filter(|elf| elf.is_build(&id) && elf.fits(mapping.digest)) {
            if is_in_doubt(&elf) {
                return Err(doubt());
            }
            if elf.has_code() {
                return Ok(elf);
            }
            debug_only.get_or_insert(elf);
        }
        let downloaded = || self.download(id, Artifact::DebugInfo, path);
        let debug_only = debug_only.or_else(downloaded);
        debug_only
            .filter(|it| it.fits(mapping.digest))
            .ok_or(failure)
    }

    /// Finds a recorded file by its path, and refuses one that is known to have changed.
    fn without_build_id(&self, mapping: &Mapping, is_outdated: bool) -> Result<Elf, Failure> {
        if let Some(elf) = self
            .saved(mapping, "elf")
            .filter_map(|it| Elf::parse(it.into()).ok())
            .find(|elf| elf.fits(mapping.digest))
        {
            return Ok(elf);
        }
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
                let elf = Elf::parse(file.into())?;
                let version = match (version, mapping.digest) {
                    _ if !elf.fits(mapping.digest) => Version::Changed,
                    (Version::Unknown, Some(_)) => Version::Same,
                    _ => version,
                };
                Ok((elf, version))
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
    pub(crate) fn vdso(&self, mapping: &Mapping) -> Result<Elf, Miss> {
        let own = vdso::own().and_then(|bytes| Elf::parse(Contents::Memory(bytes)).ok());
        // A 32-bit process has another vDSO, which no build ID of the host's may claim.
        let is_64_bit = mapping.range.start.0 >> 32 != 0;
        let own = own.filter(|own| match mapping.build_id {
            Some(id) => is_64_bit && own.is_build(&id),
            None => is_64_bit && !matches!(mapping.origin, Origin::Recorded),
        });
        let cached = || {
            let id = mapping.build_id?;
            self.builds(id)
                .find(|elf| (elf.arch == Arch::X86) != is_64_bit)
        };
        own.or_else(cached).ok_or(Miss::NoFile)
    }

    /// The `vmlinux` of a kernel.
    pub(crate) fn vmlinux(&self, id: BuildId) -> Option<Elf> {
        let named = Self::builds_at(self.local_paths(Path::new("/boot/vmlinux")), id);
        named.chain(self.builds(id)).find(Elf::has_symtab)
    }

    /// The uncompressed `.ko` of a module, or its debug file.
    pub(crate) fn module(&self, mapping: &Mapping) -> Option<Elf> {
        let id = mapping.build_id?;
        let named = Self::builds_at(self.local_paths(&mapping.path), id);
        named
            .chain(self.builds(id))
            .find(|elf| elf.is_relocatable && elf.has_symtab())
    }

    /// Opens a path that a mapping led to. A live target's links count only inside its own root.
    pub(crate) fn open_here(&self, path: &Path, mapping: &Mapping) -> io::Result<File> {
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
}

fn doubt() -> Failure {
    let why = "BOLT gives its build ID to all results for one program, and nothing says which of \
               them ran; put that one, under this name, in a folder for --symfs";
    (Miss::WrongBuild, why.into())
}

/// Why a file could not be opened or parsed. `None` if the file does not exist, or if the lack of
/// a file descriptor was the cause, which [`Notices::tell_missing`] reports.
fn unreadable(path: &Path, error: &anyhow::Error) -> Option<Failure> {
    let errno = error.downcast_ref().and_then(io::Error::raw_os_error);
    let is_at_fault = !matches!(errno, Some(libc::ENOENT | libc::ENOTDIR | libc::EMFILE));
    is_at_fault.then(|| (Miss::BadFile, format!("{}: {error:#}", path.display())))
}
