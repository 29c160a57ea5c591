//! The code symbols of an ELF file.

use anyhow::{Context, Result};
use object::read::elf::{FileHeader, Sym};
use object::{LittleEndian, elf};

use super::definition::{Binding, Definition, Name};
use super::{Elf, Elf32, Elf64, LE, Section, Strings, entries};
use crate::model::Vaddr;

impl Elf {
    /// Whether the file has all its symbols, and not only the dynamic ones.
    pub(crate) fn has_symtab(&self) -> bool {
        self.sections
            .iter()
            .any(|section| section.kind == elf::SHT_SYMTAB)
    }

    fn symbol_section(&self) -> Option<&Section> {
        let table = |kind| self.sections.iter().find(|section| section.kind == kind);
        table(elf::SHT_SYMTAB).or_else(|| table(elf::SHT_DYNSYM))
    }

    /// How many bytes its symbols and their names take.
    pub(crate) fn size_of_symbols(&self) -> u64 {
        let table = self.symbol_section();
        let names = table.and_then(|it| self.linked(it).ok());
        let sizes = table.into_iter().chain(names).map(|it| it.size);
        sizes.fold(0, u64::saturating_add)
    }

    /// The table that the names of [`Self::code_symbols`] are listed in.
    pub(crate) fn symbol_names(&self) -> Result<Strings> {
        match self.symbol_section() {
            Some(table) => Strings::new(self, self.linked(table)?),
            None => Ok(Strings::default()),
        }
    }

    /// Calls `each` with every function and code label, by its ELF address.
    pub(crate) fn code_symbols(
        &self,
        names: &Strings,
        each: &mut dyn FnMut(Definition),
    ) -> Result<()> {
        match self.symbol_section() {
            Some(table) if self.is_64 => self.code_symbols_as::<Elf64>(table, names, each),
            Some(table) => self.code_symbols_as::<Elf32>(table, names, each),
            None => Ok(()),
        }
    }

    /// The address of a symbol in the code.
    pub(crate) fn address_of(&self, name: &str) -> Option<Vaddr> {
        let names = self.symbol_names().ok()?;
        let names = names.loaded().unwrap_or(names);
        let mut found = None;
        let mut look = |symbol: Definition| {
            if matches!(symbol.name, Name::Listed(at) if *names.name(at) == *name.as_bytes()) {
                found = Some(Vaddr(symbol.start));
            }
        };
        self.code_symbols(&names, &mut look).ok().and(found)
    }

    fn code_symbols_as<H: FileHeader<Endian = LittleEndian>>(
        &self,
        table: &Section,
        names: &Strings,
        each: &mut dyn FnMut(Definition),
    ) -> Result<()> {
        // `$x` and its like mark code and data for disassemblers, and name nothing.
        let is_label = |name: &[u8]| !name.contains(&b'$') && !name.starts_with(b".");
        for symbol in entries::<H::Sym>(&self.read(table)?) {
            let section = self.sections.get(usize::from(symbol.st_shndx(LE)));
            let Some(section) = section.filter(|section| section.has(elf::SHF_EXECINSTR)) else {
                continue;
            };
            let name = symbol.st_name(LE);
            let binding = match (symbol.st_type(), symbol.st_bind()) {
                (elf::STT_FUNC | elf::STT_GNU_IFUNC, elf::STB_WEAK) => Binding::Weak,
                (elf::STT_FUNC | elf::STT_GNU_IFUNC, elf::STB_LOCAL) => Binding::Local,
                (elf::STT_FUNC | elf::STT_GNU_IFUNC, _) => Binding::Global,
                (elf::STT_NOTYPE, _) if is_label(&names.name(name)) => Binding::Label,
                _ => continue,
            };
            let base = if self.is_relocatable {
                section.vaddr.0
            } else {
                0
            };
            each(Definition {
                name: Name::Listed(name),
                start: base.wrapping_add(symbol.st_value(LE).into()),
                size: symbol.st_size(LE).into(),
                limit: section.addresses().end,
                binding,
            });
        }
        Ok(())
    }

    pub(super) fn linked(&self, section: &Section) -> Result<&Section> {
        self.sections
            .get(section.link as usize)
            .context("a section links to no other")
    }
}
