//! Names many places at once on another thread, in bounded memory, for a capture that never ends.
//!
//! A [`Binary`] keeps its symbol table and its whole perf map for as long as it is mapped, and a
//! host has hundreds of them. Here a perf map is only passed through, and few tables are kept.

use std::sync::Arc;

use foldhash::HashMap;

use super::Catalog;
use crate::binary::find::search::Finder;
use crate::binary::jit::perf_map::PerfMap;
use crate::binary::symbols::table::SymbolTable;
use crate::binary::{Binary, BinaryId, BinaryKind, BinaryRef, Search, Symbol};
use crate::model::FileOffset;

/// The symbol tables that are kept take at most this many bytes. Any other is read again each time.
const MOST_KEPT: usize = 16 << 20;

type Symbols = Vec<Option<Arc<Symbol>>>;

/// Some places in one binary whose names are wanted. It can be sent to another thread.
pub(crate) struct NameRequest {
    pub binary: BinaryId,
    reference: BinaryRef,
    /// In order.
    offsets: Vec<FileOffset>,
    /// The capture has read a jitdump already, so that gives its answer at once.
    answer: Option<Symbols>,
}

impl Binary {
    pub(crate) fn request_names(&self, mut offsets: Vec<FileOffset>) -> NameRequest {
        offsets.sort_unstable();
        let look_up = || offsets.iter().map(|&it| self.symbol(it).ok()).collect();
        NameRequest {
            binary: self.id(),
            reference: self.to_ref(),
            answer: (self.kind() == BinaryKind::JitDump).then(look_up),
            offsets,
        }
    }
}

/// Answers one round of requests after another. It downloads nothing.
pub(crate) struct PlaceNamer {
    search: Search,
    /// The tables that the last round used.
    kept: HashMap<BinaryId, SymbolTable>,
}

impl PlaceNamer {
    pub(crate) fn new(search: Search) -> Self {
        let kept = HashMap::default();
        Self { search, kept }
    }

    /// Calls `each` for the places that have a symbol, in the order of each request. Returns what
    /// the user should know of perf maps that could not be used.
    pub(crate) fn answer(
        &mut self,
        requests: Vec<NameRequest>,
        mut each: impl FnMut(BinaryId, FileOffset, &Arc<Symbol>),
    ) -> Vec<String> {
        let finder = || Finder {
            search: self.search.clone(),
            stays_local: true,
            ..Finder::default()
        };
        let (mut catalog, of_maps) = (Catalog::with_finder(finder()), finder());
        (self.kept).retain(|id, _| requests.iter().any(|it| it.binary == *id));
        for mut request in requests {
            let symbols = match (request.answer.take(), &request.reference.perf_map) {
                (Some(answer), _) => answer,
                (_, Some(source)) => PerfMap::pick(source.clone(), &request.offsets, &of_maps),
                _ => self.look_up(&request, &mut catalog),
            };
            for (&offset, symbol) in request.offsets.iter().zip(&symbols) {
                symbol
                    .iter()
                    .for_each(|it| each(request.binary, offset, it));
            }
        }
        of_maps.notices.take()
    }

    fn look_up(&mut self, request: &NameRequest, catalog: &mut Catalog) -> Symbols {
        let read = || {
            let id = catalog.adopt(&request.reference);
            let table = catalog.get(id).read_table();
            release_freed_memory();
            table.ok()?.ok()
        };
        let Some(table) = self.kept.remove(&request.binary).or_else(read) else {
            return Symbols::new();
        };
        let symbols = table.once_at_each(&request.offsets);
        if self.kept.values().map(SymbolTable::size).sum::<usize>() + table.size() <= MOST_KEPT {
            self.kept.insert(request.binary, table);
        }
        symbols
    }
}

/// Reading a table takes several times the table's size for a moment, and glibc would keep that.
fn release_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no preconditions, and takes the allocator's own locks.
    unsafe {
        libc::malloc_trim(0);
    }
}
