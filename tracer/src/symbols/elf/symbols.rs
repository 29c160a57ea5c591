//! The code symbols of an ELF file.

use anyhow::{Context, Result};
use object::read::elf::{FileHeader, Sym};
use object::{LittleEndian, elf};

use super::{Elf, Elf32, Elf64, LE, Section, entries};
use crate::model::Vaddr;
use crate::symbols::table::{Binding, Definition};

/// The longest name that is read.
const MAX_NAME: usize = 64 << 10;

impl Elf {
    /// Whether the file has all its symbols, and not only the dynamic ones.
    pub fn has_symtab(&self) -> bool {
        self.sections
            .iter()
            .any(|section| section.kind == elf::SHT_SYMTAB)
    }

    /// Calls `each` with every function and code label, by its ELF address.
    pub fn code_symbols(&self, each: &mut dyn FnMut(Definition)) -> Result<()> {
        let table = |kind| self.sections.iter().find(|section| section.kind == kind);
        match table(elf::SHT_SYMTAB).or_else(|| table(elf::SHT_DYNSYM)) {
            Some(table) if self.is_64 => self.code_symbols_as::<Elf64>(table, each),
            Some(table) => self.code_symbols_as::<Elf32>(table, each),
            None => Ok(()),
        }
    }

    /// The address of a symbol in the code.
    pub fn address_of(&self, name: &str) -> Option<Vaddr> {
        let mut found = None;
        let mut look = |symbol: Definition| {
            if symbol.name == name.as_bytes() {
                found = Some(Vaddr(symbol.start));
            }
        };
        self.code_symbols(&mut look).ok().and(found)
    }

    fn code_symbols_as<H: FileHeader<Endian = LittleEndian>>(
        &self,
        table: &Section,
        each: &mut dyn FnMut(Definition),
    ) -> Result<()> {
        let strings = self.read(self.linked(table)?)?;
        for symbol in entries::<H::Sym>(&self.read(table)?) {
            let section = self.sections.get(usize::from(symbol.st_shndx(LE)));
            let Some(section) = section.filter(|section| section.has(elf::SHF_EXECINSTR)) else {
                continue;
            };
            let name = name_at(&strings, symbol.st_name(LE));
            let binding = match (symbol.st_type(), symbol.st_bind()) {
                (elf::STT_FUNC | elf::STT_GNU_IFUNC, elf::STB_WEAK) => Binding::Weak,
                (elf::STT_FUNC | elf::STT_GNU_IFUNC, elf::STB_LOCAL) => Binding::Local,
                (elf::STT_FUNC | elf::STT_GNU_IFUNC, _) => Binding::Global,
                // `$x` and its like mark code and data for disassemblers, and name nothing.
                (elf::STT_NOTYPE, _) if !name.contains(&b'$') && !name.starts_with(b".") => {
                    Binding::Label
                }
                _ => continue,
            };
            let base = if self.is_relocatable {
                section.vaddr.0
            } else {
                0
            };
            each(Definition {
                // `memcpy@@GLIBC_2.14` is `memcpy`.
                name: name.split(|&byte| byte == b'@').next().unwrap_or(name),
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

pub(super) fn name_at(strings: &[u8], offset: u32) -> &[u8] {
    let rest = strings.get(offset as usize..).unwrap_or_default();
    let rest = &rest[..rest.len().min(MAX_NAME)];
    std::ffi::CStr::from_bytes_until_nul(rest).map_or(rest, |name| name.to_bytes())
}
