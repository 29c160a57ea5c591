//! Hands a store's binaries to the symbolizer. Those in a bucket are fetched when first needed.

use std::cell::RefCell;
use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use foldhash::HashSet;

use crate::binary::BinarySource;
use crate::store::Store;
use crate::store::format::layout;
use crate::store::location::{Bucket, Folder, Location};

#[derive(Debug)]
pub struct StoredBinaries {
    store: Store,
    /// The paths that the bucket was asked for in vain.
    missing: RefCell<HashSet<String>>,
}

impl StoredBinaries {
    pub fn new(store: Store) -> Self {
        let missing = RefCell::default();
        Self { store, missing }
    }

    fn fetch(&self, bucket: &Bucket, path: &str) -> Result<Option<PathBuf>> {
        let cache = cache_of(bucket).context("there is no home folder for a copy")?;
        if cache.size(path).is_none() {
            if !self.missing.borrow_mut().insert(path.into()) {
                return Ok(None);
            }
            let Some(size) = bucket.size(path)? else {
                return Ok(None);
            };
            cache.put(path, |copy| bucket.download(path, size, copy))?;
        }
        Ok(Some(cache.root().join(path)))
    }
}

impl BinarySource for StoredBinaries {
    fn file(&self, id: &str, name: &str) -> Result<Option<PathBuf>> {
        let path = layout::binary_path(id, name);
        match &self.store.0 {
            Location::Folder(folder) => Ok(folder.size(&path).map(|_| folder.root().join(path))),
            Location::Bucket(bucket) => {
                (self.fetch(bucket, &path)).with_context(|| format!("cannot fetch {bucket}/{path}"))
            }
        }
    }
}

/// Each bucket has its own, so that one bucket's files never stand in for another's.
fn cache_of(bucket: &Bucket) -> Option<Folder> {
    let named = env::var_os("XDG_CACHE_HOME").filter(|it| !it.is_empty());
    let base = (named.map(PathBuf::from)).or_else(|| Some(env::home_dir()?.join(".cache")))?;
    Some(Folder::new(&base.join("tracer").join(bucket.local_name())))
}
