//! Turns the addresses of one sample into points, with few searches of its mappings.

use super::Site;
use super::step::Point;
use crate::model::{Mode, RuntimeAddr};
use crate::process::Space;

pub(super) struct Locator<'a> {
    space: Space<'a>,
    mode: Option<Mode>,
    last: Extent,
    /// Where a call into a library returns to.
    before_last: Extent,
}

/// Addresses that are all in one area.
#[derive(Clone, Copy, Default)]
struct Extent {
    start: u64,
    len: u64,
    area: u32,
    /// What to add to an address to get its position.
    bias: u64,
}

impl Extent {
    #[inline(always)]
    fn contains(&self, addr: RuntimeAddr) -> bool {
        addr.0.wrapping_sub(self.start) < self.len
    }
}

impl<'a> Locator<'a> {
    #[inline]
    pub fn new(space: Space<'a>, mode: Option<Mode>) -> Self {
        Self {
            space,
            mode,
            last: Extent::default(),
            before_last: Extent::default(),
        }
    }

    #[inline(always)]
    pub fn point(&mut self, addr: RuntimeAddr) -> Point {
        if !self.last.contains(addr) {
            self.move_to(addr);
        }
        Point {
            area: self.last.area,
            position: addr.0.wrapping_add(self.last.bias),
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
        let Point { area, position } = Site::new(place, addr, self.mode).into();
        self.last = Extent {
            start: range.start.0,
            len: range.end.0 - range.start.0,
            area,
            bias: position.wrapping_sub(addr.0),
        };
    }
}
