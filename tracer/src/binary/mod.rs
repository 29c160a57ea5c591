//! Binaries: finding their files, and reading their symbols, code and DWARF.
//!
//! A [`Binary`] is one build of one file. It reads nothing before a question needs it.

mod catalog;
mod debug;
mod elf;
mod files;
mod find;
mod jit;
mod miss;
mod notices;
mod symbols;

use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::fmt;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use crate::model::{Arch, BuildId, FileOffset, Mapping, Origin, Vaddr};
use catalog::background::Deferral;
use catalog::image::Image;
use catalog::namesakes::{Compilations, Namesake};
use catalog::reference::Description;
use catalog::twins;
use find::search::Finder;
use jit::jitdump::JitDump;
use jit::map_source;
use jit::perf_map::PerfMap;
use symbols::table::SymbolTable;

pub(crate) use catalog::Catalog;
pub(crate) use catalog::background::NameReader;
pub(crate) use catalog::cache::CacheFile;
pub(crate) use catalog::cache_layout::CachePaths;
pub use catalog::identify::identify;
pub(crate) use catalog::identify::{digest_at, digest_of_mapped, give_own_id, segments_of};
pub(crate) use catalog::namesakes::split_compilation;
pub(crate) use catalog::naming::{NameRequest, PlaceNamer};
pub(crate) use catalog::reference::ProcessSerial;
pub use catalog::reference::{BinaryKind, BinaryRef};
pub(crate) use debug::compiler::{Compiler, Producer};
pub use debug::dwarf::Frame;
pub(crate) use debug::inline_stack::{InlineStacks, LineOffset};
pub(crate) use debug::pages::PagedDwarf;
pub(crate) use debug::pages::PagedReader;
pub(crate) use elf::Segment;
pub(crate) use files::open as open_regular;
pub(crate) use find::audience::Audience;
pub use find::debuginfod::Debuginfod;
pub(crate) use find::debuginfod::Download;
pub(crate) use find::key::OWN_LINKS;
pub use find::search::Search;
pub(crate) use find::search::without_deleted_mark;
pub(crate) use find::source::BinarySource;
pub(crate) use jit::perf_map::is_anonymous;
pub use miss::Miss;
pub(crate) use notices::Notices;
pub(crate) use symbols::demangle::name as demangled;
pub(crate) use symbols::kallsyms::module_name;
pub(crate) use symbols::name_path::{NamePattern, plain_parts};
pub use symbols::table::Symbol;

/// How many different paths to one build are tried.
const MAX_PATHS: usize = 16;

/// Names a [`Binary`] within one [`Symbolizer`](crate::process::Symbolizer) and its profiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BinaryId(u32);

impl BinaryId {
    /// The ID of the first binary. The one before it stands for unloaded binaries.
    pub(crate) const FIRST: Self = Self(1);

    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// Its number, in the order of the IDs.
    #[inline]
    pub(crate) fn index(self) -> u32 {
        self.0
    }
}

/// An executable, a library, the kernel, a module, or one process's generated code.
pub struct Binary {
    id: BinaryId,
    description: Arc<Description>,
    finder: Rc<Finder>,
    /// The mappings through which its file is looked for, in order.
    mappings: RefCell<Vec<Mapping>>,
    /// How many of `mappings` have been tried in vain.
    failures: Cell<usize>,
    last_failure: Cell<Miss>,
    /// Branches that its file must have.
    witnesses: RefCell<Vec<twins::Witness>>,
    image: OnceCell<Image>,
    table: OnceCell<Result<SymbolTable, Miss>>,
    deferral: Cell<Deferral>,
    unwind_ranges: OnceCell<Vec<Range<FileOffset>>>,
    namesake: Namesake,
    compilations: RefCell<Compilations>,
    /// Only generated code has one.
    perf_map: Option<Box<RefCell<PerfMap>>>,
    jit_dump: OnceCell<Option<Box<RefCell<JitDump>>>>,
}

