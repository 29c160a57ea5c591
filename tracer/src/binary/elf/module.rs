//! Gives a kernel module's code the addresses that the kernel's loader would.

use object::elf;

use super::{Elf, Segment};
use crate::model::{FileOffset, Vaddr};

impl Elf {
    /// Places the code sections one after another from zero, as they lie from a module's start.
    /// Those whose place depends on how the kernel was built no longer count as code.
    pub(crate) fn lay_out_as_module(&mut self) {
        let mut next = Some(0_u64);
        self.segments.clear();
        for section in &mut self.sections {
            if !section.has(elf::SHF_EXECINSTR) || !section.has(elf::SHF_ALLOC) {
                continue;
            }
            let name = super::strings::name_at(&self.section_names, section.name);
            // A kernel that cannot unload modules drops the first, and arm64 resizes the second.
            if name.starts_with(b".exit") || name == b".plt" {
                next = None;
            }
            let start = next
                .filter(|_| !name.starts_with(b".init"))
                .and_then(|next| next.checked_next_multiple_of(section.align.max(1)));
            let Some(start) = start else {
                section.flags = 0;
                continue;
            };
            section.vaddr = Vaddr(start);
            next = start.checked_add(section.size);
            self.segments.push(Segment {
                vaddr: section.vaddr,
                offset: FileOffset(section.offset),
                size: section.size,
                memory_size: section.size,
                executable: true,
            });
        }
    }
}
