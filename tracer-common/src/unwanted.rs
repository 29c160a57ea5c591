//! The addresses of one process that `--dso` and `--symbol` rule out.
//!
//! The table lists what is *not* wanted, so code that user space has yet to hear of, after an
//! `exec` or `dlopen`, passes. User space applies the exact filter to whatever arrives.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::branch::RuntimeAddr;

/// How many ranges a table holds. A power of two.
pub const MAX_RANGES: usize = 128;

/// How many processes can have a table.
pub const MAX_TABLES: usize = 4096;

/// Sorted ranges that do not overlap, padded with empty ones at the top of the address space.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Unwanted([[RuntimeAddr; 2]; MAX_RANGES]);

impl Unwanted {
    /// A table of the first [`MAX_RANGES`] of these sorted ranges.
    pub fn new(ranges: impl IntoIterator<Item = Range<RuntimeAddr>>) -> Self {
        let mut table = [[RuntimeAddr(u64::MAX); 2]; MAX_RANGES];
        for (slot, range) in table.iter_mut().zip(ranges) {
            *slot = [range.start, range.end];
        }
        Self(table)
    }

    /// Whether a range holds `addr`. In eBPF, `cursor` must be map memory: the verifier does not
    /// track values there, and so does not walk each path of the binary search apart.
    #[inline(always)]
    pub fn covers(&self, addr: RuntimeAddr, cursor: &mut usize) -> bool {
        let cursor = core::ptr::from_mut(cursor);
        // SAFETY: the pointer is made from a live, exclusive reference.
        let (get, set) = unsafe { (|| cursor.read_volatile(), |at| cursor.write_volatile(at)) };
        set(0);
        for level in (0..MAX_RANGES.ilog2()).rev() {
            let probe = (get() + (1 << level)) % MAX_RANGES;
            if self.0[probe][0] <= addr {
                set(probe);
            }
        }
        let [start, end] = self.0[get() % MAX_RANGES];
        start <= addr && addr < end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_agrees_with_a_scan_for_every_table_size() {
        for len in 0..=MAX_RANGES as u64 {
            let ranges = (0..len).map(|n| RuntimeAddr(n * 5 + 2)..RuntimeAddr(n * 5 + 3 + n % 5));
            let table = Unwanted::new(ranges.clone());
            for addr in (0..len * 5 + 9).chain([u64::MAX]).map(RuntimeAddr) {
                let expected = ranges.clone().any(|range| range.contains(&addr));
                assert_eq!(
                    table.covers(addr, &mut 0),
                    expected,
                    "{len} ranges, {addr:?}"
                );
            }
        }
    }
}
