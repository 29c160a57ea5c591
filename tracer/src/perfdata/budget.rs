//! Limits how far compressed input may expand, so that a small file cannot keep a reader busy for
//! hours or fill a disk.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// At any point the output may be this many bytes, plus [`MAX_RATIO`] times the input so far.
const ALLOWANCE: u64 = 32 << 20;
/// Samples of a tight loop shrink a few hundred times. A bomb shrinks up to 32,768 times.
pub(super) const MAX_RATIO: u64 = 4000;
/// zstd may keep 128 MiB of history, which is what its highest compression level needs.
pub(super) const MAX_ZSTD_WINDOW_LOG: u32 = 27;

/// How many more bytes may be unpacked. Clones share the amount.
#[derive(Clone, Debug)]
pub(super) struct Budget {
    left: Arc<AtomicU64>,
    ratio: u64,
}

impl Budget {
    pub(super) fn new() -> Self {
        Self {
            left: Arc::new(ALLOWANCE.into()),
            ratio: MAX_RATIO,
        }
    }

    /// The budget for compressed records inside a compressed file. Their input was itself
    /// unpacked, so it earns nothing, or the two ratios would multiply.
    pub(super) fn nested(&self) -> Self {
        Self {
            ratio: 0,
            ..self.clone()
        }
    }

    pub(super) fn earn(&self, packed_bytes: usize) {
        self.left
            .fetch_add(packed_bytes as u64 * self.ratio, Relaxed);
    }

    pub(super) fn spend(&self, unpacked_bytes: usize) -> io::Result<()> {
        // One thread at a time reads a recording, so nothing comes between the load and the store.
        let left = self.left.load(Relaxed).checked_sub(unpacked_bytes as u64);
        let left = left.ok_or_else(|| {
            io::Error::other(format!(
                "its compressed data unpacks to more than the limit of {MAX_RATIO} times its size"
            ))
        })?;
        self.left.store(left, Relaxed);
        Ok(())
    }
}
