//! Lays BOLT's result out as a linker would, so that it survives `strip` and `objcopy`.
//!
//! BOLT needs one more program header, and so moves their table to the segment that it adds. GNU
//! `strip` puts the table back at the start of the file, where it no longer fits. BOLT's remedy is
//! to give up the header that keeps the stack from being executable. Here the table returns to the
//! start with all its headers, and the sections in its way take the place that it had.
//!
//! ```text
//! from BOLT   ELF header | old table | .interp | build ID | ...        | table   | new code
//! restored    ELF header | table              | build ID | ...        | .interp | new code
//! ```
//!
//! The build ID stays in the first page, since the kernel and core dumps look no further. Only a
//! static program has nothing else that can move.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use object::elf;

const EXECUTABLE_STACK: &str = "the result has no GNU_STACK header, so its stack is executable: \
    leave out -use-gnu-stack, which strip no longer needs";
const NO_ROOM: &str = "GNU strip would break the result, since its program headers do not fit at \
    the start of the file: link it with --build-id, or ship it as it is";

/// The sections that only the program headers or the dynamic section point to, beside the notes.
const TABLES: [(u32, u32); 7] = [
    (elf::SHT_GNU_HASH, elf::DT_GNU_HASH as u32),
    (elf::SHT_HASH, elf::DT_HASH as u32),
    (elf::SHT_DYNSYM, elf::DT_SYMTAB as u32),
    (elf::SHT_STRTAB, elf::DT_STRTAB as u32),
    (elf::SHT_GNU_VERSYM, elf::DT_VERSYM as u32),
    (elf::SHT_GNU_VERDEF, elf::DT_VERDEF as u32),
    (elf::SHT_GNU_VERNEED, elf::DT_VERNEED as u32),
];
/// No file or address space is this large, so sums of smaller numbers cannot overflow.
const MAX_NUMBER: u64 = 1 << 56;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    start: [u8; 32],
    segments: u64,
    sections: u64,
    _flags_and_sizes: [u16; 4],
    segment_count: u16,
    _section_size: u16,
    section_count: u16,
    _names: u16,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Segment {
    kind: u32,
    _flags: u32,
    offset: u64,
    vaddr: u64,
    physical: u64,
    size: u64,
    _size_in_memory: u64,
    align: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Section {
    _name: u32,
    kind: u32,
    flags: u64,
    vaddr: u64,
    offset: u64,
    size: u64,
    _links: u64,
    align: u64,
    _entry_size: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Symbol {
    _name_and_kind: [u16; 3],
    section: u16,
    vaddr: u64,
    _size: u64,
}

/// Some bytes that go to another place in a segment.
struct Move {
    from: Range<u64>,
    offset: u64,
    vaddr: u64,
}

struct Layout {
    header: Header,
    segments: Vec<Segment>,
    sections: Vec<Section>,
}

/// The error says what harm remains. Anything but a 64-bit ELF file is left as it is.
pub(super) fn restore(file: &mut Vec<u8>) -> Result<(), &'static str> {
    let Some(mut layout) = Layout::read(file) else {
        return Ok(());
    };
    if layout.header.segments == size_of::<Header>() as u64 {
        return layout
            .segment(elf::PT_GNU_STACK, 0)
            .map(drop)
            .ok_or(EXECUTABLE_STACK);
    }
    let moves = layout
        .make_room(file, true)
        .or_else(|| layout.make_room(file, false));
    moves
        .and_then(|moves| layout.apply(&moves, file))
        .ok_or(NO_ROOM)
}

impl Layout {
    fn read(file: &[u8]) -> Option<Self> {
        let header: Header = read(file, 0, 1)?[0];
        let segments: Vec<Segment> = read(file, header.segments, header.segment_count.into())?;
        let sections: Vec<Section> = read(file, header.sections, header.section_count.into())?;
        let of_segments = segments
            .iter()
            .flat_map(|it| [it.offset, it.vaddr, it.size, it.align]);
        let of_sections = sections
            .iter()
            .flat_map(|it| [it.offset, it.vaddr, it.size, it.align]);
        let is_sound = of_segments.chain(of_sections).all(|it| it < MAX_NUMBER);
        (is_sound && header.start.starts_with(b"\x7fELF\x02\x01")).then_some(Self {
            header,
            segments,
            sections,
        })
    }

    /// The segment of a kind that holds, or starts at, an offset.
    fn segment(&self, kind: u32, offset: u64) -> Option<Segment> {
        let holds = |it: &Segment| (it.offset..it.offset + it.size.max(1)).contains(&offset);
        self.segments
            .iter()
            .copied()
            .find(|it| it.kind == kind && holds(it))
    }

    /// Plans where the sections go that lie where the table must be.
    fn make_room(&self, file: &[u8], keeps_build_id: bool) -> Option<Vec<Move>> {
        let first = self.segment(elf::PT_LOAD, 0)?;
        let added = self.segment(elf::PT_LOAD, self.header.segments)?;
        let is_loaded = |it: &&Section| it.flags & u64::from(elf::SHF_ALLOC) != 0 && it.size != 0;
        let mut sections = Vec::from_iter(self.sections.iter().filter(is_loaded));
        sections.retain(|it| it.kind != elf::SHT_NOBITS);
        sections.sort_by_key(|it| it.offset);
        let mut front = (size_of::<Header>() + size_of_val(&*self.segments)) as u64;
        let (mut back, mut moves) = (self.header.segments, Vec::<Move>::new());
        for section in &sections {
            if moves
                .last()
                .is_some_and(|it| it.from.contains(&section.offset))
            {
                continue;
            } else if section.offset >= front {
                break;
            }
            // The notes of one segment move together.
            let (from, align) = match self.segment(elf::PT_NOTE, section.offset) {
                Some(notes) => (notes.offset..notes.offset + notes.size, notes.align),
                None => {
                    let is_table = TABLES.iter().any(|it| it.0 == section.kind);
                    let is_interpreter = self.segment(elf::PT_INTERP, section.offset).is_some();
                    let from = section.offset..section.offset + section.size;
                    (is_table || is_interpreter).then_some((from, section.align))?
                }
            };
            let is_build_id = |it: &&Section| {
                let kind = read(file, it.offset + 8, 1);
                it.kind == elf::SHT_NOTE
                    && from.contains(&it.offset)
                    && kind == Some(vec![elf::NT_GNU_BUILD_ID])
            };
            let (end, segment) = match keeps_build_id && sections.iter().any(is_build_id) {
                true => (&mut front, first),
                false => (&mut back, added),
            };
            let offset = end.next_multiple_of(align.max(1));
            *end = Some(offset + from.end - from.start).filter(|&it| it < MAX_NUMBER)?;
            let vaddr = segment.vaddr + offset - segment.offset;
            moves.push(Move {
                from,
                offset,
                vaddr,
            });
        }
        let new_code = sections.iter().find(|it| it.offset >= added.offset)?;
        (front <= first.size && back <= new_code.offset).then_some(moves)
    }

    /// Changes the file only if all of it can be done.
    fn apply(&mut self, moves: &[Move], file: &mut Vec<u8>) -> Option<()> {
        let first = self.segment(elf::PT_LOAD, 0)?;
        let added = self.segment(elf::PT_LOAD, self.header.segments)?;
        let mut new = file.clone();
        let table_size = size_of_val(&*self.segments);
        write(&mut new, self.header.segments, &vec![0_u8; table_size])?;
        for it in moves {
            write(
                &mut new,
                it.offset,
                file.get(it.from.start as usize..it.from.end as usize)?,
            )?;
        }
        let shift = |offset: &mut u64, vaddr: &mut u64| {
            let it = moves.iter().find(|it| it.from.contains(offset))?;
            let inside = *offset - it.from.start;
            (*offset, *vaddr) = (it.offset + inside, it.vaddr + inside);
            Some(*vaddr)
        };
        let dynamic = self.segments.iter().find(|it| it.kind == elf::PT_DYNAMIC);
        let (dynamic, size) = dynamic.map_or((0, 0), |it| (it.offset, it.size));
        let mut entries: Vec<[u64; 2]> = read(file, dynamic, size / 16)?;
        let table = self.sections.iter().find(|it| it.kind == elf::SHT_SYMTAB);
        let (table, size) = table.map_or((0, 0), |it| (it.offset, it.size));
        let mut symbols: Vec<Symbol> = read(file, table, size / size_of::<Symbol>() as u64)?;
        for (index, section) in (0..=u16::MAX).zip(&mut self.sections) {
            let tag = TABLES
                .iter()
                .find(|it| it.0 == section.kind)
                .map(|it| it.1.into());
            let before = section.vaddr;
            if let Some(vaddr) = shift(&mut section.offset, &mut section.vaddr) {
                let entries = entries.iter_mut().filter(|it| Some(it[0]) == tag);
                entries.for_each(|entry| entry[1] = vaddr);
                for symbol in symbols.iter_mut().filter(|it| it.section == index) {
                    symbol.vaddr = symbol.vaddr.wrapping_sub(before).wrapping_add(vaddr);
                }
            }
        }
        write(&mut new, dynamic, &entries)?;
        write(&mut new, table, &symbols)?;
        self.header.segments = size_of::<Header>() as u64;
        for segment in self
            .segments
            .iter_mut()
            .filter(|it| it.kind != elf::PT_LOAD)
        {
            if segment.kind == elf::PT_PHDR {
                segment.offset = self.header.segments;
                segment.vaddr = first.vaddr + segment.offset;
            } else {
                shift(&mut segment.offset, &mut segment.vaddr);
            }
            segment.physical = segment.vaddr;
        }
        self.close_gap_before(added, &mut new);
        write(&mut new, 0, &[self.header])?;
        write(&mut new, self.header.segments, &self.segments)?;
        write(&mut new, self.header.sections, &self.sections)?;
        *file = new;
        Some(())
    }

    /// BOLT leaves a gap as large as `.bss`, which `strip` closes. Profiles count by file offset,
    /// so the stripped copy would then be another binary.
    fn close_gap_before(&mut self, added: Segment, file: &mut Vec<u8>) {
        let segments = self.segments.iter().map(|it| (it.offset, it.size));
        let sections = self.sections.iter().filter(|it| it.kind != elf::SHT_NOBITS);
        let parts = segments.chain(sections.map(|it| (it.offset, it.size)));
        let used = parts
            .filter(|it| it.0 < added.offset)
            .map(|it| it.0 + it.1)
            .max();
        let align = added.align.max(1);
        let gap = added.offset.saturating_sub(used.unwrap_or(added.offset)) / align * align;
        file.drain((added.offset - gap) as usize..added.offset as usize);
        let segments = self.segments.iter_mut().map(|it| &mut it.offset);
        let sections = self.sections.iter_mut().map(|it| &mut it.offset);
        let offsets = segments.chain(sections).chain([&mut self.header.sections]);
        offsets
            .filter(|it| **it >= added.offset)
            .for_each(|it| *it -= gap);
    }
}

fn read<T: Pod>(file: &[u8], offset: u64, count: u64) -> Option<Vec<T>> {
    let size = (count as usize).checked_mul(size_of::<T>())?;
    Some(bytemuck::pod_collect_to_vec(
        file.get(offset as usize..)?.get(..size)?,
    ))
}

fn write<T: Pod>(file: &mut [u8], offset: u64, values: &[T]) -> Option<()> {
    let place = file
        .get_mut(offset as usize..)?
        .get_mut(..size_of_val(values))?;
    place.copy_from_slice(bytemuck::cast_slice(values));
    Some(())
}
