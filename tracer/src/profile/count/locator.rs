//! Turns the addresses of one sample into sites. It remembers the last two mappings that it found,
//! so it seldom has to search.

use super::packed_site::PackedSite;
use crate::model::{Mode, RuntimeAddr};
use crate::process::Space;
use crate::profile::Site;

pub(crate) struct Locator<'a> {
    space: Space<'a>,
    mode: Option<Mode>,
    last: MappedRange,
    /// A call into a library returns to this mapping.
    before_last: MappedRange,
}

/// Runtime addresses that all lie in one mapping.
#[derive(Clone, Copy, Default)]
struct MappedRange {
    start: u64,
    len: u64,
    /// As in [`PackedSite::binary`].
    binary: u32,
    /// What to add to an address to get its file offset.
    bias: u64,
}

impl MappedRange {
    #[inline(always)]
    fn contains(&self, addr: RuntimeAddr) -> bool {
        addr.0.wrapping_sub(self.start) < self.len
    }
}

impl<'a> Locator<'a> {
    #[inline]
    pub(crate) fn new(space: Space<'a>, mode: Option<Mode>) -> Self {
        Self {
            space,
            mode,
            last: MappedRange::default(),
            before_last: MappedRange::default(),
        }
    }

    #[inline(always)]
    pub(crate) fn site(&mut self, addr: RuntimeAddr) -> PackedSite {
        if !self.last.contains(addr) {
            self.move_to(addr);
        }
        PackedSite {
            binary: self.last.binary,
            offset: addr.0.wrapping_add(self.last.bias),
        }
    }

    #[cold]
    fn move_to(&mut self, addr: RuntimeAddr) {
        std::mem::swap(&mut self.last, &mut self.before_last);
        if self.last.contains(addr) {
            return;
        }
        let (range, place) = match self.space.extent(addr) {
            Ok((range, mapped)) => (range, Ok(mapped.place(addr))),
            Err(miss) => (addr..addr, Err(miss)),
        };
        let PackedSite { binary, offset } = Site::new(place, addr, self.mode).into();
        self.last = MappedRange {
            start: range.start.0,
            len: range.end.0 - range.start.0,
            binary,
            bias: offset.wrapping_sub(addr.0),
        };
    }
}
