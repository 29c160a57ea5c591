//! Loads the units that `-gsplit-dwarf` leaves out of a binary, from a `.dwp` or from `.dwo` files.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use addr2line::SplitDwarfLoad;
use anyhow::Result;
use gimli::{DwarfPackage, DwoId, Reader, Section, SectionId};

use super::pages::{PagedDwarf, PagedReader};
use crate::binary::elf::Elf;
use crate::binary::find::search::Finder;
use crate::model::Mapping;

/// Where one binary's split units come from.
pub(crate) struct SplitUnits {
    /// The file with the skeleton units.
    skeletons: Elf,
    mapping: Mapping,
    packages: OnceCell<Vec<DwarfPackage<PagedReader>>>,
}

impl SplitUnits {
    pub(crate) fn new(skeletons: &Elf, mapping: &Mapping) -> Self {
        Self {
            skeletons: skeletons.clone(),
            mapping: mapping.clone(),
            packages: OnceCell::new(),
        }
    }

    /// DWARF whose first unit is the wanted one. If there is none, a notice says why.
    pub(crate) fn load(
        &self,
        wanted: &SplitDwarfLoad<PagedReader>,
        finder: &Finder,
    ) -> Option<PagedDwarf> {
        let (id, parent) = (wanted.dwo_id, &*wanted.parent);
        let packages = self.packages.get_or_init(|| {
            let found = finder.packages(&self.skeletons, &self.mapping);
            let load = |elf| {
                DwarfPackage::load(
                    |id| split_section(&elf, id),
                    PagedReader::of_bytes(Vec::new()),
                )
            };
            found.filter_map(|elf| load(elf).ok()).collect()
        });
        let packed = packages.iter().find_map(|it| it.find_cu(id, parent).ok()?);
        if packed.is_some() {
            return packed;
        }
        let [folder, name] = [&wanted.comp_dir, &wanted.path].map(|text| {
            let bytes = text.as_ref().and_then(|it| it.to_slice().ok());
            PathBuf::from(OsStr::from_bytes(&bytes.unwrap_or_default()))
        });
        let mut why = "was not found";
        for elf in finder.split_files(&folder, &name, &self.mapping) {
            match unit_in(&elf, id, parent) {
                Ok(Some(dwarf)) => return Some(dwarf),
                Ok(None) => why = "is from another build",
                Err(_) => why = "is damaged",
            }
        }
        finder.notices.tell_missing(format!(
            "no inlined frames for a part of {}: its split DWARF in {} {why}; put that file, or the \
             binary's .dwp, beside the binary or in a folder for --symfs",
            self.mapping.path.display(),
            folder.join(name).display()
        ));
        None
    }
}

/// The DWARF of a `.dwo`, from the unit with this ID on. Type units may come before it.
fn unit_in(elf: &Elf, id: DwoId, parent: &PagedDwarf) -> Result<Option<PagedDwarf>> {
    let mut dwarf = PagedDwarf::load(|id| split_section(elf, id))?;
    dwarf.make_dwo(parent);
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let start = header.offset().0;
        if dwarf.unit(header).is_ok_and(|unit| unit.dwo_id == Some(id)) {
            let mut units = dwarf.debug_info.reader().clone();
            units.skip(start)?;
            dwarf.debug_info = units.into();
            return Ok(Some(dwarf));
        }
    }
    Ok(None)
}

/// gcc gives each type unit a section of its own, so all sections of the name are joined.
fn split_section(elf: &Elf, id: SectionId) -> Result<PagedReader> {
    let mut bytes = Vec::new();
    for section in id
        .dwo_name()
        .into_iter()
        .flat_map(|name| elf.sections_called(name))
    {
        bytes.append(&mut elf.read(section)?);
        crate::binary::files::check_size(bytes.len() as u64)?;
    }
    Ok(PagedReader::of_bytes(bytes))
}
