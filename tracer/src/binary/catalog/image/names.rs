//! Fills a binary's symbol table from the best source that it has.

use std::ops::Range;

use anyhow::Result;

use super::Image;
use crate::binary::elf::Elf;
use crate::binary::elf::definition::{Binding, Definition, Name};
use crate::binary::find::search::Finder;
use crate::binary::symbols::table::SymbolTable;
use crate::model::Vaddr;

impl Image {
    pub(crate) fn symbols(&self, finder: &Finder) -> SymbolTable {
        let mut table = SymbolTable::default();
        let named = self.add_functions(&mut table, finder);
        table.sort();
        if let Err(error) = named.and_then(|()| self.add_stubs(&mut table)) {
            let path = self.mapping.path.display();
            finder
                .notices
                .tell(format!("cannot read the symbols of {path}: {error:#}"));
        }
        table
    }

    /// Says once that this file lacks names, if stripping is the cause.
    pub(crate) fn explain_missing_name(&self, finder: &Finder) {
        if self.lacks_names.get() {
            self.tell_of_stripping(finder);
        }
    }

    fn add_functions(&self, table: &mut SymbolTable, finder: &Finder) -> Result<()> {
        let (elf, mapping) = (&self.elf, &self.mapping);
        // `strip -x` leaves a table without the local functions, so a debug file is preferred.
        let is_better =
            |debug: &Elf| debug.has_symtab() && (debug.has_dwarf() || !elf.has_symtab());
        if !(elf.has_symtab() && elf.has_dwarf())
            && let Some(debug) = finder.debug_file(elf, mapping, &is_better)
        {
            return self.add_listed(table, &debug);
        }
        self.add_listed(table, elf)?;
        if elf.has_symtab() {
            return Ok(());
        }
        if let Some(go) = self.go_table(finder) {
            go.functions()
                .for_each(|(name, range)| self.add_given(table, name, range));
        } else if let Some(mini) = elf.mini_debug_info()? {
            let names = mini.symbol_names()?;
            mini.code_symbols(&names, &mut |symbol| {
                if let Name::Listed(offset) = symbol.name {
                    let name = Name::Given(&names.name(offset));
                    self.add(table, Definition { name, ..symbol });
                }
            })?;
        } else if elf.has_dwarf() {
            let mut add = |name: &[u8], range| self.add_given(table, name, range);
            self.debug_info(finder)?.functions(finder, &mut add)?;
        } else if let Some(debug) = self.download_debug_file(finder).filter(Elf::has_symtab) {
            *table = SymbolTable::default();
            self.add_listed(table, &debug)?;
        } else {
            self.lacks_names.set(mapping.path.is_absolute());
        }
        Ok(())
    }

    fn add(&self, table: &mut SymbolTable, symbol: Definition) {
        if let Some(offset) = self.offset(Vaddr(symbol.start)) {
            table.add(offset, symbol);
        }
    }

    fn add_listed(&self, table: &mut SymbolTable, elf: &Elf) -> Result<()> {
        let names = elf.symbol_names()?;
        elf.code_symbols(&names, &mut |symbol| self.add(table, symbol))?;
        table.listed = names;
        Ok(())
    }

    fn add_given(&self, table: &mut SymbolTable, name: &[u8], addresses: Range<u64>) {
        let function = Definition {
            name: Name::Given(name),
            start: addresses.start,
            size: addresses.end.saturating_sub(addresses.start),
            limit: addresses.end,
            binding: Binding::Local,
        };
        self.add(table, function);
    }

    fn add_stubs(&self, table: &mut SymbolTable) -> Result<()> {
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
            self.add(table, stub);
        }
        table.sort();
        Ok(())
    }
}
