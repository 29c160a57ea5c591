//! Binaries: finding their files, and reading their symbols, code and DWARF.
//!
//! A [`Binary`] is one build of one file. It reads nothing before a question needs it.

mod catalog;
mod demangle;
mod dwarf;
mod elf;
mod files;
mod identify;
mod image;
mod jit;
pub(crate) mod kernel;
mod miss;
mod notices;
mod search;
mod table;

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use crate::model::{Arch, BuildId, FileOffset, Mapping, Origin, Vaddr};
use image::Image;
use jit::JitMap;
use search::Finder;
use table::SymbolTable;

pub(crate) use catalog::{Catalog, Incarnation};
pub use dwarf::{Dwarf, DwarfReader, Frame};
pub use elf::Segment;
pub use files::open as open_regular;
pub use identify::identify;
pub use miss::Miss;
pub(crate) use notices::Notices;
pub use search::Search;
pub use table::Symbol;

/// How many different paths to one build are tried.
const MAX_LEADS: usize = 16;

/// Names a [`Binary`] within one [`Symbolizer`](crate::process::Symbolizer). Never used for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BinaryId(u32);

impl BinaryId {
    /// Its number, in the order of the IDs.
    #[inline]
    pub(crate) fn index(self) -> u32 {
        self.0
    }
}

/// What sort of code a binary is.
enum Kind {
    File,
    Vdso,
    /// The kernel, whose places count from the symbol `anchor` if its address was not hidden.
    Kernel {
        anchor: Option<String>,
    },
    Module,
    Jit(Box<RefCell<JitMap>>),
}

/// An executable, a library, the kernel, a module, or one process's generated code.
pub struct Binary {
    id: BinaryId,
    name: Rc<str>,
    build_id: Option<BuildId>,
    kind: Kind,
    finder: Rc<Finder>,
    /// Mappings of it, each of which may lead to its file.
    leads: RefCell<Vec<Mapping>>,
    /// How many leads have failed, and why the last one did.
    failed: Cell<(usize, Miss)>,
    image: OnceCell<Image>,
    table: OnceCell<Result<SymbolTable, Miss>>,
}

impl fmt::Debug for Binary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Binary")
            .field(&self.id)
            .field(&self.name)
            .finish()
    }
}

impl Binary {
    fn new(
        id: BinaryId,
        name: Rc<str>,
        build_id: Option<BuildId>,
        kind: Kind,
        finder: Rc<Finder>,
    ) -> Self {
        Self {
            id,
            name,
            build_id,
            kind,
            finder,
            leads: RefCell::default(),
            failed: Cell::new((0, Miss::NoCode)),
            image: OnceCell::new(),
            table: OnceCell::new(),
        }
    }

    /// Notes one more way to the file, unless one is sure to work.
    fn add_lead(&self, mapping: &Mapping) {
        let is_open = |lead: &Mapping| matches!(lead.origin, Origin::Opened(_));
        let mut leads = self.leads.borrow_mut();
        if self.image.get().is_some() || leads[self.failed.get().0..].iter().any(is_open) {
            return;
        }
        if is_open(mapping) {
            leads.truncate(self.failed.get().0);
            leads.push(mapping.clone());
        } else if leads.len() < MAX_LEADS && leads.iter().all(|lead| lead.path != mapping.path) {
            leads.push(mapping.clone());
        }
    }

    /// Its ID.
    pub fn id(&self) -> BinaryId {
        self.id
    }

    /// The path under which it was first mapped, or a name such as `[vdso]`. Untrusted.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The last part of [`Self::name`].
    pub fn short_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    /// The build ID that the stream gave for it.
    pub fn build_id(&self) -> Option<BuildId> {
        self.build_id
    }

    /// False for generated code, whose places are runtime addresses and whose names can change.
    pub fn has_file_offsets(&self) -> bool {
        !matches!(self.kind, Kind::Jit(_))
    }

    /// Whether this is the kernel or one of its modules.
    pub fn is_kernel(&self) -> bool {
        matches!(self.kind, Kind::Kernel { .. } | Kind::Module)
    }

    /// The instruction set of its file.
    pub fn arch(&self) -> Result<Arch, Miss> {
        Ok(self.image()?.elf.arch)
    }

    /// The loadable segments of its file.
    pub fn segments(&self) -> Result<&[Segment], Miss> {
        Ok(&self.image()?.elf.segments)
    }

    /// The address that objdump shows for a place.
    pub fn vaddr(&self, offset: FileOffset) -> Result<Vaddr, Miss> {
        self.image()?.vaddr(offset).ok_or(Miss::OutsideSegments)
    }

    /// The place of an address that objdump shows.
    pub fn offset(&self, vaddr: Vaddr) -> Result<FileOffset, Miss> {
        self.image()?.offset(vaddr).ok_or(Miss::OutsideSegments)
    }

    /// The bytes of a range, cut short where its segment ends.
    pub fn code(&self, range: Range<FileOffset>) -> Result<Vec<u8>, Miss> {
        self.image()?
            .code(range.start, range.end.0.saturating_sub(range.start.0))
    }

    /// The symbol that covers a place.
    pub fn symbol(&self, offset: FileOffset) -> Result<Rc<Symbol>, Miss> {
        let found = match &self.kind {
            Kind::Jit(map) => map.borrow_mut().at(offset, &self.finder.notices),
            _ => self.table()?.at(offset),
        };
        found.ok_or(Miss::NoSymbol)
    }

