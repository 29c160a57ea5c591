//! Finds a page of the running process by walking its page tables.
//!
//! tracer never reads through a process's own addresses, since another thread can map a device
//! there at any moment. It reads the page's frame in the kernel's direct map of all memory, where
//! no device is.

use tracer_common::lookahead::{PAGE, Page};

use crate::calibration::{self, Paging};
use crate::kernel::{Pointer, Task, reads_directly};

const MOST_LEVELS: usize = 5;

/// The running process's top page table.
#[inline(always)]
pub fn root() -> Pointer {
    let memory = Task::current().memory();
    memory.member(setting!(offsets.memory_page_table))
}

/// The table that the running kernel code uses, with marks that give [`find`] the kernel's rights.
#[cfg(bpf_target_arch = "x86_64")]
#[inline(always)]
pub fn kernel_root() -> Pointer {
    let task = Task::current();
    let memory: Pointer = Pointer(task.0).member(setting!(kernel.task_active_memory));
    let table: u64 = memory.member(setting!(offsets.memory_page_table));
    Pointer(table | KERNEL_MODE | (u64::from(task.memory().0 != memory.0) * BORROWED))
}

/// A mark on a root: the trace is of kernel code.
const KERNEL_MODE: u64 = 1;
/// Another: the thread is the kernel's own, and the table's lower half is some other process's.
const BORROWED: u64 = 2;

/// Describes the page at `address`, and says whether it is present.
#[inline(always)]
pub fn find(paging: &Paging, root: Pointer, address: u64, page: &mut Page) -> bool {
    let is_reachable = match address as i64 >> (paging.address_bits % 64) {
        0 => root.0 & BORROWED == 0,
        -1 => root.0 & KERNEL_MODE != 0,
        _ => false,
    };
    if !is_reachable {
        return false;
    }
    // A table fills one page with entries of eight bytes.
    let (page_shift, mut shift, mut table) = (
        page_shift(),
        paging.top_shift % 64,
        root.0 & !(KERNEL_MODE | BORROWED),
    );
    for _ in 0..MOST_LEVELS {
        let index = (address >> shift) % (1 << (page_shift - 3));
        page.entry_address = table.wrapping_add(8 * index);
        page.entry = Pointer(page.entry_address).member(0);
        if page.entry & PRESENT == 0 {
            return false;
        }
        if shift <= page_shift || format::is_huge(page.entry) {
            let within = (1 << shift) - PAGE;
            return describe(
                paging,
                page.entry & format::FRAME & !within | address & within,
                address,
                page,
            );
        }
        let physical = page.entry & format::FRAME;
        if physical >= setting!(memory_end) {
            return false;
        }
        table = paging.direct_map.wrapping_add(physical);
        shift = shift.wrapping_sub(page_shift - 3) % 64;
    }
    false
}

#[inline(always)]
fn describe(paging: &Paging, physical: u64, address: u64, page: &mut Page) -> bool {
    // Past the direct map's end lie the kernel's own mappings of devices.
    if !format::is_memory(page.entry, physical) || physical >= setting!(memory_end) {
        page.flags = Page::DEVICE;
        return true;
    }
    page.frame = paging.direct_map.wrapping_add(physical);
    page.flags = format::rights(page.entry, address >> 63);
    // A frame can be missing from the direct map, as those of `memfd_secret` are. A direct read
    // then gives zero, and only the helper can tell that from a true zero.
    let word = Pointer(page.frame | (address % PAGE / 8 * 8));
    !reads_directly() || word.member::<u64>(0) != 0 || word.copy_to(&mut 0_u64)
}

/// Whether the entry of a page that was found earlier still leads to the same frame.
#[inline(always)]
pub fn is_still_mapped(page: &Page) -> bool {
    (Pointer(page.entry_address).member::<u64>(0) ^ page.entry) & (format::FRAME | PRESENT) == 0
}

/// Whether a load may fault in the pages of a mapping, whose entries get the bits `protection`.
#[inline(always)]
pub fn restricts_data(protection: u64) -> bool {
    let rights = format::rights(protection, 0);
    rights & Page::READABLE == 0 || rights >> Page::KEY_SHIFT != 0
}

/// Fills `into` from the running process's memory at `address`, and says whether it could. The
/// bytes must lie in one page.
#[inline(always)]
pub fn copy<T: ?Sized>(address: u64, into: &mut T) -> bool {
    let mut page = bytemuck::zeroed();
    // SAFETY: the pointer is made from a live reference.
    let is_memory = unsafe { user_page(address, &raw mut page) } != 0;
    is_memory && Pointer(page.frame | (address % PAGE)).copy_to(into) && is_still_mapped(&page)
}

