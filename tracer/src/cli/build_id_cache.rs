//! Saves the files that a recording's samples touched in perf's build-ID cache.
//!
//! A thread copies each file soon after its first sample. Under sudo that thread has the invoking
//! user's file permissions, since the cache is in a folder that the user controls.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;
use nix::fcntl;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statvfs::fstatvfs;
use nix::unistd;
use tempfile::NamedTempFile;

use super::invoker::Invoker;
use super::notice;
use super::output_file::{self, Missing};
use crate::binary::{BinaryId, CacheFile, open_regular};
use crate::model::Sample;
use crate::process::Symbolizer;

/// Dropping it waits for the copies, and tells the user of those that failed.
pub struct Saver {
    seen: HashSet<BinaryId>,
    /// The files that their programs still write to. They are copied at the end.
    growing: Vec<CacheFile>,
    copier: Option<(Sender<CacheFile>, JoinHandle<Option<String>>)>,
}

impl Saver {
    pub fn start(folder: PathBuf, owner: Option<Invoker>) -> Result<Self> {
        let (sender, files) = mpsc::channel();
        let work = move || Cache { folder, owner }.save_all(files);
        let thread = thread::Builder::new()
            .name("build-id cache".into())
            .spawn(work);
        Ok(Self {
            seen: HashSet::default(),
            growing: Vec::new(),
            copier: Some((sender, thread.context("cannot start a thread")?)),
        })
    }

    /// Saves the binaries that a sample has an address in.
    pub fn add(&mut self, sample: &Sample, symbolizer: &Symbolizer) {
        for binary in symbolizer.space(sample).binaries_in(sample) {
            if self.seen.insert(binary.id()) {
                for file in binary.cache_files() {
                    match &self.copier {
                        Some((sender, _)) if !file.grows => drop(sender.send(file)),
                        _ => self.growing.push(file),
                    }
                }
            }
        }
    }
}

impl Drop for Saver {
    fn drop(&mut self) {
        let Some((sender, thread)) = self.copier.take() else {
            return;
        };
        self.growing
            .drain(..)
            .for_each(|file| drop(sender.send(file)));
        drop(sender);
        thread.join().into_iter().flatten().for_each(notice);
    }
}

struct Cache {
    folder: PathBuf,
    owner: Option<Invoker>,
}

impl Cache {
    /// Returns what to tell the user, if a file could not be saved.
    fn save_all(&self, files: impl IntoIterator<Item = CacheFile>) -> Option<String> {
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

    fn open(&self, path: &Path, missing: Missing) -> Result<OwnedFd> {
        output_file::open_folder(&self.folder.join(path), missing, self.owner.as_ref())
    }

    fn save(&self, file: &CacheFile) -> Result<()> {
        // The build may be there already, under another path.
        if let Ok(folder) = self.open(&file.key, Missing::Fail) {
            return copy(file, &folder);
        }
        copy(file, &self.open(&file.folder, Missing::Create)?)?;
        if file.key != file.folder
            && let (Some(parent), Some(name)) = (file.key.parent(), file.key.file_name())
        {
            let parent = self.open(parent, Missing::Create)?;
            let temporary = format!(".link.{}", std::process::id());
            unistd::symlinkat(&Path::new("../..").join(&file.folder), &parent, &*temporary)?;
            fcntl::renameat(&parent, &*temporary, &parent, name)?;
        }
        Ok(())
    }
}

/// Makes a copy that appears whole or not at all. A hard link would change with its original.
fn copy(file: &CacheFile, folder: &OwnedFd) -> Result<()> {
    /// What a file of unknown size is taken to need. `/proc/kallsyms` is one.
    const UNKNOWN_SIZE: u64 = 32 << 20;
    let folder_path = PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd()));
    let path = folder_path.join(file.name);
    if open_regular(&path).is_ok_and(|copy: File| file.is_saved_as(copy)) {
        return Ok(());
    }
    let size = Some(file.size())
        .filter(|&it| it != 0)
        .unwrap_or(UNKNOWN_SIZE);
    // The recording may be on the same disk, so the copy never takes the last of it.
    let disk = fstatvfs(folder)?;
    let room = disk.blocks_available().saturating_mul(disk.fragment_size());
    ensure!(
        size <= room / 2 || disk.blocks() == 0,
        "too little space is left on the disk"
    );
    let (largest_file, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
    ensure!(size <= largest_file, "it is larger than `ulimit -f` allows");
    let mut temporary =
        NamedTempFile::new_in(&folder_path).map_err(|it| std::io::Error::from(it.kind()))?;
    file.copy_to(temporary.as_file_mut())?;
    temporary.persist(path).map_err(|it| it.error)?;
    Ok(())
}