    /// Like [`Self::symbol`], for a caller that keeps what it needs and will not ask again.
    pub fn symbol_once(&self, offset: FileOffset) -> Result<Rc<Symbol>, Miss> {
        match self.kind {
            Kind::Jit(_) => self.symbol(offset),
            _ => self.table()?.once_at(offset).ok_or(Miss::NoSymbol),
        }
    }

    /// The places around `offset` that share its symbol and segment, or its lack of them. It is
    /// empty in generated code, whose names can change at any time.
    pub fn stretch(&self, offset: FileOffset) -> Range<FileOffset> {
        if !self.has_file_offsets() {
            return offset..offset;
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
    pub fn symbols(&self) -> Box<dyn Iterator<Item = Rc<Symbol>> + '_> {
        match &self.kind {
            Kind::Jit(map) => Box::new(map.borrow_mut().all(&self.finder.notices).into_iter()),
            _ => Box::new(self.table().into_iter().flat_map(SymbolTable::iter)),
        }
    }

    /// The source line of a place, then the call site of each function that it was inlined into.
    pub fn frames(&self, offset: FileOffset) -> Vec<Frame> {
        let frames = || {
            let vaddr = self.vaddr(offset)?;
            Ok::<_, Miss>(self.image()?.debug_info(&self.finder)?.frames(vaddr))
        };
        frames().unwrap_or_default()
    }

    /// Its DWARF, from the file itself or a separate one.
    pub fn dwarf(&self) -> Result<&Dwarf, Miss> {
        Ok(&self.image()?.debug_info(&self.finder)?.dwarf)
    }

    /// The address and bytes of a section of its file, such as `.eh_frame`.
    pub fn section(&self, name: &str) -> Option<(Vaddr, Vec<u8>)> {
        let elf = &self.image().ok()?.elf;
        let section = elf.section(name)?;
        Some((section.vaddr, elf.read(section).ok()?))
    }

    fn image(&self) -> Result<&Image, Miss> {
        if let Some(image) = self.image.get() {
            return Ok(image);
        }
        while let Some(lead) = self.leads.borrow().get(self.failed.get().0) {
            match self.follow(lead) {
                Ok(image) => return Ok(self.image.get_or_init(|| image)),
                Err(miss) => self.failed.set((self.failed.get().0 + 1, miss)),
            }
        }
        Err(self.failed.get().1)
    }

    fn follow(&self, lead: &Mapping) -> Result<Image, Miss> {
        match &self.kind {
            Kind::File => Ok(Image::new(self.finder.binary(lead)?, lead)),
            Kind::Vdso => Ok(Image::new(self.finder.vdso(lead)?, lead)),
            Kind::Kernel {
                anchor: Some(anchor),
            } => {
                let vmlinux = self.build_id.and_then(|id| self.finder.vmlinux(id));
                vmlinux
                    .and_then(|elf| Image::of_kernel(elf, lead, anchor))
                    .ok_or(Miss::NoCode)
            }
            Kind::Module => {
                let file = self.finder.module(lead).ok_or(Miss::NoCode)?;
                Ok(Image::of_module(file, lead))
            }
            Kind::Kernel { anchor: None } | Kind::Jit(_) => Err(Miss::NoCode),
        }
    }

    fn table(&self) -> Result<&SymbolTable, Miss> {
        let table = match self.image() {
            Ok(image) => self.table.get_or_init(|| Ok(image.symbols(&self.finder))),
            Err(_) if self.is_kernel() => self.table.get_or_init(|| self.kallsyms()),
            Err(miss) => return Err(miss),
        };
        table.as_ref().map_err(|miss| *miss)
    }

    fn kallsyms(&self) -> Result<SymbolTable, Miss> {
        let leads = self.leads.borrow();
        let live = leads
            .first()
            .filter(|lead| !matches!(lead.origin, Origin::Recorded));
        let running = Path::new(kernel::KALLSYMS);
        let table = match (&self.kind, self.build_id) {
            (Kind::Kernel { anchor }, _) if live.is_some() => {
                kernel::image_symbols(running, anchor.as_deref())
            }
            (Kind::Kernel { anchor: None }, _) => Err(Miss::Restricted),
            (
                Kind::Kernel {
                    anchor: Some(anchor),
                },
                Some(id),
            ) => {
                let read = |path: &Path| kernel::image_symbols(path, Some(anchor));
                let cached = self.finder.cached(&id, "kallsyms").ok_or(Miss::NoFile);
                let cached = cached.and_then(|path| read(&path));
                cached.or_else(|miss| {
                    if kernel::is_running(&id) {
                        read(running)
                    } else {
                        Err(miss)
                    }
                })
            }
            (Kind::Module, id) => {
                let name = kernel::module_name(&self.name);
                let base = live.map(|lead| lead.range.start.0);
                let base = base
                    .or_else(|| kernel::module_base(&name, &id?))
                    .ok_or(Miss::NoFile);
                base.and_then(|base| self.finder.modules.take_symbols(&name, base))
            }
            _ => Err(Miss::NoFile),
        };
        table.inspect_err(|miss| {
            let why = match miss {
                Miss::Restricted => {
                    "its addresses are hidden; run as root, or lower kernel.kptr_restrict"
                }
                Miss::NoFile => {
                    "the recorded build is not known to be the running one, and no copy was found"
                }
                _ => "kallsyms does not list them",
            };
            self.finder
                .notices
                .tell_missing(format!("no symbols for {}: {why}", self.name));
        })
    }
}
