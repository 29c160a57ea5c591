//! Finds the mapping that holds an address of the running process.
//!
//! `bpf_find_vma` cannot do this: with interrupts off, it works only once for each interrupt. So
//! this walks the process's maple tree without a lock. Another thread may change the tree
//! meanwhile, so the result counts only if it belongs to this process and holds the address.

use tracer_common::lookahead::{PAGE, Region, opaque};

use crate::kernel::{Pointer, Task};
use crate::page_tables;

/// A tree of this height holds millions of mappings.
const MOST_LEVELS: usize = 8;
/// The low byte of a pointer to a node holds the node's type.
const NODE_BITS: u64 = 0xff;
const TYPE_SHIFT: u64 = 3;
const LEAF: u64 = 1;
/// This type of inner node also holds the sizes of gaps, and so has fewer slots.
const WITH_GAPS: u64 = 3;
const PIVOTS: usize = 15;
const PIVOTS_WITH_GAPS: u64 = 9;

// The kernel's `VM_*` flags. Those that `Region` has use the same bits.
const KEPT_FLAGS: u64 =
    Region::READABLE | Region::WRITABLE | Region::EXECUTABLE | Region::SHARED | Region::GROWS_DOWN;
/// With one of these flags a store can fault in spite of `VM_WRITE`: by userfaultfd, or in a
/// shadow stack.
const GUARDED: u64 = cfg_select! {
    bpf_target_arch = "x86_64" => 1 << 12 | 1 << 37,
    _ => 1 << 12 | 1 << 38,
};
const PAGE_SHIFT: u32 = PAGE.ilog2();

/// Room for a node's pivots, which is too much for the stack at the depth where it is needed.
pub type Pivots = [u64; PIVOTS];

/// Describes the mapping at `address`, and says whether there is one.
#[inline(always)]
pub fn find(address: u64, region: &mut Region, pivots: &mut Pivots) -> bool {
    let memory = Task::current().memory();
    let mut entry: u64 = memory.member(setting!(offsets.memory_tree));
    for _ in 0..MOST_LEVELS {
        let kind = entry >> TYPE_SHIFT & 0xf;
        entry = child(Pointer(entry & !NODE_BITS), kind, address, pivots);
        if kind == LEAF {
            break;
        }
    }
    let area = Pointer(entry);
    if area.member::<u64>(setting!(offsets.area_memory)) != memory.0 {
        return false;
    }
    describe(area, region);
    region.contains(address)
}

/// A node is a pointer to its parent, the pivots, and one slot more than pivots. Each pivot is the
/// last address of its slot. Old kernels can leave the last one zero.
#[inline(always)]
fn child(node: Pointer, kind: u64, address: u64, pivots: &mut Pivots) -> u64 {
    Pointer(node.0.wrapping_add(8)).copy_to(pivots);
    let count = if kind == WITH_GAPS {
        PIVOTS_WITH_GAPS
    } else {
        PIVOTS as u64
    };
    // Arithmetic in place of a search, since each branch would multiply the verifier's work.
    let (mut slot, mut is_below) = (0, 1);
    for pivot in &*pivots {
        // Mappings are whole pages, so pages can be compared, and their difference cannot overflow.
        // SAFETY: it is a reference. A plain read would be moved up, and spilled to the stack.
        let last_page = unsafe { core::ptr::read_volatile(pivot) }.wrapping_sub(1) >> PAGE_SHIFT;
        is_below = opaque(is_below & last_page.wrapping_sub(address >> PAGE_SHIFT) >> 63);
        slot = opaque(slot + is_below);
    }
    node.member(8 * (1 + count + slot.min(count)) as u32)
}

#[inline(always)]
fn describe(area: Pointer, region: &mut Region) {
    region.start = area.member(setting!(offsets.area_start));
    region.end = area.member(setting!(offsets.area_end));
    let flags: u64 = area.member(setting!(offsets.area_flags));
    region.flags = flags & KEPT_FLAGS & !(u64::from(flags & GUARDED != 0) * Region::WRITABLE);
    // Any access can fault where the pages have tags or a protection key.
    if page_tables::restricts_data(area.member(setting!(offsets.area_protection))) {
        region.flags &= !(Region::READABLE | Region::WRITABLE);
    }
}
