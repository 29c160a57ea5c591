//! A binary's ELF file once it has been found: its addresses, code, symbols and DWARF.

use std::cell::OnceCell;

use super::Miss;
use super::dwarf::DebugInfo;
use super::elf::Elf;
use super::search::Finder;
use super::table::{Binding, Definition, Name, SymbolTable};
use crate::model::{FileOffset, Mapping, Vaddr};

/// What a place in the binary counts from.
#[derive(Clone, Copy, Debug)]
enum Base {
    /// The start of the file.
    File,
    /// An address: the kernel's anchor symbol, or the start of a module.
    Address(Vaddr),
}

pub struct Image {
    pub elf: Elf,
    /// The mapping that led to it, which says where its debug files may be.
    mapping: Mapping,
    base: Base,
    debug_info: OnceCell<Result<DebugInfo, Miss>>,
}

impl Image {
    pub fn new(mut elf: Elf, mapping: &Mapping) -> Self {
        if !elf.has_code() {
            place_hollow_segments(&mut elf, mapping);
        }
        Self {
            elf,
            mapping: mapping.clone(),
            base: Base::File,
            debug_info: OnceCell::new(),
        }
    }

    pub fn of_kernel(elf: Elf, mapping: &Mapping, anchor: &str) -> Option<Self> {
        let base = Base::Address(elf.address_of(anchor)?);
        Some(Self {
            elf,
            mapping: mapping.clone(),
            base,
            debug_info: OnceCell::new(),
        })
    }

    pub fn of_module(mut elf: Elf, mapping: &Mapping) -> Self {
        elf.lay_out_as_module();
        Self {
            elf,
            mapping: mapping.clone(),
            base: Base::Address(Vaddr(0)),
            debug_info: OnceCell::new(),
        }
    }

    pub fn vaddr(&self, offset: FileOffset) -> Option<Vaddr> {
        match self.base {
            Base::File => self.elf.vaddr(offset),
            Base::Address(base) => base.0.checked_add(offset.0).map(Vaddr),
        }
    }

    pub fn offset(&self, vaddr: Vaddr) -> Option<FileOffset> {
        match self.base {
            Base::File => self.elf.position(vaddr).map(|(offset, _)| offset),
            Base::Address(base) => vaddr.0.checked_sub(base.0).map(FileOffset),
        }
    }

    /// Up to `size` bytes, as far as their segment goes.
    pub fn code(&self, offset: FileOffset, size: u64) -> Result<Vec<u8>, Miss> {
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

    pub fn symbols(&self, finder: &Finder) -> SymbolTable {
        let is_stripped = !self.elf.has_symtab();
        let debug =
            is_stripped.then(|| finder.debug_file(&self.elf, &self.mapping, Elf::has_symtab));
        let debug = debug.flatten();
        let mut table = SymbolTable::default();
        if let Err(error) = self.fill(&mut table, debug.as_ref().unwrap_or(&self.elf)) {
            let path = self.mapping.path.display();
            finder
                .notices
                .tell(format!("cannot read the symbols of {path}: {error:#}"));
        }
        table
    }

    /// Adds the functions that `named` lists, and this file's PLT stubs.
    fn fill(&self, table: &mut SymbolTable, named: &Elf) -> anyhow::Result<()> {
        let add = |table: &mut SymbolTable, symbol: Definition| {
            if let Some(offset) = self.offset(Vaddr(symbol.start)) {
                table.add(offset, symbol);
            }
        };
        let names = named.symbol_names()?;
        named.code_symbols(&names, &mut |symbol| add(table, symbol))?;
        table.listed = names;
        table.sort();

        let mut stubs = Vec::new();
        let resolvers = |vaddr| table.name_of(self.offset(vaddr)?);
        self.elf.plt_stubs(&resolvers, &mut |name, addresses| {
            stubs.push((name, addresses))
        })?;
        for (name, addresses) in stubs {
            let stub = Definition {
                name: Name::Given(&name),
                start: addresses.start,
                size: 0,
                limit: addresses.end,
                binding: Binding::Stub,
            };
            add(table, stub);
        }
        table.sort();
        Ok(())
    }

    pub fn debug_info(&self, finder: &Finder) -> Result<&DebugInfo, Miss> {
        self.debug_info
            .get_or_init(|| self.load_debug_info(finder))
            .as_ref()
            .map_err(|miss| *miss)
    }

    fn load_debug_info(&self, finder: &Finder) -> Result<DebugInfo, Miss> {
        // Its DWARF would be wrong without its relocations.
        if self.elf.is_relocatable {
            return Err(Miss::NoDebugInfo);
        }
        let has_dwarf = |elf: &Elf| elf.section(".debug_info").is_some();
        let path = self.mapping.path.display();
        let separate;
        let elf = if has_dwarf(&self.elf) {
            &self.elf
        } else {
            separate = finder.debug_file(&self.elf, &self.mapping, has_dwarf);
            separate.as_ref().ok_or_else(|| {
                finder
                    .notices
                    .tell_missing(format!("{path} has no debug information"));
                Miss::NoDebugInfo
            })?
        };
        DebugInfo::load(elf, finder.supplement(elf, &self.mapping).as_ref()).map_err(|error| {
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
