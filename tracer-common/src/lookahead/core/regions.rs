//! The thread's mappings. Page tables answer most questions, and a mapping is looked up only for
//! the rest: whether a store may copy a page, where a stack ends, and what a long copy covers.

use bytemuck::Zeroable;

use super::host::{MemoryHost, MemoryRoutine};
use super::stop::StopReason;
use super::trace::{Core, Step};

/// One mapping of the thread's address space.
#[derive(Clone, Copy, Debug, Default, Zeroable)]
#[repr(C)]
pub struct Region {
    /// Its first address.
    pub start: u64,
    /// The address just past it.
    pub end: u64,
    /// Any of the constants below.
    pub flags: u64,
}

impl Region {
    /// A load from it cannot fault for lack of permission.
    pub const READABLE: u64 = 1;
    /// Nor can a store.
    pub const WRITABLE: u64 = 1 << 1;
    /// Its code can run.
    pub const EXECUTABLE: u64 = 1 << 2;
    /// A store into it changes the file, and so every other mapping of the file.
    pub const SHARED: u64 = 1 << 3;
    /// It is the stack of a process's first thread.
    pub const GROWS_DOWN: u64 = 1 << 8;

    /// Whether `address` lies in it.
    #[inline(always)]
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.end.wrapping_sub(self.start)
    }

    /// Whether it has this flag.
    #[inline(always)]
    pub fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }
}

impl Core {
    /// The mapping that holds `address`.
    #[inline(always)]
    pub(crate) fn region(&mut self, host: &mut impl MemoryHost, address: u64) -> Step<&Region> {
        if !self.region.contains(address) {
            host.call_memory(MemoryRoutine::FindRegion, self, address, 0)?;
        }
        Ok(&self.region)
    }

    #[inline(always)]
    pub(super) fn find_region(&mut self, host: &mut impl MemoryHost, address: u64) -> Step {
        self.spend(4);
        self.work.mappings += 1;
        match host.find_region(address, &mut self.region) {
            true => Ok(()),
            false => self.stop(StopReason::PageNotPresent),
        }
    }

    /// Ends the trace unless one mapping with the flag `needed` holds all of `start..end`.
    #[inline(always)]
    pub(crate) fn check_range(
        &mut self,
        host: &mut impl MemoryHost,
        start: u64,
        end: u64,
        needed: u64,
    ) -> Step {
        let region = self.region(host, start)?;
        match region.has(needed) && end <= region.end && self.pages.denied_keys.0 & 3 == 0 {
            true => Ok(()),
            false => self.stop(StopReason::Protected),
        }
    }
}
