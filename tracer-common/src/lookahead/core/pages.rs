//! The pages that a trace has touched, and what the thread may do with each.
//!
//! A page-table entry says where a page is, whether it can be read, written or run, and whether it
//! is memory at all. Every read of the thread goes through here, so a device is never read.
//!
//! Two addresses show the same bytes exactly when their frames are equal. The trace keeps its stores
//! by address, so it ends where it would store into such a page, or meets a second address of a
//! page that it has stored into.

use core::hint::cold_path;
use core::ops::{Index, IndexMut};

use bytemuck::Zeroable;

use super::host::{MemoryHost, MemoryRoutine};
use super::memory::line_bit;
use super::regions::Region;
use super::stop::StopReason;
use super::trace::{Core, Step};
use super::value::opaque;

/// The smallest page of any kernel. A larger one counts as several of these.
pub const PAGE: u64 = 4096;
/// The pages of a trace are numbered from 1. This number stands for none, and matches no address.
const NONE: u8 = 0;
const BUCKETS: usize = 512;
const LONGEST_CHAIN: usize = 6;

/// One page of the thread's, as its page-table entry describes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Zeroable)]
#[repr(C)]
pub struct Page {
    /// The address at which the host reads it.
    pub frame: u64,
    /// Any of the constants below.
    pub flags: u64,
    /// Where the entry is, for [`MemoryHost::is_still_mapped`].
    pub entry_address: u64,
    /// What the entry held.
    pub entry: u64,
}

impl Page {
    /// A load from it cannot fault.
    pub const READABLE: u64 = 1;
    /// A store changes its frame. Without this flag, only its mapping tells what a store does.
    pub const WRITABLE: u64 = 1 << 1;
    /// Its code can run.
    pub const EXECUTABLE: u64 = 1 << 2;
    /// It belongs to a device, on which a mere read can have effects. It has no other flag.
    pub const DEVICE: u64 = 1 << 3;
    /// On arm64, an indirect branch into it must land on `bti`.
    pub const GUARDED_BY_BTI: u64 = 1 << 4;
    /// The four bits from here up hold its protection key.
    pub const KEY_SHIFT: u64 = 8;
    const KEY: u64 = 15 << Self::KEY_SHIFT;

    // The trace adds the other flags.
    const KEY_FORBIDS_STORES: u64 = 1 << 16;
    /// The trace has met its frame at another address too.
    const HAS_ALIAS: u64 = 1 << 17;
    /// The trace has found that it may store into it.
    pub(super) const CLAIMED: u64 = 1 << 18;
    /// Those stores change its frame, and not a private copy of it.
    const CHANGES_FRAME: u64 = 1 << 19;

    /// A page that the host reads at the thread's own `address`.
    pub fn in_place(address: u64, flags: u64) -> Self {
        Self {
            frame: address & !(PAGE - 1),
            flags,
            ..Self::default()
        }
    }

    /// Whether it has this flag.
    #[inline(always)]
    pub fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }
}

/// The protection keys that may keep a thread from its data, in the form of x86's PKRU: for each
/// key a bit that forbids any access, and one that forbids stores.
#[derive(Clone, Copy, Debug, Default, Zeroable)]
#[repr(transparent)]
pub struct DeniedKeys(pub u64);

impl DeniedKeys {
    /// For a thread that may have changed its keys since they were `self`. Only the default key is
    /// taken to have stayed, since nearly all memory has that one.
    #[inline(always)]
    pub const fn and_any_but_the_default(self) -> Self {
        Self(self.0 | !3)
    }
}

/// A page that the trace has touched.
#[derive(Zeroable)]
#[repr(C)]
pub struct Visit {
    /// The page's last address.
    last: u64,
    /// One bit for each of its cache lines that the trace has stored into.
    pub written: u64,
    /// Likewise for those that it has timed, or has read in order to time another.
    pub touched: u64,
    pub page: Page,
    next_by_address: u8,
    next_by_frame: u8,
}

/// A list of pages, with one hash table by address and one by frame. Of the pages that share a
/// frame, only the first is in the latter.
#[derive(Zeroable)]
#[repr(C)]
pub struct Pages {
    pub denied_keys: DeniedKeys,
    /// The trace ended at a page with a protection key.
    pub ended_at_key: bool,
    newest: u8,
    /// The page that [`Core::find_page`] found.
    found: u8,
    by_address: Buckets,
    by_frame: Buckets,
    visits: [Visit; 256],
}

