//! Finds the functions that use computed goto, as interpreters do.
//!
//! In position-independent code, the dynamic linker fills in their tables of labels. BOLT 19 fails
//! on those relocations, and no BOLT updates them where they are packed.

use std::collections::BTreeSet;

use anyhow::Result;
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, ReadCache, Relocation};
use object::{RelocationTarget, SectionKind};

use crate::binary::open_regular;
use crate::model::Vaddr;
use crate::optimize::Build;

pub(super) struct Labelled {
    /// The functions into the middle of which the data points.
    pub functions: BTreeSet<String>,
    /// Whether the relocations of those pointers are packed.
    pub are_packed: bool,
}

pub(super) fn find(build: &Build) -> Result<Labelled> {
    let cache = ReadCache::new(open_regular(&build.file.real_path)?);
    let file = object::File::parse(&cache)?;
    let function = |(_, relocation): (u64, Relocation)| {
        let RelocationTarget::Symbol(index) = relocation.target() else {
            return None;
        };
        let base = file.symbol_by_index(index).ok()?;
        let section = file.section_by_index(base.section_index()?).ok()?;
        let is_pointer = section.kind() == SectionKind::Text && relocation.size() == 64;
        let label = Vaddr(base.address().wrapping_add_signed(relocation.addend()));
        let offset = build.binary.offset(label).ok().filter(|_| is_pointer)?;
        let symbol = build.binary.symbol(offset).ok()?;
        (symbol.range.start != offset).then(|| super::whole(&symbol.linkage_name).into())
    };
    // In code at a fixed address, a `switch` has such a table too, and BOLT can update both.
    let data = file
        .sections()
        .filter(|_| file.kind() == ObjectKind::Dynamic);
    let data = data.filter(|it| it.kind() == SectionKind::Data);
    let functions = data
        .flat_map(|it| it.relocations())
        .filter_map(function)
        .collect();
    Ok(Labelled {
        functions,
        are_packed: file.section_by_name(".relr.dyn").is_some(),
    })
}
