//! Loads a binary's file and its symbol table when they are first needed.

use super::image::Image;
use super::{embedded, kernel, twins};
use crate::binary::symbols::name_list;
use crate::binary::symbols::table::SymbolTable;
use crate::binary::{Binary, BinaryKind, Miss};
use crate::model::{Mapping, Origin};

impl Binary {
    pub(crate) fn image(&self) -> Result<&Image, Miss> {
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
            let elf = finder.vmlinux(description.build_id?)?;
            Image::of_kernel(elf, mapping, kernel::anchor_of(description, finder)?)
        };
        Ok(match self.kind() {
            BinaryKind::File if description.start != 0 => {
                let inner = embedded::open(mapping, description.start, finder);
                let inner = inner.filter(|elf| elf.build_id == description.build_id);
                Image::new(inner.ok_or(Miss::NoFile)?, mapping)
            }
            BinaryKind::File => {
                let elf = finder.binary(mapping, description.is_outdated())?;
                if twins::contradicts(&elf, &self.witnesses.borrow()) {
                    finder.notices.tell(format!(
                        "no symbols for {}: other code than the file's ran under its build ID; \
                         select one version with --where or --since, and give its file to --symfs",
                        self.name()
                    ));
                    return Err(Miss::WrongBuild);
                }
                Image::new(elf, mapping)
            }
            BinaryKind::Vdso => Image::new(finder.vdso(mapping)?, mapping),
            BinaryKind::Kernel => vmlinux().ok_or(Miss::NoCode)?,
            BinaryKind::Module => {
                Image::of_module(finder.module(mapping).ok_or(Miss::NoCode)?, mapping)
            }
            BinaryKind::Generated | BinaryKind::JitDump => return Err(Miss::NoCode),
        })
    }

    pub(crate) fn table(&self) -> Result<&SymbolTable, Miss> {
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
    pub(crate) fn read_table(&self) -> Result<Result<SymbolTable, Miss>, Miss> {
        let listed = || {
            let mapping = self.mapping().filter(|_| self.kind() == BinaryKind::File)?;
            let is_recorded = matches!(mapping.origin, Origin::Recorded);
            is_recorded.then(|| self.finder.name_list(&mapping).map(name_list::read))?
        };
        match self.image() {
            Ok(image) => {
                let table = image.symbols(&self.finder);
                let is_poor = image.lacks_names.get() || !image.elf.has_code();
                Ok(Ok(is_poor.then(listed).flatten().unwrap_or(table)))
            }
            Err(_) if self.is_kernel() => {
                let mappings = self.mappings.borrow();
                let live = mappings
                    .first()
                    .filter(|it| !matches!(it.origin, Origin::Recorded));
                Ok(kernel::symbols(&self.description, live, &self.finder))
            }
            Err(miss) => listed().map(Ok).ok_or(miss),
        }
    }
}
