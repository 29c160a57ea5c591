//! Adds files to the build-ID cache, and removes tracer's oldest to make room for them.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, getrlimit};
use nix::unistd;
use tempfile::NamedTempFile;

use crate::binary::{CacheFile, CachePaths, OWN_LINKS, open_regular};
use crate::cache_limit::{self, Entry};
use crate::cli::invoker::Invoker;
use crate::cli::output::output_file::{self, Missing};

/// What a file of unknown size is taken to need. `/proc/kallsyms` is one.
const UNKNOWN_SIZE: u64 = 32 << 20;
/// perf puts this file in the folder of each binary that it saves, or finds saved already.
const MARK_OF_PERF: &str = "probes";

pub(super) struct Cache {
    folder: PathBuf,
    owner: Option<Invoker>,
    started: SystemTime,
}

/// A folder that is held open, so that no link can be put in its place.
struct Held(OwnedFd);

impl Held {
    fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    fn has(&self, file: &CacheFile) -> bool {
        open_regular(&self.path().join(file.name)).is_ok_and(|copy| file.is_saved_as(copy))
    }

    fn mark_as_used(&self) -> std::io::Result<()> {
        File::open(self.path())?.set_modified(SystemTime::now())
    }
}

impl Cache {
    pub(super) fn new(folder: PathBuf, owner: Option<Invoker>) -> Self {
        Self {
            folder,
            owner,
            started: SystemTime::now(),
        }
    }

    /// Returns what to tell the user, if a file could not be saved.
    pub(super) fn save_all(&self, files: impl IntoIterator<Item = CacheFile>) -> Option<String> {
        if let Some(owner) = &self.owner {
            // These two change only the calling thread.
            unistd::setfsgid(owner.gid);
            unistd::setfsuid(owner.uid);
        }
        let mut failures = files
            .into_iter()
            .filter_map(|file| Some((self.save(&file).err()?, file.binary)));
        let (error, binary) = failures.next()?;
        let others = match failures.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        Some(format!(
            "cannot save {}{others} in {}: {error:#}; the recording is whole, but has names only \
             while its binaries stay. --buildid-dir names another cache, and -N turns saving off",
            binary.display(),
            self.folder.display()
        ))
    }

    fn open(&self, path: &Path, missing: Missing) -> Result<Held> {
        output_file::open_folder(&self.folder.join(path), missing, self.owner.as_ref()).map(Held)
    }

    /// The folder that holds `path`, and the name in it.
    fn open_parent<'a>(&self, path: &'a Path, missing: Missing) -> Result<(Held, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).context("no name")?;
        Ok((self.open(parent, missing)?, name))
    }

    fn save(&self, file: &CacheFile) -> Result<()> {
        let paths = file.paths();
        let existing = |path: &Path| self.open(path, Missing::Fail).ok();
        let (own, of_perf) = (&paths.own_link, paths.perf_link.as_deref());
        let own_folder = existing(own);
        if let Some(folder) = &own_folder {
            folder.mark_as_used()?;
            if folder.has(file) {
                return Ok(());
            }
        } else if of_perf.and_then(existing).is_some_and(|it| it.has(file)) {
            return Ok(());
        }
        self.make_room(file)?;
        let folder = match own_folder {
            Some(folder) => folder,
            None => {
                let [usual, other] = &paths.folders;
                let path = existing(usual).map_or(usual, |_| other);
                let folder = self.open(path, Missing::Create)?;
                self.link(own, &Path::new("..").join(path))?;
                folder
            }
        };
        // A hard link would change with its original. This copy appears whole or not at all.
        let mut temporary =
            NamedTempFile::new_in(folder.path()).map_err(|it| std::io::Error::from(it.kind()))?;
        file.copy_to(temporary.as_file_mut())?;
        (temporary.persist(folder.path().join(file.name))).map_err(|it| it.error)?;
        folder.mark_as_used()?;
        if let Some(link) = of_perf.filter(|it| !file.is_name_list() && existing(it).is_none()) {
            let target = fs::read_link(self.folder.join(own))?;
            self.link(link, &Path::new("..").join(target))?;
        }
        Ok(())
    }

    fn link(&self, link: &Path, target: &Path) -> Result<()> {
        let (parent, name) = self.open_parent(link, Missing::Create)?;
        let temporary = parent.path().join(format!(".link.{}", std::process::id()));
        symlink(target, &temporary)?;
        Ok(fs::rename(temporary, parent.path().join(name))?)
    }

    fn make_room(&self, file: &CacheFile) -> Result<()> {
        let (largest_file, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
        let size = match file.size() {
            0 if !file.is_name_list() => UNKNOWN_SIZE,
            size => size,
        };
        ensure!(size <= largest_file, "it is larger than `ulimit -f` allows");
        let links = self.open(OWN_LINKS.as_ref(), Missing::Create)?;
        let mut entries = Vec::new();
        for link in links.path().read_dir()?.flatten() {
            let folder = link.path();
            match folder.metadata().and_then(|it| it.modified()) {
                Ok(last_used) if !folder.join(MARK_OF_PERF).exists() => entries.push(Entry {
                    path: Path::new(OWN_LINKS).join(link.file_name()),
                    size: cache_limit::size_of_files(&folder),
                    last_used,
                }),
                Ok(_) => {}
                // `perf buildid-cache --purge-all` has removed the folder.
                Err(_) => drop(fs::remove_file(folder)),
            }
        }
        cache_limit::make_room(size, &links.path(), entries, self.started, |link| {
            self.remove(link)
        })
    }

    /// Removes the folder behind one of tracer's links, with the links and folders that led only there.
    fn remove(&self, own_link: &Path) -> Result<()> {
        // Another capture may have removed it just now.
        let Ok(target) = fs::read_link(self.folder.join(own_link)) else {
            return Ok(());
        };
        let folder = target.strip_prefix("..").ok();
        let folder = folder.filter(|it| it.iter().all(|part| part != "..") && *it != "");
        let unlink = |link: &Path| {
            let (parent, name) = self.open_parent(link, Missing::Fail)?;
            anyhow::Ok(fs::remove_file(parent.path().join(name))?)
        };
        if let Some(folder) = folder {
            let perf_link = CachePaths::perf_link_beside(own_link);
            let leads_here = |link: &PathBuf| {
                fs::read_link(self.folder.join(link))
                    .is_ok_and(|it| it == Path::new("..").join(&target))
            };
            perf_link
                .filter(leads_here)
                .iter()
                .try_for_each(|it| unlink(it))?;
            let held = self.open(folder, Missing::Fail)?;
            for file in held.path().read_dir()? {
                fs::remove_file(file?.path())?;
            }
            let remove_if_empty = |path: &&Path| {
                let parent = self.open_parent(path, Missing::Fail);
                parent.is_ok_and(|(parent, name)| fs::remove_dir(parent.path().join(name)).is_ok())
            };
            folder
                .ancestors()
                .take_while(remove_if_empty)
                .for_each(drop);
        }
        unlink(own_link)
    }
}
