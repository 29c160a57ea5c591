//! Saves the files that a recording's samples touched in perf's build-ID cache.
//!
//! A thread copies each file soon after its first sample. Under sudo that thread has the invoking
//! user's file permissions, since the cache is in a folder that the user controls. It gets only
//! the files that this user could read.

mod folder;

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use foldhash::HashSet;

use crate::binary::{Audience, Binary, BinaryId, BinaryKind, CacheFile};
use crate::cli::invoker::{Invoker, audience_of};
use crate::cli::notice;
use crate::model::Sample;
use crate::process::Symbolizer;
use folder::Cache;

/// Dropping it waits for the copies, and tells the user of those that failed.
pub(crate) struct Saver {
    audience: Audience,
    seen: HashSet<BinaryId>,
    /// The files that their programs still write to. They are copied at the end.
    growing: Vec<CacheFile>,
    /// A runtime may write the perf map for this code as late as its exit.
    generated: Vec<Rc<Binary>>,
    copier: Option<(Sender<CacheFile>, JoinHandle<Option<String>>)>,
}

impl Saver {
    pub(crate) fn start(folder: PathBuf, owner: Option<Invoker>) -> Result<Self> {
        let (sender, files) = mpsc::channel();
        let (audience, cache) = (audience_of(owner.as_ref()), Cache::new(folder, owner));
        let work = move || cache.save_all(files);
        let thread = thread::Builder::new()
            .name("build-id cache".into())
            .spawn(work);
        Ok(Self {
            audience,
            seen: HashSet::default(),
            growing: Vec::new(),
            generated: Vec::new(),
            copier: Some((sender, thread.context("cannot start a thread")?)),
        })
    }

    /// Saves the binaries that a sample has an address in.
    pub(crate) fn add(&mut self, sample: &Sample, symbolizer: &Symbolizer) {
        for binary in symbolizer.space(sample).binaries_in(sample) {
            self.add_binary(binary);
        }
    }

    pub(crate) fn add_binary(&mut self, binary: &Rc<Binary>) {
        if self.seen.insert(binary.id()) {
            if binary.kind() == BinaryKind::Generated {
                self.save_maps_of_ended_processes();
                self.generated.push(binary.clone());
            }
            for file in binary.cache_files(&self.audience) {
                match &self.copier {
                    Some((sender, _)) if !file.grows => drop(sender.send(file)),
                    _ => self.growing.push(file),
                }
            }
        }
    }

    /// Each holds descriptors, and a long capture can see many processes come and go.
    fn save_maps_of_ended_processes(&mut self) {
        // Once no process maps it, only this list and the symbolizer's own have it.
        let ended = (self.generated).extract_if(.., |it| Rc::strong_count(it) <= 2);
        for map in ended.filter_map(|it| it.perf_map_to_cache()) {
            if let Some((sender, _)) = &self.copier {
                drop(sender.send(map));
            }
        }
    }
}

impl Drop for Saver {
    fn drop(&mut self) {
        let Some((sender, thread)) = self.copier.take() else {
            return;
        };
        let maps = self
            .generated
            .iter()
            .filter_map(|it| it.perf_map_to_cache());
        (self.growing.drain(..).chain(maps)).for_each(|file| drop(sender.send(file)));
        drop(sender);
        thread.join().into_iter().flatten().for_each(notice);
    }
}
