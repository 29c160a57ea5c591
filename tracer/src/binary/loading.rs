//! Loads a binary's file and its symbol table when they are first needed.

use super::image::Image;
use super::table::SymbolTable;
use super::{Binary, BinaryKind, Miss, embedded, kernel};
use crate::model::{Mapping, Origin};

impl Binary {
    pub(super) fn image(&self) -> Result<&Image, Miss> {
        if let Some(image) = self.image.get() {
            return Ok(image);
        }
        while let Some(mapping) = self.mappings.borrow().get(self.failures.get()) {
            // A file that the capture does not hold open may have to be downloaded.
            if !matches!(mapping.origin, Origin::Opened(_)) && self.defers_names() {
                return Err(Miss::NoFile);
            }
            match self.find_image(mapping) {
                Ok(image) => return Ok(self.image.get_or_init(|| image)),
                Err(miss) => self.last_failure.set(miss),
            }
            self.failures.update(|count| count + 1);
        }
        Err(self.last_failure.get())
    }

    fn find_image(&self, mapping: &Mapping) -> Result<Image, Miss> {
        let (finder, description) = (&self.finder, &self.description);
        let vmlinux = || {
            let anchor = description.anchor.as_deref()?;
            Image::of_kernel(finder.vmlinux(description.build_id?)?, mapping, anchor)
        };
        Ok(match self.kind() {
            BinaryKind::File if description.start != 0 => {
                let inner = embedded::open(mapping, description.start, finder);
                let inner = inner.filter(|elf| elf.build_id == description.build_id);
                Image::new(inner.ok_or(Miss::NoFile)?, mapping)
            }
            BinaryKind::File => {
                Image::new(finder.binary(mapping, description.is_outdated())?, mapping)
            }
            BinaryKind::Vdso => Image::new(finder.vdso(mapping)?, mapping),
            BinaryKind::Kernel => vmlinux().ok_or(Miss::NoCode)?,
            BinaryKind::Module => {
                Image::of_module(finder.module(mapping).ok_or(Miss::NoCode)?, mapping)
            }
            BinaryKind::Generated | BinaryKind::JitDump => return Err(Miss::NoCode),
        })
    }

    pub(super) fn table(&self) -> Result<&SymbolTable, Miss> {
        let table = match self.table.get() {
            Some(table) => table,
            None if self.defers_names() => return Err(Miss::NoSymbol),
            None => {
                let table = self.read_table()?;
                self.table.get_or_init(|| table)
            }
        };
        table.as_ref().map_err(|miss| *miss)
    }

    /// The outer error is not final, since a later mapping may yet lead to the file.
    pub(super) fn read_table(&self) -> Result<Result<SymbolTable, Miss>, Miss> {
        match self.image() {
            Ok(image) => Ok(Ok(image.symbols(&self.finder))),
            Err(_) if self.is_kernel() => {
                let mappings = self.mappings.borrow();
                let live = mappings
                    .first()
                    .filter(|it| !matches!(it.origin, Origin::Recorded));
                Ok(kernel::symbols(&self.description, live, &self.finder))
            }
            Err(miss) => Err(miss),
        }
    }
}