#[derive(Zeroable)]
#[repr(C)]
struct Buckets([u64; BUCKETS / 8]);

impl Buckets {
    #[inline(always)]
    fn clear(&mut self) {
        // If the compiler saw the zeros it would emit `memset`, which eBPF does byte by byte.
        let none = opaque(NONE.into());
        self.0
            .as_chunks_mut::<16>()
            .0
            .iter_mut()
            .for_each(|words| *words = [none; 16]);
    }

    /// The first page in the chain for `address`.
    #[inline(always)]
    fn head(&mut self, address: u64) -> &mut u8 {
        let heads: &mut [u8; BUCKETS] = bytemuck::cast_mut(&mut self.0);
        &mut heads[((address / PAGE) ^ (address / PAGE / BUCKETS as u64)) as usize % BUCKETS]
    }
}

impl Index<u8> for Pages {
    type Output = Visit;

    #[inline(always)]
    fn index(&self, number: u8) -> &Visit {
        &self.visits[usize::from(number)]
    }
}

impl IndexMut<u8> for Pages {
    #[inline(always)]
    fn index_mut(&mut self, number: u8) -> &mut Visit {
        &mut self.visits[usize::from(number)]
    }
}

impl Pages {
    #[inline(always)]
    pub fn clear(&mut self, denied_keys: DeniedKeys) {
        (self.denied_keys, self.ended_at_key) = (denied_keys, false);
        self.newest = NONE;
        self.by_address.clear();
        self.by_frame.clear();
    }

    /// The page in a chain that `is_wanted`, or [`NONE`]. Returns `None` if the chain is too long.
    #[inline(always)]
    fn search(
        &self,
        mut number: u8,
        is_wanted: impl Fn(&Visit) -> bool,
        next: impl Fn(&Visit) -> u8,
    ) -> Option<u8> {
        for _ in 0..LONGEST_CHAIN {
            if number == NONE || is_wanted(&self[number]) {
                return Some(number);
            }
            number = next(&self[number]);
        }
        None
    }

    /// The number of the page that holds `address`, or [`NONE`] if the trace has not touched it.
    #[inline(always)]
    pub fn number_of(&mut self, address: u64) -> Option<u8> {
        let head = *self.by_address.head(address);
        let last = address | (PAGE - 1);
        self.search(head, |it| it.last == last, |it| it.next_by_address)
    }

    /// Whether a quick look shows that the trace has used the line of `address`.
    #[inline(always)]
    pub(super) fn is_surely_touched(&mut self, address: u64) -> bool {
        let number = *self.by_address.head(address);
        let visit = &self[number];
        let is_new = line_bit(address) & !(visit.touched | visit.written);
        visit.last ^ (address | (PAGE - 1)) | is_new == 0
    }

    /// The start of each page, with its visit.
    #[cfg(all(test, target_arch = "x86_64"))]
    pub fn iter(&self) -> impl Iterator<Item = (u64, &Visit)> {
        (1..=self.newest).map(|number| (self[number].last & !(PAGE - 1), &self[number]))
    }
}

impl Core {
    /// The number of the page that holds `address`.
    #[inline(always)]
    pub(crate) fn page(&mut self, host: &mut impl MemoryHost, address: u64) -> Step<u8> {
        let number = *self.pages.by_address.head(address);
        if self.pages[number].last == address | (PAGE - 1) {
            return Ok(number);
        }
        cold_path();
        host.call_memory(MemoryRoutine::FindPage, self, address, 0)?;
        Ok(self.pages.found)
    }

    /// Like [`Self::page`], but ends the trace unless the page has the flag `needed`.
    #[inline(always)]
    pub(crate) fn page_with(
        &mut self,
        host: &mut impl MemoryHost,
        address: u64,
        needed: u64,
    ) -> Step<u8> {
        let number = self.page(host, address)?;
        match self.pages[number].page.has(needed) {
            true => Ok(number),
            false => self.stop_at_protected(number),
        }
    }

    #[inline(always)]
    fn stop_at_protected<T>(&mut self, number: u8) -> Step<T> {
        self.pages.ended_at_key = self.pages[number].page.has(Page::KEY);
        self.stop(StopReason::Protected)
    }