impl fmt::Debug for Binary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Binary")
            .field(&self.id)
            .field(&self.name())
            .finish()
    }
}

impl Binary {
    fn new(
        id: BinaryId,
        description: Arc<Description>,
        perf_map: Option<map_source::Source>,
        finder: Rc<Finder>,
    ) -> Self {
        Self {
            id,
            description,
            mappings: RefCell::default(),
            failures: Cell::new(0),
            last_failure: Cell::new(Miss::NoCode),
            witnesses: RefCell::default(),
            image: OnceCell::new(),
            table: OnceCell::new(),
            deferral: Cell::default(),
            unwind_ranges: OnceCell::new(),
            namesake: Namesake::default(),
            compilations: RefCell::default(),
            jit_dump: OnceCell::new(),
            perf_map: perf_map.map(|source| Box::new(PerfMap::new(source, &finder).into())),
            finder,
        }
    }

    /// Keeps a mapping that may lead to the file, unless the file is already found or open.
    fn add_mapping(&self, mapping: &Mapping) {
        let is_open = |mapping: &Mapping| matches!(mapping.origin, Origin::Opened(_));
        let (mut known, failures) = (self.mappings.borrow_mut(), self.failures.get());
        if self.perf_map.is_some()
            || self.image.get().is_some()
            || known[failures..].iter().any(is_open)
        {
            return;
        }
        if is_open(mapping) {
            known.truncate(failures);
            known.push(mapping.clone());
        } else if known.len() < MAX_PATHS && known.iter().all(|it| it.path != mapping.path) {
            known.push(mapping.clone());
            // The capture failed to open this file just now. By the time that its names are
            // needed, descriptors may be free again and the cause no longer visible.
            if matches!(mapping.origin, Origin::Live) && mapping.inode.is_some() {
                self.finder.notices.blame_descriptor_limit();
            }
        }
    }

    /// A description of it that can be sent to another thread or symbolizer.
    pub fn to_ref(&self) -> BinaryRef {
        BinaryRef {
            description: self.description.clone(),
            mappings: self.mappings.borrow().as_slice().into(),
            perf_map: self
                .perf_map
                .as_ref()
                .map(|map| map.borrow().source.clone()),
        }
    }

    /// What sort of code it holds.
    pub fn kind(&self) -> BinaryKind {
        self.description.kind
    }

    /// Its ID.
    pub fn id(&self) -> BinaryId {
        self.id
    }

    /// The path under which it was first mapped, or a name such as `[vdso]`. Untrusted.
    pub fn name(&self) -> &str {
        &self.description.name
    }

    /// The last part of [`Self::name`].
    pub fn short_name(&self) -> &str {
        self.description.short_name()
    }

    /// The build ID that the stream gave for it.
    pub fn build_id(&self) -> Option<BuildId> {
        self.description.build_id
    }

    /// False for generated code without a jitdump, whose places are runtime addresses and whose names can change.
    pub(crate) fn has_file_offsets(&self) -> bool {
        self.kind() != BinaryKind::Generated
    }

    /// Whether a JIT made it. It then has no ELF file, and can gain functions at any time.
    pub(crate) fn is_generated(&self) -> bool {
        matches!(self.kind(), BinaryKind::Generated | BinaryKind::JitDump)
    }

    /// Whether this is the kernel or one of its modules.
    pub(crate) fn is_kernel(&self) -> bool {
        matches!(self.kind(), BinaryKind::Kernel | BinaryKind::Module)
    }

    /// Where it starts in the mapped file. That is zero unless it is inside another file.
    pub(crate) fn start_in_file(&self) -> u64 {
        self.description.start
    }

    /// A mapping of its file.
    pub(crate) fn mapping(&self) -> Option<Mapping> {
        self.mappings.borrow().last().cloned()
    }

