//! Finds the row for an address in `.eh_frame` or `.debug_frame`. Only the parts that samples need
//! are read.

use std::cell::OnceCell;

use gimli::{
    BaseAddresses, CieOrFde, CommonInformationEntry, DebugFrame, EhFrame, EhFrameHdr,
    FrameDescriptionEntry, ParsedEhFrameHdr, Reader, UnwindContext, UnwindOffset, UnwindSection,
};

use super::row::Row;
use crate::binary::{Binary, PagedReader};
use crate::model::{Arch, Vaddr};

/// A longer entry is taken for damage, since each row of it would take long to work out.
const MAX_ENTRY_BYTES: usize = 256 << 10;
/// The same for the part that entries have in common, which is parsed again for each.
const MAX_COMMON_BYTES: u32 = 256;
/// The encodings of the count and of the table in the `.eh_frame_hdr` that every linker writes.
const USUAL_ENCODINGS: [u8; 2] = [0x03, 0x3b];
/// Of a section that comes without an index, this many entries are used.
const MAX_ENTRIES: usize = 1 << 20;

type Entry = FrameDescriptionEntry<PagedReader>;

/// One section of unwind rules.
struct Table<S> {
    section: S,
    bytes: PagedReader,
    bases: BaseAddresses,
    /// The first address and the offset of each entry, in order.
    index: OnceCell<Vec<(u64, usize)>>,
}

impl<S: UnwindSection<PagedReader>> Table<S> {
    fn new((section, bytes): (S, PagedReader), bases: BaseAddresses) -> Self {
        Self {
            section,
            bytes,
            bases,
            index: OnceCell::new(),
        }
    }

    fn common(&self, offset: S::Offset) -> gimli::Result<CommonInformationEntry<PagedReader>> {
        let mut length = self.bytes.clone();
        length.skip(UnwindOffset::into(offset))?;
        match length.read_u32()? {
            ..=MAX_COMMON_BYTES => self.section.cie_from_offset(&self.bases, offset),
            _ => Err(gimli::Error::UnsupportedOffset),
        }
    }

    fn make_index(&self) -> Vec<(u64, usize)> {
        let mut entries = self.section.entries(&self.bases);
        let entries = std::iter::from_fn(|| entries.next().ok()?).take(MAX_ENTRIES);
        let mut index = Vec::from_iter(
            entries
                .filter_map(|entry| match entry {
                    CieOrFde::Fde(it) => it.parse(|_, _, at| self.common(at)).ok(),
                    CieOrFde::Cie(_) => None,
                })
                // A linker leaves the entry of a function that it has discarded at address 0.
                .filter(|it| it.initial_address() != 0 && it.len() != 0)
                .map(|it| (it.initial_address(), it.offset())),
        );
        index.sort_unstable();
        index
    }

    fn search(&self, vaddr: Vaddr) -> Option<Row> {
        let index = self.index.get_or_init(|| self.make_index());
        let (_, offset) = *index[..index.partition_point(|it| it.0 <= vaddr.0)].last()?;
        let entry =
            (self.section).fde_from_offset(&self.bases, offset.into(), |_, _, at| self.common(at));
        self.row(&entry.ok()?, vaddr)
    }

    fn row(&self, entry: &Entry, vaddr: Vaddr) -> Option<Row> {
        if entry.entry_len() > MAX_ENTRY_BYTES {
            return None;
        }
        let context = &mut UnwindContext::new();
        let row = entry.unwind_info_for_address(&self.section, &self.bases, context, vaddr.0);
        Row::new(row.ok()?, entry.cie(), &self.section).ok()
    }
}

/// Sets a section up for an architecture. On arm64, pointer authentication has a rule of its own.
macro_rules! section {
    ($kind:ident, $reader:expr, $arch:expr) => {{
        let mut section = $kind::from($reader.clone());
        section.set_address_size(address_size($arch));
        if $arch == Arch::Arm64 {
            section.set_vendor(gimli::Vendor::AArch64);
        }
        (section, $reader)
    }};
}

fn address_size(arch: Arch) -> u8 {
    if arch == Arch::X86 { 4 } else { 8 }
}

/// The unwind rules of one file.
pub(super) struct Tables {
    arch: Arch,
    eh_frame: Option<Table<EhFrame<PagedReader>>>,
    /// The index of `.eh_frame` that the linker made.
    header: Option<ParsedEhFrameHdr<PagedReader>>,
    /// Few files need it, and finding it can mean a search for their debug files.
    debug_frame: OnceCell<Option<Table<DebugFrame<PagedReader>>>>,
    readers: Vec<PagedReader>,
}

impl Tables {
    pub(super) fn load(binary: &Binary, arch: Arch) -> Self {
        let [frames, header] = [".eh_frame", ".eh_frame_hdr"].map(|it| binary.unwind_section(it));
        let address = |it: &Option<(Vaddr, _)>| it.as_ref().map_or(0, |it| it.0.0);
        let bases = BaseAddresses::default().set_eh_frame(address(&frames));
        let bases = bases.set_eh_frame_hdr(address(&header));
        let is_usual = |(_, reader): &(_, PagedReader)| {
            let start = reader.clone().read_u8_array::<[u8; 4]>();
            start.is_ok_and(|it| it.ends_with(&USUAL_ENCODINGS))
        };
        let parse = |(_, reader)| {
            EhFrameHdr::from(reader)
                .parse(&bases, address_size(arch))
                .ok()
        };
        Self {
            arch,
            readers: frames
                .iter()
                .chain(&header)
                .map(|it| it.1.clone())
                .collect(),
            header: header.filter(is_usual).and_then(parse),
            eh_frame: frames.map(|it| Table::new(section!(EhFrame, it.1, arch), bases)),
            debug_frame: OnceCell::new(),
        }
    }

    pub(super) fn row(&self, binary: &Binary, vaddr: Vaddr) -> Option<Row> {
        let load = || {
            let (_, reader) = binary.unwind_section(".debug_frame")?;
            Some(Table::new(
                section!(DebugFrame, reader, self.arch),
                BaseAddresses::default(),
            ))
        };
        let in_debug_frame = || self.debug_frame.get_or_init(load).as_ref()?.search(vaddr);
        self.in_eh_frame(vaddr).or_else(in_debug_frame)
    }

    fn in_eh_frame(&self, vaddr: Vaddr) -> Option<Row> {
        let table = self.eh_frame.as_ref()?;
        let Some(index) = self.header.as_ref().and_then(|it| it.table()) else {
            return table.search(vaddr);
        };
        // gimli's own search would overflow on an entry that lies before the section.
        let address = index.lookup(vaddr.0, &table.bases).ok()?.direct().ok()?;
        let start = self.header.as_ref()?.eh_frame_ptr().direct().ok()?;
        let offset = usize::try_from(address.checked_sub(start)?).ok()?;
        let entry = (table.section)
            .fde_from_offset(&table.bases, offset.into(), |_, _, at| table.common(at));
        table.row(&entry.ok()?, vaddr)
    }

    /// Frees what has been read of the file.
    pub(super) fn forget_pages(&self) {
        self.readers.iter().for_each(PagedReader::forget_pages);
    }
}

/// The row for `vaddr` in an `.eh_frame` that lies at `start`, as a JIT gives one for each function.
pub(super) fn generated_row(
    (start, bytes): (Vaddr, Vec<u8>),
    arch: Arch,
    vaddr: Vaddr,
) -> Option<Row> {
    let bytes = PagedReader::of_bytes(bytes);
    let section = section!(EhFrame, bytes, arch);
    Table::new(section, BaseAddresses::default().set_eh_frame(start.0)).search(vaddr)
}
