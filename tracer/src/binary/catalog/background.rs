//! Reads symbol tables on other threads, for a caller that would rather show addresses than wait.

use std::rc::Rc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use crate::binary::symbols::table::SymbolTable;
use crate::binary::{Binary, BinaryId, BinaryRef, Catalog, Miss, Search};

/// How many binaries are read at once. It is high so that those which wait for a slow download
/// seldom keep the others from starting.
const MAX_THREADS: usize = 32;

/// How far a [`NameReader`] has got with one binary.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Deferral {
    #[default]
    NotAsked,
    Wanted,
    Done,
}

/// What one thread has read.
struct Names {
    binary: BinaryId,
    /// `None` if the file was not found.
    table: Option<Result<SymbolTable, Miss>>,
    is_stripped: bool,
    notices: Vec<String>,
}

/// Reads the symbols that a symbolizer was asked for while it deferred them.
pub(crate) struct NameReader {
    reading: Vec<Rc<Binary>>,
    sender: Sender<Names>,
    results: Receiver<Names>,
}

impl Default for NameReader {
    fn default() -> Self {
        let (sender, results) = mpsc::channel();
        Self {
            reading: Vec::new(),
            sender,
            results,
        }
    }
}

impl NameReader {
    /// Starts on those of `binaries` whose names are wanted, and returns whether there were any.
    pub(crate) fn start<'a>(&mut self, binaries: impl Iterator<Item = &'a Rc<Binary>>) -> bool {
        let before = self.reading.len();
        for binary in binaries.filter(|it| it.awaits_names()) {
            let id = binary.id();
            if self.reading.len() == MAX_THREADS || self.reading.iter().any(|it| it.id() == id) {
                continue;
            }
            let (reference, search) = (binary.to_ref(), binary.finder.search.clone());
            let sender = self.sender.clone();
            let work = move || drop(sender.send(read(id, &reference, search)));
            // If no thread can be had, the next call tries again.
            if std::thread::Builder::new().spawn(work).is_ok() {
                self.reading.push(binary.clone());
            }
        }
        self.reading.len() != before
    }

    /// Gives binaries the names that are ready within `patience`. Returns whether there were any.
    pub(crate) fn collect(&mut self, patience: Duration) -> bool {
        let (before, start) = (self.reading.len(), Instant::now());
        let left = || patience.saturating_sub(start.elapsed());
        while !self.reading.is_empty()
            && let Ok(names) = self.results.recv_timeout(left())
        {
            let index = self.reading.iter().position(|it| it.id() == names.binary);
            if let Some(index) = index {
                self.reading.remove(index).take_names(names);
            }
        }
        self.reading.len() != before
    }
}

fn read(id: BinaryId, reference: &BinaryRef, search: Search) -> Names {
    let mut catalog = Catalog::new(search);
    let own_id = catalog.adopt(reference);
    let binary = catalog.get(own_id);
    Names {
        binary: id,
        table: binary.read_table().ok(),
        is_stripped: binary.image.get().is_some_and(|it| it.lacks_names.get()),
        notices: catalog.notices().take(),
    }
}

impl Binary {
    /// Whether its symbols were asked for while they were deferred, and have not come yet.
    pub(crate) fn awaits_names(&self) -> bool {
        self.deferral.get() == Deferral::Wanted && self.table.get().is_none()
    }

    /// Whether its symbols are not to be read on this thread. If so, they are noted as wanted.
    pub(crate) fn defers_names(&self) -> bool {
        let defers = self.finder.defers_names.get()
            && self.deferral.get() != Deferral::Done
            && self.table.get().is_none()
            && !self.is_generated();
        if defers {
            self.deferral.set(Deferral::Wanted);
        }
        defers
    }

    fn take_names(&self, names: Names) {
        self.deferral.set(Deferral::Done);
        if let Some(table) = names.table {
            let _ = self.table.set(table);
        }
        if names.is_stripped
            && let Ok(image) = self.image()
        {
            image.lacks_names.set(true);
        }
        let notices = names.notices.into_iter();
        notices.for_each(|notice| self.finder.notices.tell(notice));
    }
}