    /// Finds a page by searching its chain, or else asks the host for it.
    #[inline(always)]
    pub(super) fn find_page(&mut self, host: &mut impl MemoryHost, address: u64) -> Step {
        let Some(known) = self.pages.number_of(address) else {
            return self.stop(StopReason::Budget);
        };
        self.pages.found = known;
        if known != NONE {
            return Ok(());
        }
        let Some(number) = self.pages.newest.checked_add(1) else {
            return self.stop(StopReason::Budget);
        };
        self.spend(2);
        self.work.pages += 1;
        if !host.find_page(self.page_tables, address, &mut self.pages[number].page) {
            return self.stop(StopReason::PageNotPresent);
        }
        let (denied, page) = (self.pages.denied_keys.0, &mut self.pages[number].page);
        if page.has(Page::DEVICE) {
            return self.stop(StopReason::Device);
        }
        let denied = denied >> (2 * (page.flags >> Page::KEY_SHIFT & 15));
        page.flags &= !((denied & 1) * Page::READABLE);
        page.flags |= (denied >> 1 & 1) * Page::KEY_FORBIDS_STORES;
        self.check_aliases(number)?;

        let pages = &mut self.pages;
        let next = core::mem::replace(pages.by_address.head(address), number);
        let visit = &mut pages[number];
        (visit.last, visit.next_by_address) = (address | (PAGE - 1), next);
        // Plain zeros would become a call of `memset`, for which Linux 6.1 has no stack left here.
        (visit.written, visit.touched) = (opaque(0), 0);
        (pages.newest, pages.found) = (number, number);
        Ok(())
    }

    /// Looks for an earlier page with the frame of the new page `number`.
    #[inline(always)]
    fn check_aliases(&mut self, number: u8) -> Step {
        let pages = &mut self.pages;
        let frame = pages[number].page.frame;
        let head = *pages.by_frame.head(frame);
        match pages.search(head, |it| it.page.frame == frame, |it| it.next_by_frame) {
            None => return self.stop(StopReason::Budget),
            Some(NONE) => {
                (pages[number].next_by_frame, *pages.by_frame.head(frame)) = (head, number)
            }
            Some(first) if pages[first].page.has(Page::CHANGES_FRAME) => {
                return self.stop(StopReason::Aliased);
            }
            Some(first) => {
                pages[first].page.flags |= Page::HAS_ALIAS;
                pages[number].page.flags |= Page::HAS_ALIAS;
            }
        }
        Ok(())
    }

    /// Ends the trace unless it may store into the page `number`, which holds `address`.
    #[inline(always)]
    pub(super) fn claim_page(
        &mut self,
        host: &mut impl MemoryHost,
        address: u64,
        number: u8,
    ) -> Step {
        let page = &self.pages[number].page;
        if !page.has(Page::READABLE) || page.has(Page::KEY_FORBIDS_STORES) {
            return self.stop_at_protected(number);
        }
        let mut changes_frame = true;
        // The kernel also withholds the right to write where it only wants to learn of the first
        // store, in order to copy the page or to mark it as dirty.
        if !self.pages[number].page.has(Page::WRITABLE) {
            // In the kernel, that fault runs code of its own, or else makes the copy fail.
            if self.is_in_kernel() {
                return self.stop(StopReason::Protected);
            }
            let region = self.region(host, address)?;
            if !region.has(Region::WRITABLE) {
                return self.stop(StopReason::Protected);
            }
            changes_frame = region.has(Region::SHARED);
        }
        let page = &mut self.pages[number].page;
        if changes_frame && page.has(Page::HAS_ALIAS) {
            return self.stop(StopReason::Aliased);
        }
        page.flags |= Page::CLAIMED | (u64::from(changes_frame) * Page::CHANGES_FRAME);
        Ok(())
    }

    /// Withdraws the trace if one of its pages has been unmapped or moved meanwhile. The frame may
    /// then have been given to someone else while the trace was still reading it.
    #[inline(always)]
    pub(super) fn confirm_pages(&mut self, host: &mut impl MemoryHost) -> Step {
        let (mut number, mut rounds) = (self.pages.newest, u8::MAX.into());
        while number != NONE {
            if !host.is_still_mapped(&self.pages[number].page) {
                self.withdraw();
                return self.stop(StopReason::PageNotPresent);
            }
            number -= 1;
            if !host.may_repeat(&mut rounds) {
                break;
            }
        }
        Ok(())
    }
}
