//! A binary's ELF file once it has been found: its addresses, code, symbols and DWARF.

mod names;

use std::cell::{Cell, OnceCell};

use crate::binary::debug::dwarf::DebugInfo;
use crate::binary::debug::go::GoTable;
use crate::binary::elf::Elf;
use crate::binary::find::search::Finder;
use crate::binary::{Frame, Miss};
use crate::model::{FileOffset, Mapping, Vaddr};

/// What a place in the binary counts from.
#[derive(Clone, Copy, Debug)]
enum Base {
    /// The start of the file.
    File,
    /// An address: the kernel's anchor symbol, or the start of a module.
    Address(Vaddr),
}

pub(crate) struct Image {
    pub elf: Elf,
    /// The mapping that led to it, which says where its debug files may be.
    mapping: Mapping,
    base: Base,
    debug_info: OnceCell<Result<DebugInfo, Miss>>,
    go_table: OnceCell<Option<GoTable>>,
    /// It has only its exported names.
    pub lacks_names: Cell<bool>,
    told_of_stripping: Cell<bool>,
}

impl Image {
    pub(crate) fn new(mut elf: Elf, mapping: &Mapping) -> Self {
        if !elf.has_code() {
            place_hollow_segments(&mut elf, mapping);
        }
        Self::counting_from(Base::File, elf, mapping)
    }

    pub(crate) fn of_kernel(elf: Elf, mapping: &Mapping, anchor: &str) -> Option<Self> {
        let base = Base::Address(elf.address_of(anchor)?);
        Some(Self::counting_from(base, elf, mapping))
    }

    pub(crate) fn of_module(mut elf: Elf, mapping: &Mapping) -> Self {
        elf.lay_out_as_module();
        Self::counting_from(Base::Address(Vaddr(0)), elf, mapping)
    }

    fn counting_from(base: Base, elf: Elf, mapping: &Mapping) -> Self {
        Self {
            elf,
            mapping: mapping.clone(),
            base,
            debug_info: OnceCell::new(),
            go_table: OnceCell::new(),
            lacks_names: Cell::new(false),
            told_of_stripping: Cell::new(false),
        }
    }

    pub(crate) fn vaddr(&self, offset: FileOffset) -> Option<Vaddr> {
        match self.base {
            Base::File => self.elf.vaddr(offset),
            Base::Address(base) => base.0.checked_add(offset.0).map(Vaddr),
        }
    }

    pub(crate) fn offset(&self, vaddr: Vaddr) -> Option<FileOffset> {
        match self.base {
            Base::File => self.elf.position(vaddr).map(|(offset, _)| offset),
            Base::Address(base) => vaddr.0.checked_sub(base.0).map(FileOffset),
        }
    }

    /// Up to `size` bytes, as far as their segment goes.
    pub(crate) fn code(&self, offset: FileOffset, size: u64) -> Result<Vec<u8>, Miss> {
        if !self.elf.has_code() {
            return Err(Miss::NoCode);
        }
        let position = self
            .vaddr(offset)
            .and_then(|vaddr| self.elf.position(vaddr));
        let (position, left) = position.ok_or(Miss::OutsideSegments)?;
        self.elf
            .peek(position, size, left)
            .map_err(|_| Miss::BadFile)
    }

    /// The source line of an address, then the call site of each function that it was inlined into.
    pub(crate) fn frames(&self, vaddr: Vaddr, finder: &Finder) -> Vec<Frame> {
        let go_table = (!self.elf.has_dwarf())
            .then(|| self.go_table(finder))
            .flatten();
        let from_dwarf = || Some(self.debug_info(finder).ok()?.frames(vaddr, finder));
        let from_go = go_table.and_then(|table| table.frames(&self.elf, vaddr));
        from_go.or_else(from_dwarf).unwrap_or_default()
    }

    pub(crate) fn go_table(&self, finder: &Finder) -> Option<&GoTable> {
        let tell = |error: anyhow::Error| {
            let path = self.mapping.path.display();
            finder.notices.tell(format!(
                "cannot read Go's function table in {path}: {error:#}"
            ));
            None
        };
        self.go_table
            .get_or_init(|| GoTable::load(&self.elf).unwrap_or_else(tell))
            .as_ref()
    }

