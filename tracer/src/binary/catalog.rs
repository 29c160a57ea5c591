//! Knows which mappings are the same binary, and lets go of those that a live capture is done with.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;

use super::jit::{self, JitMap, Whereabouts};
use super::search::Finder;
use super::{Binary, BinaryId, Kind, Notices, Search};
use crate::model::{BuildId, Inode, KERNEL_DSO, Mapping, Origin, Pid};

/// How many live binaries that nothing uses any more are kept, for programs that run again.
const MAX_IDLE: usize = 64;

/// What makes two mappings the same binary.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Identity {
    /// The ID padded with zeros, as older perf stores it, and the kernel's anchor symbol.
    Build([u8; BuildId::MAX_LEN], Option<String>),
    /// The address of an open file's handle, which the binary keeps from being used again.
    Handle(usize),
    Path(String, Option<Inode>),
    /// The generated code of one run of one process.
    Jit(Incarnation),
}

/// Tells apart the programs that have had one process ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Incarnation(pub u64);

struct Entry {
    binary: Rc<Binary>,
    identity: Identity,
    /// When it was last mapped, as a count of mappings. `None` keeps it for good.
    last_mapped: Option<u64>,
}

/// All binaries.
pub struct Catalog {
    finder: Rc<Finder>,
    entries: HashMap<BinaryId, Entry>,
    ids: HashMap<Identity, BinaryId>,
    /// Stands for those that were let go.
    forgotten: Rc<Binary>,
    next_id: u32,
    mappings: u64,
    started: SystemTime,
}

impl Catalog {
    pub fn new(search: Search) -> Self {
        let finder = Rc::new(Finder {
            search,
            ..Finder::default()
        });
        let forgotten = Binary::new(
            BinaryId(0),
            "[unloaded]".into(),
            None,
            Kind::File,
            finder.clone(),
        );
        Self {
            finder,
            entries: HashMap::default(),
            ids: HashMap::default(),
            forgotten: Rc::new(forgotten),
            next_id: 1,
            mappings: 0,
            started: SystemTime::now(),
        }
    }

    pub fn notices(&self) -> &Notices {
        &self.finder.notices
    }

    pub fn get(&self, id: BinaryId) -> &Rc<Binary> {
        self.entries
            .get(&id)
            .map_or(&self.forgotten, |entry| &entry.binary)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Rc<Binary>> {
        let mut all: Vec<_> = self.entries.values().map(|entry| &entry.binary).collect();
        all.sort_by_key(|binary| binary.id());
        all.into_iter()
    }

    /// The binary that a mapping shows, and the name under which it does.
    pub fn intern(&mut self, mapping: &Mapping, process: Incarnation) -> (Rc<Binary>, Rc<str>) {
        let path = mapping.path.to_string_lossy();
        let pid = mapping.task.pid;
        let is_live = !matches!(mapping.origin, Origin::Recorded);
        let symbol = path.strip_prefix(KERNEL_DSO).filter(|_| pid == Pid::KERNEL);
        let anchor = symbol
            .filter(|_| mapping.offset.0 != 0)
            .map(|symbol| match symbol {
                "" => "_text".to_owned(),
                _ => symbol.to_owned(),
            });
        let is_jit = pid != Pid::KERNEL && mapping.build_id.is_none() && jit::is_anonymous(&path);
        let name: Rc<str> = match symbol {
            Some(_) => KERNEL_DSO.into(),
            None if is_jit => jit::map_path(pid).into(),
            None => path.as_ref().into(),
        };
        let identity = match (mapping.build_id, &mapping.origin) {
            _ if is_jit => Identity::Jit(process),
            // Recordings give a 32-bit process's vDSO the build ID of the 64-bit one.
            _ if path == "[vdso]" && mapping.range.start.0 >> 32 == 0 => {
                Identity::Path("[vdso32]".into(), None)
            }
            (Some(id), _) => {
                let mut padded = [0; BuildId::MAX_LEN];
                padded[..id.as_bytes().len()].copy_from_slice(id.as_bytes());
                Identity::Build(padded, anchor.clone())
            }
            (None, Origin::Opened(file)) => Identity::Handle(Arc::as_ptr(file).addr()),
            (None, _) => Identity::Path(path.to_string(), mapping.inode),
        };

        let id = *self
            .ids
            .entry(identity.clone())
            .or_insert(BinaryId(self.next_id));
        let is_new = id.0 == self.next_id;
        let entry = self.entries.entry(id).or_insert_with(|| {
            let kind = if symbol.is_some() {
                Kind::Kernel { anchor }
            } else if pid == Pid::KERNEL {
                Kind::Module
            } else if is_jit {
                let whereabouts = match is_live {
                    true => Whereabouts::live(pid, self.started),
                    false => Whereabouts::Recorded(self.finder.local_paths(Path::new(&*name))),
                };
                Kind::Jit(Box::new(RefCell::new(JitMap::new(
                    pid,
                    whereabouts,
                    &self.finder.notices,
                ))))
            } else if path == "[vdso]" {
                Kind::Vdso
            } else {
                Kind::File
            };
            let binary = Binary::new(
                id,
                name.clone(),
                mapping.build_id,
                kind,
                self.finder.clone(),
            );
            Entry {
                binary: Rc::new(binary),
                identity,
                last_mapped: None,
            }
        });
        self.mappings += 1;
        entry.last_mapped = is_live.then_some(self.mappings);
        let binary = entry.binary.clone();
        if !is_jit {
            binary.add_lead(mapping);
        }
        if is_new {
            self.next_id += 1;
            if is_live {
                self.forget_idle();
            }
        }
        (binary, name)
    }

    fn forget_idle(&mut self) {
        let idle = self
            .entries
            .iter()
            .filter(|(_, entry)| Rc::strong_count(&entry.binary) == 1);
        let mut idle: Vec<_> = idle
            .filter_map(|(&id, entry)| Some((entry.last_mapped?, id)))
            .collect();
        idle.sort_unstable();
        for (_, id) in idle.iter().rev().skip(MAX_IDLE) {
            if let Some(entry) = self.entries.remove(id) {
                self.ids.remove(&entry.identity);
            }
        }
    }
}
