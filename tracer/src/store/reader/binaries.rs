//! Hands a store's binaries to the symbolizer. Those in a bucket are fetched when first needed.

use std::cell::RefCell;
use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};

use crate::binary::BinarySource;
use crate::cache_limit::{self, Entry};
use crate::store::Store;
use crate::store::format::layout;
use crate::store::location::{Bucket, Folder, Listing, Location};

#[derive(Debug)]
pub(super) struct StoredBinaries {
    store: Store,
    /// The paths that the bucket was asked for in vain.
    missing: RefCell<HashSet<String>>,
    /// The folders of the binaries that lack a file, by their IDs.
    listed: RefCell<HashMap<String, Listing>>,
    started: SystemTime,
}

impl StoredBinaries {
    pub(super) fn new(store: Store) -> Self {
        Self {
            store,
            missing: RefCell::default(),
            listed: RefCell::default(),
            started: SystemTime::now(),
        }
    }

    fn find(&self, path: &str) -> Result<Option<PathBuf>> {
        match &self.store.0 {
            Location::Folder(folder) => Ok(folder.size(path).map(|_| folder.root().join(path))),
            Location::Bucket(bucket) => {
                (self.fetch(bucket, path)).with_context(|| format!("cannot fetch {bucket}/{path}"))
            }
        }
    }

    fn fetch(&self, bucket: &Bucket, path: &str) -> Result<Option<PathBuf>> {
        let caches = caches().context("there is no home folder for a copy")?;
        // Each bucket has its own, so that one bucket's files never stand in for another's.
        let cache = Folder::new(&caches.join(bucket.local_name()));
        let file = cache.root().join(path);
        // A cache that cannot be written can still be read.
        let mark_as_used = || {
            _ = file
                .parent()
                .map(|it| File::open(it)?.set_modified(SystemTime::now()))
        };
        mark_as_used();
        if cache.size(path).is_none() {
            if !self.missing.borrow_mut().insert(path.into()) {
                return Ok(None);
            }
            let Some(size) = bucket.size(path)? else {
                return Ok(None);
            };
            fs::create_dir_all(&caches)?;
            let remove = |folder: &Path| match fs::remove_dir_all(folder) {
                // Another reader may have removed it just now.
                Err(error) if folder.exists() => Err(error.into()),
                _ => Ok(()),
            };
            cache_limit::make_room(size, &caches, entries_in(&caches), self.started, remove)?;
            cache.put(path, |copy| bucket.download(path, size, copy))?;
            mark_as_used();
        }
        Ok(Some(file))
    }
}

impl BinarySource for StoredBinaries {
    fn file(&self, id: &str, name: &str) -> Result<Option<PathBuf>> {
        if let Some(file) = self.find(&layout::binary_path(id, name))? {
            return Ok(Some(file));
        }
        // An agent that stopped while it removed the binary may not have put it back yet.
        let mut listed = self.listed.borrow_mut();
        let list = || {
            self.store
                .list(&layout::binary_folder(id))
                .unwrap_or_default()
        };
        let names = &listed.entry(id.into()).or_insert_with(list).files;
        let aside = format!("{name}{}", layout::SET_ASIDE);
        let found = names.iter().find(|it| it.starts_with(&aside));
        found.map_or(Ok(None), |it| self.find(&layout::binary_path(id, it)))
    }
}

/// The folder that holds each bucket's cache.
fn caches() -> Option<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").filter(|it| !it.is_empty());
    let base = (named.map(PathBuf::from)).or_else(|| Some(env::home_dir()?.join(".cache")))?;
    Some(base.join("tracer"))
}

/// The binaries of all buckets.
fn entries_in(caches: &Path) -> Vec<Entry> {
    let inside = |folder: &Path| folder.read_dir().into_iter().flatten().flatten();
    let binaries = inside(caches).flat_map(|it| inside(&it.path().join(layout::BINARIES)));
    let entry = |found: fs::DirEntry| {
        Some(Entry {
            size: cache_limit::size_of_files(&found.path()),
            last_used: found.metadata().ok()?.modified().ok()?,
            path: found.path(),
        })
    };
    binaries.filter_map(entry).collect()
}