    /// Its separate debug file, if that is on this machine and has a section of this name.
    pub(crate) fn debug_file_with(&self, name: &str, finder: &Finder) -> Option<Elf> {
        finder.debug_file(&self.elf, &self.mapping, &|it| it.section(name).is_some())
    }

    /// Servers have the vDSO only as a part of the kernel's package, which is slow to unpack.
    fn download_debug_file(&self, finder: &Finder) -> Option<Elf> {
        let is_file = matches!(self.base, Base::File) && self.mapping.path.is_absolute();
        is_file.then(|| finder.downloaded_debug_file(&self.elf, &self.mapping))?
    }

    /// Says once that the file is stripped, and how to get what it lacks.
    fn tell_of_stripping(&self, finder: &Finder) {
        let cure = match self.elf.build_id {
            Some(_) => "install its debug package, or use --symfs or DEBUGINFOD_URLS",
            None => "build it with -g, and do not strip it",
        };
        if !self.told_of_stripping.replace(true) {
            let path = self.mapping.path.display();
            let message = format!("{path} is stripped and has no debug information; {cure}");
            finder.notices.tell_missing(message);
        }
    }

    pub(crate) fn debug_info(&self, finder: &Finder) -> Result<&DebugInfo, Miss> {
        self.debug_info
            .get_or_init(|| self.load_debug_info(finder))
            .as_ref()
            .map_err(|miss| *miss)
    }

    /// Its DWARF, if that is on this machine. Having none is not worth a notice here.
    pub(crate) fn local_debug_info(&self, finder: &Finder) -> Option<&DebugInfo> {
        let separate = || finder.debug_file(&self.elf, &self.mapping, &Elf::has_dwarf);
        let is_here =
            self.debug_info.get().is_some() || self.elf.has_dwarf() || separate().is_some();
        is_here.then(|| self.debug_info(finder).ok())?
    }

    fn load_debug_info(&self, finder: &Finder) -> Result<DebugInfo, Miss> {
        // Its DWARF would be wrong without its relocations.
        if self.elf.is_relocatable {
            return Err(Miss::NoDebugInfo);
        }
        let path = self.mapping.path.display();
        let separate;
        let elf = if self.elf.has_dwarf() {
            &self.elf
        } else {
            let downloaded = || self.download_debug_file(finder).filter(Elf::has_dwarf);
            let local = finder.debug_file(&self.elf, &self.mapping, &Elf::has_dwarf);
            separate = local.or_else(downloaded);
            separate.as_ref().ok_or_else(|| {
                let message = || format!("{path} has no debug information; build it with -g");
                match self.elf.has_symtab() {
                    true => finder.notices.tell_missing(message()),
                    false => self.tell_of_stripping(finder),
                }
                Miss::NoDebugInfo
            })?
        };
        DebugInfo::load(elf, &self.mapping, finder).map_err(|error| {
            finder
                .notices
                .tell(format!("cannot read the DWARF of {path}: {error:#}"));
            Miss::BadFile
        })
    }
}

/// A debug file keeps the code segment's address but not its place in the binary. The mapping
/// gives that, since it starts at the segment's first page. With several it cannot be told which.
fn place_hollow_segments(elf: &mut Elf, mapping: &Mapping) {
    const PAGE: u64 = 4096;
    elf.segments.retain(|segment| segment.executable);
    let length = mapping.range.end.0.saturating_sub(mapping.range.start.0);
    match elf.segments.as_mut_slice() {
        [code] => {
            let lead = code.vaddr.0 % PAGE;
            code.offset = FileOffset(mapping.offset.0.saturating_add(lead));
            code.size = length.saturating_sub(lead);
            // Larger pages, or a mapping of part of the segment, would shift every symbol.
            if lead.saturating_add(code.memory_size).div_ceil(PAGE) != length / PAGE {
                elf.segments.clear();
            }
        }
        _ => elf.segments.clear(),
    }
}
