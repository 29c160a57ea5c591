//! Where a file goes in perf's build-ID cache.
//!
//! ```text
//! usr/bin/gzip/BUILD_ID/elf   the binary; `debug` and `dwp` may be beside it
//! .build-id/BU/ILD_ID         perf's link to the first folder that has this build ID
//! .tracer/KEY                 a link to each folder that tracer has made, and so may remove
//! ```

use std::path::{Component, Path, PathBuf};

use crate::binary::CacheFile;
use crate::binary::find::key::Key;

/// The paths of a binary's folder and links, relative to the cache and without `..`.
#[derive(Debug)]
#[non_exhaustive]
pub(crate) struct CachePaths {
    /// The folder that perf would make, and the one to make if that is taken.
    pub folders: [PathBuf; 2],
    /// The link by which tracer finds a folder of its own.
    pub own_link: PathBuf,
    /// The link by which perf finds a folder, if the binary has a build ID.
    pub perf_link: Option<PathBuf>,
}

impl CachePaths {
    /// perf's link for the build ID that one of tracer's own links has.
    pub(crate) fn perf_link_beside(own_link: &Path) -> Option<PathBuf> {
        let key = Key::parse(own_link.file_name()?.to_str()?)?;
        key.build_id.map(|_| key.shared_link())
    }
}

impl CacheFile {
    /// Where it belongs in the build-ID cache.
    pub(crate) fn paths(&self) -> CachePaths {
        let names = self.binary.components();
        let parent = PathBuf::from_iter(names.filter(|it| matches!(it, Component::Normal(_))));
        let key = self.key;
        CachePaths {
            folders: [key.without_digest().to_string(), format!("{key}.tracer")]
                .map(|name| parent.join(name)),
            own_link: key.own_link(),
            perf_link: key.build_id.map(|_| key.shared_link()),
        }
    }
}