/// The word at `address` of the running process, or 0 if it cannot be read. It is a global
/// function, so that the verifier checks it once.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn user_word(address: u64) -> u64 {
    let mut word = 0;
    let is_read = address >= PAGE && address.is_multiple_of(8) && copy(address, &mut word);
    tracer_common::lookahead::opaque(if is_read { word } else { 0 })
}

/// Says whether the running process has ordinary memory at `address`. It is a global function, so
/// that the verifier checks the walk once.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn user_page(address: u64, page: *mut Page) -> u64 {
    // SAFETY: `copy` passes a reference.
    let page = unsafe { page.as_mut() };
    let is_memory = |page: &mut Page| {
        find(calibration::paging(), root(), address, page) && !page.has(Page::DEVICE)
    };
    tracer_common::lookahead::opaque(page.is_some_and(is_memory).into())
}

#[inline(always)]
fn page_shift() -> u64 {
    cfg_select! {
        bpf_target_arch = "x86_64" => PAGE.ilog2().into(),
        _ => setting!(page_shift) % 32,
    }
}

const PRESENT: u64 = 1;

#[inline(always)]
fn bit(entry: u64, place: u32) -> u64 {
    entry >> place & 1
}

/// Linux leaves all rights open in the upper levels, so only the last entry counts.
#[cfg(bpf_target_arch = "x86_64")]
mod format {
    use super::{Page, bit};

    /// This leaves out the bits in which SEV and TDX say whether a page is encrypted.
    pub const FRAME: u64 = (1 << 46) - (1 << 12);
    const WRITABLE: u32 = 1;
    const USER: u32 = 2;
    /// With neither of these two bits, a page is cached in the ordinary way.
    const CACHING: u64 = 3 << 3;
    const HUGE: u32 = 7;
    const KEY: u32 = 59;
    const NO_EXECUTE: u32 = 63;
    /// The direct map covers the first megabyte, although old devices live there.
    const LEGACY_END: u64 = 1 << 20;

    #[inline(always)]
    pub fn is_huge(entry: u64) -> bool {
        bit(entry, HUGE) != 0
    }

    #[inline(always)]
    pub fn is_memory(entry: u64, physical: u64) -> bool {
        entry & CACHING == 0 && physical >= LEGACY_END
    }

    /// `half` is 1 for an address of the kernel's, whose entry must not be a user's.
    #[inline(always)]
    pub fn rights(entry: u64, half: u64) -> u64 {
        let rights = Page::READABLE
            | (bit(entry, WRITABLE) * Page::WRITABLE)
            | (bit(!entry, NO_EXECUTE) * Page::EXECUTABLE)
            | (entry >> KEY & 15) << Page::KEY_SHIFT;
        rights * (bit(entry, USER) ^ half)
    }
}

#[cfg(bpf_target_arch = "aarch64")]
mod format {
    use super::{Page, bit};

    pub const FRAME: u64 = (1 << 48) - (1 << 12);
    const NOT_HUGE: u32 = 1;
    /// Three bits of memory type. Linux gives ordinary memory 0, and memory with MTE's tags 1.
    const TYPE: u32 = 2;
    const USER: u32 = 6;
    const GUARDED_BY_BTI: u32 = 50;
    /// Linux also sets this in a page that is read-only only until it is dirty.
    const WRITABLE: u32 = 51;
    /// Among writable pages, only those of a guarded control stack lack this.
    const KERNEL_NO_EXECUTE: u32 = 53;
    const NO_EXECUTE: u32 = 54;
    const KEY: u32 = 60;

    #[inline(always)]
    pub fn is_huge(entry: u64) -> bool {
        bit(entry, NOT_HUGE) == 0
    }

    #[inline(always)]
    pub fn is_memory(entry: u64, _: u64) -> bool {
        entry >> TYPE & 7 <= 1
    }

    /// Any access to a page with tags may fault, even through a pointer whose tag is zero.
    #[inline(always)]
    pub fn rights(entry: u64, _: u64) -> u64 {
        ((bit(entry, USER) & bit(!entry, TYPE)) * Page::READABLE)
            | ((bit(entry, WRITABLE) & bit(entry, KERNEL_NO_EXECUTE)) * Page::WRITABLE)
            | (bit(!entry, NO_EXECUTE) * Page::EXECUTABLE)
            | (bit(entry, GUARDED_BY_BTI) * Page::GUARDED_BY_BTI)
            | (entry >> KEY & 7) << Page::KEY_SHIFT
    }
}