    /// Its records, if it is a jitdump that can be read.
    pub(crate) fn jit_dump(&self) -> Option<RefMut<'_, JitDump>> {
        if self.kind() != BinaryKind::JitDump {
            return None;
        }
        let open = || {
            Some(Box::new(
                JitDump::open(&self.mapping()?, &self.finder)?.into(),
            ))
        };
        let mut dump = self.jit_dump.get_or_init(open).as_ref()?.borrow_mut();
        dump.catch_up(&self.finder);
        Some(dump)
    }

    /// The name of the Go function at an address, and the size of its frame there. Go code has no
    /// `.eh_frame`.
    pub(crate) fn go_frame(&self, vaddr: Vaddr) -> Option<(&[u8], u32)> {
        self.image().ok()?.go_table(&self.finder)?.frame(vaddr)
    }

    /// Whether this is the code that its file starts with, which has no caller.
    pub(crate) fn is_at_entry(&self, offset: FileOffset) -> bool {
        /// That code calls the next function within this many bytes.
        const ENTRY_BYTES: u64 = 128;
        let past_entry = || {
            let entry = Some(self.image().ok()?.elf.entry).filter(|it| it.0 != 0)?;
            self.vaddr(offset).ok()?.0.checked_sub(entry.0)
        };
        past_entry().is_some_and(|it| it < ENTRY_BYTES)
    }

    /// The address of a section of unwind rules, and a reader of it. Stripping moves `.debug_frame`
    /// to the debug file.
    pub(crate) fn unwind_section(&self, name: &str) -> Option<(Vaddr, PagedReader)> {
        let image = self.image().ok()?;
        let read = |elf: &elf::Elf| {
            let section = elf.section(name)?;
            Some((section.vaddr, PagedReader::of_section(elf, section).ok()?))
        };
        let separate = || image.debug_file_with(name, &self.finder);
        read(&image.elf).or_else(|| read(&name.starts_with(".debug").then(separate)??))
    }

    /// Whether an address is in a PLT stub. Unlike [`Self::symbol`], this loads no names.
    pub(crate) fn is_in_plt(&self, vaddr: Vaddr) -> bool {
        self.image().is_ok_and(|image| image.elf.is_in_plt(vaddr))
    }

    /// The instruction set of its file.
    pub fn arch(&self) -> Result<Arch, Miss> {
        if let Some(dump) = self.jit_dump() {
            return dump.arch();
        }
        Ok(self.image()?.elf.arch)
    }

    /// The loadable segments of its file.
    pub(crate) fn segments(&self) -> Result<&[Segment], Miss> {
        Ok(&self.image()?.elf.segments)
    }

    /// The address that objdump shows for a place.
    pub fn vaddr(&self, offset: FileOffset) -> Result<Vaddr, Miss> {
        let vaddr = match self.jit_dump() {
            Some(dump) => dump.vaddr(offset),
            None => self.image()?.vaddr(offset),
        };
        vaddr.ok_or(Miss::OutsideSegments)
    }

    /// The place of an address that objdump shows.
    pub fn offset(&self, vaddr: Vaddr) -> Result<FileOffset, Miss> {
        self.offset_seen_from(vaddr, FileOffset(u64::MAX))
    }

    /// The place of an address that the instruction at `from` names. Unlike [`Self::offset`], this
    /// tells apart the functions that a JIT put at one address in turn.
    pub(crate) fn offset_seen_from(
        &self,
        vaddr: Vaddr,
        from: FileOffset,
    ) -> Result<FileOffset, Miss> {
        let offset = match self.jit_dump() {
            Some(dump) => dump.offset(vaddr, from),
            None => self.image()?.offset(vaddr),
        };
        offset.ok_or(Miss::OutsideSegments)
    }

    /// The bytes of a range, cut short where its segment ends.
    pub fn code(&self, range: Range<FileOffset>) -> Result<Vec<u8>, Miss> {
        if let Some(dump) = self.jit_dump() {
            return dump.code(range);
        }
        self.image()?
            .code(range.start, range.end.0.saturating_sub(range.start.0))
    }

    /// The symbol that covers a place.
    pub fn symbol(&self, offset: FileOffset) -> Result<Arc<Symbol>, Miss> {
        match (&self.perf_map, self.jit_dump()) {
            (Some(map), _) => map
                .borrow_mut()
                .at(offset, &self.finder)
                .ok_or(Miss::NoSymbol),
            (_, Some(dump)) => dump.symbol(offset).ok_or(Miss::NoSymbol),
            _ => self.table()?.at(offset).ok_or_else(|| self.no_symbol()),
        }
    }

    /// Like [`Self::symbol`], for a caller that keeps what it needs and will not ask again.
    pub(crate) fn symbol_once(&self, offset: FileOffset) -> Result<Arc<Symbol>, Miss> {
        match self.kind() {
            BinaryKind::Generated | BinaryKind::JitDump => self.symbol(offset),
            _ => self
                .table()?
                .once_at(offset)
                .ok_or_else(|| self.no_symbol()),
        }
    }

    fn no_symbol(&self) -> Miss {
        self.image
            .get()
            .inspect(|image| image.explain_missing_name(&self.finder));
        Miss::NoSymbol
    }

    /// The places around `offset` that share its symbol and segment, or its lack of them. It is
    /// empty in generated code, whose names can change at any time.
    pub(crate) fn stretch(&self, offset: FileOffset) -> Range<FileOffset> {
        match self.kind() {
            BinaryKind::Generated => return offset..offset,
            BinaryKind::JitDump => {
                return self
                    .symbol(offset)
                    .map_or(offset..offset, |it| it.range.clone());
            }
            _ => {}
        }
        let symbols = self
            .table()
            .into_iter()
            .flat_map(|table| table.bounds_near(offset));
        let segments = self.segments().unwrap_or_default().iter();
        let segments = segments.flat_map(|it| [it.offset.0, it.offset.0.saturating_add(it.size)]);
        let (mut start, mut end) = (0, u64::MAX);
        for bound in symbols.chain(segments) {
            if bound <= offset.0 {
                start = start.max(bound);
            } else {
                end = end.min(bound);
            }
        }
        FileOffset(start)..FileOffset(end)
    }

    /// All symbols in order of place, with each alias as one of its own.
    pub fn symbols(&self) -> Box<dyn Iterator<Item = Arc<Symbol>> + '_> {
        match (&self.perf_map, self.jit_dump()) {
            (Some(map), _) => Box::new(map.borrow_mut().all(&self.finder).into_iter()),
            (_, Some(dump)) => Box::new(dump.symbols().into_iter()),
            _ => Box::new(self.table().into_iter().flat_map(SymbolTable::iter)),
        }
    }

    /// The source line of a place, then the call site of each function that it was inlined into.
    pub fn frames(&self, offset: FileOffset) -> Vec<Frame> {
        if let Some(dump) = self.jit_dump() {
            return Vec::from_iter(dump.frame(offset));
        }
        // The debug file may have to be downloaded, which is left to the reader of the names.
        if self.defers_names() {
            return Vec::new();
        }
        let frames = || Ok::<_, Miss>(self.image()?.frames(self.vaddr(offset)?, &self.finder));
        frames().unwrap_or_default()
    }

    /// Its DWARF, from the file itself or a separate one. Only the parts that are used are read.
    pub(crate) fn dwarf(&self) -> Result<&PagedDwarf, Miss> {
        Ok(&self.image()?.debug_info(&self.finder)?.dwarf)
    }

    /// The address and bytes of a section of its file, such as `.eh_frame`.
    pub(crate) fn section(&self, name: &str) -> Option<(Vaddr, Vec<u8>)> {
        let elf = &self.image().ok()?.elf;
        let section = elf.section(name)?;
        Some((section.vaddr, elf.read(section).ok()?))
    }
}
