//! What must hold whatever bytes are run. The fuzz target shares this file.

use tracer_common::branch::{Branch, MAX_DEPTH};
use tracer_common::lookahead::{
    Host, Machine, MemoryHost, Page, Region, StopReason, Thread, instruction_budget,
};

/// A memory that repeats these bytes without end.
struct Repeated<'a> {
    bytes: &'a [u8],
    /// The walks of page tables and of mappings, which are the slowest work of a trace.
    walks: u32,
}

impl Host for Repeated<'_> {}

impl MemoryHost for Repeated<'_> {
    /// Each megabyte is a mapping, and its number decides which rights its pages have. Some of them
    /// share frames.
    fn find_page(&mut self, _: u64, address: u64, page: &mut Page) -> bool {
        self.walks += 1;
        let optional = Page::WRITABLE;
        let flags = Page::READABLE | Page::EXECUTABLE | !(address >> 20) & optional;
        *page = Page::in_place(address % (1 << 22), flags);
        true
    }

    fn find_region(&mut self, address: u64, region: &mut Region) -> bool {
        self.walks += 1;
        let number = address >> 20;
        *region = Region {
            start: number << 20,
            end: (number << 20).saturating_add(1 << 20),
            flags: Region::READABLE | Region::WRITABLE | number & Region::SHARED,
        };
        true
    }

    fn lists_accesses(&self) -> bool {
        self.bytes.len().is_multiple_of(2)
    }

    fn read(&mut self, address: u64, words: &mut [u64]) -> bool {
        assert!(address.is_multiple_of(8) && address % 4096 + size_of_val(words) as u64 <= 4096);
        for (offset, byte) in bytemuck::cast_slice_mut(words).iter_mut().enumerate() {
            *byte = self.bytes[(address as usize + offset) % self.bytes.len()];
        }
        true
    }
}

/// A trace ends within its budget, and does not depend on what the machine did before.
pub fn check(bytes: &[u8]) {
    const DEPTH: u32 = 8;
    if bytes.is_empty() {
        return;
    }
    let mut memory = Repeated { bytes, walks: 0 };
    let mut thread = Thread {
        ip: 4090 - 4090 % bytes.len() as u64,
        ..Thread::default()
    };
    memory.read(64, &mut thread.registers);
    let mut machine: Machine = bytemuck::Zeroable::zeroed();
    let [first, second] = [(); 2].map(|()| {
        let mut branches = [Branch::default(); MAX_DEPTH];
        memory.walks = 0;
        let (count, reason) = machine.trace(&mut memory, &thread, DEPTH, &mut branches);
        assert!(count <= DEPTH && (count == DEPTH) == (reason == StopReason::Depth));
        assert!(memory.walks <= instruction_budget(DEPTH) / 2);
        (branches, reason, machine.core.accesses().to_vec())
    });
    assert_eq!(first, second);
}
