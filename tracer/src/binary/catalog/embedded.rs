//! Finds an ELF file that was mapped from inside another file, such as a library that is stored
//! uncompressed in a zip archive.

use std::ops::Range;

use foldhash::HashMap;

use super::reference::Identity;
use crate::binary::elf::Elf;
use crate::binary::files::Contents;
use crate::binary::find::search::Finder;
use crate::model::{BuildId, Mapping};

/// A file can be mapped only if it starts on a page boundary.
const PAGE: u64 = 4096;
const LARGEST_PAGE: u64 = 64 << 10;
/// How many pages of one file are looked at for ELF headers: those of 512 MiB.
const MAX_PAGES: u64 = 1 << 17;
const MAX_REMEMBERED: usize = 1 << 16;

/// An ELF file inside another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Embedded {
    /// Its offset in the outer file.
    pub start: u64,
    pub build_id: Option<BuildId>,
}

/// What has been found out about each mapped file.
#[derive(Default)]
pub(crate) struct Containers(HashMap<Identity, Container>);

#[derive(Default)]
struct Container {
    /// By the mapping's offset.
    answers: HashMap<u64, Option<Embedded>>,
    pages_read: u64,
}

impl Containers {
    /// The inner file that a mapping shows. `None` if it shows the mapped file's own code.
    pub(crate) fn look_inside(
        &mut self,
        file: &Identity,
        mapping: &Mapping,
        finder: &Finder,
    ) -> Option<Embedded> {
        let offset = mapping.offset.0;
        if offset == 0 {
            return None;
        }
        if self.0.len() > MAX_REMEMBERED {
            self.0.clear();
        }
        let Container {
            answers,
            pages_read,
        } = self.0.entry(file.clone()).or_default();
        *answers
            .entry(offset)
            .or_insert_with(|| search(mapping, finder, pages_read))
    }
}

/// The ELF file that starts at an offset of the mapped file.
pub(crate) fn open(mapping: &Mapping, start: u64, finder: &Finder) -> Option<Elf> {
    parse_at(&finder.mapped_file(mapping)?, start)
}

fn parse_at(outer: &Contents, start: u64) -> Option<Elf> {
    let Contents::File(file) = outer else {
        return None;
    };
    let magic = outer.read(start, 4).ok()?;
    (magic == object::elf::ELFMAG).then(|| Elf::parse(Contents::Tail(file.clone(), start)).ok())?
}

/// Goes back from the mapped offset to the nearest ELF header that has code there.
fn search(mapping: &Mapping, finder: &Finder, pages_read: &mut u64) -> Option<Embedded> {
    let (outer, offset) = (finder.mapped_file(mapping)?, mapping.offset.0);
    let code = |elf: &Elf| -> Vec<Range<u64>> {
        let segments = elf.segments.iter().filter(|it| it.executable);
        segments
            .map(|it| it.offset.0..it.offset.0.saturating_add(it.size))
            .collect()
    };
    let starts_here = |code: &Range<u64>| code.start.wrapping_sub(offset) < LARGEST_PAGE;
    if offset >= outer.len().ok()?
        || parse_at(&outer, 0).is_some_and(|elf| code(&elf).iter().any(starts_here))
    {
        return None;
    }
    let length = mapping.range.end.0.saturating_sub(mapping.range.start.0);
    let pages = (1..=offset / PAGE)
        .rev()
        .take((MAX_PAGES - *pages_read) as usize);
    pages.map(|page| page * PAGE).find_map(|start| {
        *pages_read += 1;
        let (elf, into) = (parse_at(&outer, start)?, offset - start);
        let is_mapped =
            |code: &Range<u64>| into < code.end && code.start < into.saturating_add(length);
        let build_id = elf.build_id;
        code(&elf)
            .iter()
            .any(is_mapped)
            .then_some(Embedded { start, build_id })
    })
}
