//! Checks accesses against the thread's mappings.
//!
//! The host's read already fails where the thread could not read. Whether the thread may write or
//! execute takes a look at the mapping.
//!
//! One byte can also have two addresses, if a file is mapped twice. That matters only after a store
//! into a shared mapping. From then on, the trace forgets what it has read, and ends at any line
//! that shows the same part of the file at another address.

use bytemuck::Zeroable;

use super::host::{MemoryHost, MemoryRoutine};
use super::stop::StopReason;
use super::trace::{Core, Step};
use super::value::opaque;

/// How many regions are remembered during a trace.
const REMEMBERED: usize = 8;
/// How many shared regions one trace can store into.
const MOST_SHARED: usize = 4;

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
    /// A number that identifies the mapped file, or 0 for anonymous memory.
    pub file: u64,
    /// Where `start` is in that file.
    pub file_offset: u64,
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

    /// Whether it shows, at other addresses, any byte that `other` has in `start..end`.
    #[inline(always)]
    fn aliases(&self, other: &Self, start: u64, end: u64) -> bool {
        let shift = other.file_offset.wrapping_sub(other.start);
        let own_end = self
            .file_offset
            .wrapping_add(self.end.wrapping_sub(self.start));
        self.file == other.file
            && self.start != other.start
            && start.wrapping_add(shift) < own_end
            && end.wrapping_add(shift) > self.file_offset
    }
}

#[derive(Zeroable)]
#[repr(C)]
pub struct Regions {
    /// The region that [`Core::find_region`] found last.
    found: Region,
    /// How many regions the host has described during this trace.
    described: u64,
    /// How many of `shared` are in use.
    shared_count: u64,
    remembered: [Region; REMEMBERED],
    /// The shared regions that the trace has stored into.
    shared: [Region; MOST_SHARED],
}

impl Regions {
    #[inline(always)]
    pub fn clear(&mut self) {
        (self.described, self.shared_count) = (0, 0);
        self.found.end = self.found.start;
    }

    #[inline(always)]
    fn any_shared(&self, test: impl Fn(&Region) -> bool) -> bool {
        let in_use = self
            .shared
            .iter()
            .zip(0..)
            .take_while(|(_, index)| *index < self.shared_count);
        in_use.into_iter().any(|(region, _)| test(region))
    }
}

impl Core {
    /// The mapping that holds `address`.
    #[inline(always)]
    pub(crate) fn region(&mut self, host: &mut impl MemoryHost, address: u64) -> Step<&Region> {
        if !self.regions.found.contains(address) {
            host.call_memory(MemoryRoutine::FindRegion, self, address, 0)?;
        }
        Ok(&self.regions.found)
    }

    /// The mapping that was asked for last.
    #[inline(always)]
    pub(super) fn found_region(&self) -> &Region {
        &self.regions.found
    }

    #[inline(always)]
    pub(super) fn find_region(&mut self, host: &mut impl MemoryHost, address: u64) -> Step {
        let regions = &mut self.regions;
        for (region, index) in regions.remembered.iter().zip(0..) {
            if index >= regions.described {
                break;
            }
            if region.contains(address) {
                regions.found = *region;
                return Ok(());
            }
        }
        if !host.find_region(address, &mut regions.found) {
            return self.stop(StopReason::PageNotPresent);
        }
        regions.remembered[opaque(regions.described) as usize % REMEMBERED] = regions.found;
        regions.described += 1;
        self.spend(4);
        Ok(())
    }

    /// Ends the trace unless one mapping with the flag `needed` holds all of `start..end`, and no
    /// earlier store can have changed that range through another address.
    #[inline(always)]
    pub(crate) fn check_range(
        &mut self,
        host: &mut impl MemoryHost,
        start: u64,
        end: u64,
        needed: u64,
    ) -> Step {
        let region = self.region(host, start)?;
        if !region.has(needed) || end > region.end {
            return self.stop(StopReason::Protected);
        }
        if self.may_meet_aliases() {
            host.call_memory(MemoryRoutine::CheckAliases, self, start, end)?;
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn check_aliases(&mut self, start: u64, end: u64) -> Step {
        let regions = &self.regions;
        if regions.any_shared(|shared| shared.aliases(&regions.found, start, end)) {
            return self.stop(StopReason::Aliased);
        }
        Ok(())
    }

    /// Call this before the first store into `start..end`.
    #[inline(always)]
    pub(super) fn check_store(&mut self, host: &mut impl MemoryHost, start: u64, end: u64) -> Step {
        self.check_range(host, start, end, Region::WRITABLE)?;
        if self.regions.found.has(Region::EXECUTABLE) {
            self.code.note_store();
        }
        if self.regions.found.has(Region::SHARED) {
            host.call_memory(MemoryRoutine::WatchAliases, self, 0, 0)?;
        }
        Ok(())
    }

    /// Whether a load has to go through [`Self::check_range`].
    #[inline(always)]
    pub(super) fn may_meet_aliases(&self) -> bool {
        self.regions.shared_count != 0
    }

    /// Notes that the region that was just found is being stored into.
    #[inline(always)]
    pub(super) fn watch_aliases(&mut self) -> Step {
        let regions = &mut self.regions;
        if regions.any_shared(|shared| shared.start == regions.found.start) {
            return Ok(());
        }
        let Some(slot) = regions
            .shared
            .get_mut(opaque(regions.shared_count) as usize)
        else {
            return self.stop(StopReason::StoreBufferFull);
        };
        *slot = regions.found;
        regions.shared_count += 1;
        self.spend(8);
        self.code.distrust();
        self.memory.forget_unwritten_lines();
        Ok(())
    }
}
