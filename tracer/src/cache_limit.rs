//! Keeps a cache of binaries within its limit, by removing those that were used longest ago.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use nix::sys::statvfs::statvfs;

const VARIABLE: &str = "TRACER_CACHE_SIZE";
const DEFAULT_LIMIT: u64 = 5 << 30;

/// The files of one binary.
pub(crate) struct Entry {
    pub path: PathBuf,
    pub size: u64,
    pub last_used: SystemTime,
}

/// Removes `entries` until they and `size` more bytes take neither more than the limit, nor more
/// than they leave free on the disk that `folder` is on. Those used since `started` stay.
pub(crate) fn make_room(
    size: u64,
    folder: &Path,
    mut entries: Vec<Entry>,
    started: SystemTime,
    mut remove: impl FnMut(&Path) -> Result<()>,
) -> Result<()> {
    let total = |entries: &[Entry]| entries.iter().map(|it| it.size).sum::<u64>();
    let (limit, disk, mut taken) = (limit()?, statvfs(folder)?, total(&entries));
    let free = disk.blocks_available().saturating_mul(disk.fragment_size());
    // Some file systems do not say how large they are.
    let share_of_disk = match disk.blocks() {
        0 => u64::MAX,
        _ => free.saturating_add(taken) / 2,
    };
    entries.retain(|it| it.last_used < started);
    let least = (taken - total(&entries)).saturating_add(size);
    ensure!(
        least <= share_of_disk,
        "too little space is left on the disk"
    );
    ensure!(
        least <= limit,
        "the binaries in use need more than the cache's {} MiB; {VARIABLE} sets another limit",
        limit >> 20
    );
    entries.sort_by_key(|it| it.last_used);
    for entry in entries {
        if taken + size <= limit.min(share_of_disk) {
            break;
        }
        remove(&entry.path)?;
        taken -= entry.size;
    }
    Ok(())
}

/// How much of the disk the files in a folder take.
pub(crate) fn size_of_files(folder: &Path) -> u64 {
    use std::os::unix::fs::MetadataExt;
    let files = folder.read_dir().into_iter().flatten().flatten();
    let blocks = files.filter_map(|file| Some(file.metadata().ok()?.blocks()));
    512 * blocks.sum::<u64>()
}

fn limit() -> Result<u64> {
    let Some(text) = std::env::var_os(VARIABLE).filter(|it| !it.is_empty()) else {
        return Ok(DEFAULT_LIMIT);
    };
    let (text, units) = (
        text.to_string_lossy(),
        parse_size::Config::new().with_binary(),
    );
    let size = units.parse_size(text.trim()).ok();
    size.with_context(|| format!("{VARIABLE}={text} is not a size such as 10G"))
}
