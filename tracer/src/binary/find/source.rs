//! A further place to look for binaries, such as a store.

use std::fmt;
use std::path::PathBuf;

/// `strip` keeps the build ID, so a store has this file beside the `elf` that has symbols.
pub(crate) const STRIPPED: &str = "stripped";

/// A place that has binaries by their IDs.
pub(crate) trait BinarySource: fmt::Debug {
    /// The path on this machine of one of a binary's files, such as `elf` or `debug`.
    fn file(&self, id: &str, name: &str) -> anyhow::Result<Option<PathBuf>>;
}

/// Asks `source` for a file by its name in the build-ID cache.
pub(crate) fn find(
    source: &dyn BinarySource,
    id: &str,
    name: &str,
) -> anyhow::Result<Option<PathBuf>> {
    match source.file(id, name)? {
        None if name == "elf" => source.file(id, STRIPPED),
        found => Ok(found),
    }
}
