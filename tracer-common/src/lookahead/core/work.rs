//! Counts the costly things that traces do, so that the benchmark shows what there is to tune.

use bytemuck::{Pod, Zeroable};

use super::value::opaque;

/// The counts of one trace, or of many.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Work {
    /// Reads of the thread's code and data.
    pub reads: u64,
    /// Walks of its page tables.
    pub pages: u64,
    /// Walks of the tree of its mappings.
    pub mappings: u64,
    /// Blocks of code that were not in the cache.
    pub cache_misses: u64,
    /// Instructions that were translated into micro-operations.
    pub translations: u64,
    /// Instructions that needed the full interpreter.
    pub interpretations: u64,
}

impl Work {
    #[inline(always)]
    fn words(&mut self) -> &mut [u64; size_of::<Self>() / 8] {
        bytemuck::cast_mut(self)
    }

    #[inline(always)]
    pub(super) fn clear(&mut self) {
        self.words().fill(opaque(0));
    }

    /// Adds the counts of another trace.
    #[inline(always)]
    pub fn add(&mut self, other: &Self) {
        let counts: &[u64; size_of::<Self>() / 8] = bytemuck::cast_ref(other);
        for (total, count) in self.words().iter_mut().zip(counts) {
            *total = total.wrapping_add(*count);
        }
    }
}
