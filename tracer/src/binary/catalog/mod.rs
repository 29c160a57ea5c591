//! Gives each binary one ID, and unloads the binaries that a live capture no longer needs.

pub(super) mod background;
pub(super) mod cache;
pub(super) mod cache_layout;
pub(super) mod embedded;
pub(super) mod function;
pub(super) mod identify;
pub(super) mod image;
pub(super) mod kernel;
pub(super) mod loading;
pub(super) mod namesakes;
pub(super) mod naming;
pub(super) mod reference;
pub(super) mod stored;
pub(super) mod twins;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::slice;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;

use super::find::search::Finder;
use super::find::versions::RecordingEnd;
use super::jit::map_source::Source;
use super::{Binary, BinaryId, BinaryKind, BinaryRef, Notices, ProcessSerial, Search};
use crate::model::{BuildId, Mapping, Origin};
use embedded::Containers;
use namesakes::FileNames;
use reference::{Description, Identity};
use twins::Twins;

/// How many unused live binaries stay loaded, in case their programs run again.
const MAX_IDLE: usize = 64;
/// How many binaries with one build ID a new one is compared with.
const MAX_COMPARED: usize = 64;

struct Entry {
    binary: Rc<Binary>,
    /// The value of [`Catalog::mappings_seen`] when a live capture last mapped the binary. Without
    /// one, the binary is never unloaded.
    last_mapped: Option<u64>,
}

/// All binaries of one symbolizer.
pub(crate) struct Catalog {
    finder: Rc<Finder>,
    entries: HashMap<BinaryId, Entry>,
    ids: HashMap<Identity, BinaryId>,
    /// The recorded binaries that have each build ID.
    builds: HashMap<[u8; BuildId::MAX_LEN], Vec<Identity>>,
    /// What the ID of an unloaded binary leads to.
    unloaded: Rc<Binary>,
    last_id: BinaryId,
    mappings_seen: u64,
    started: SystemTime,
    recording_end: Option<RecordingEnd>,
    twins: Twins,
    containers: Containers,
    file_names: FileNames,
}

impl Catalog {
    pub(crate) fn new(search: Search) -> Self {
        Self::with_finder(Finder {
            search,
            ..Finder::default()
        })
    }

    fn with_finder(finder: Finder) -> Self {
        let finder = Rc::new(finder);
        let unloaded = Binary::new(
            BinaryId(0),
            Description::unloaded().into(),
            None,
            finder.clone(),
        );
        Self {
            finder,
            entries: HashMap::default(),
            ids: HashMap::default(),
            builds: HashMap::default(),
            last_id: unloaded.id(),
            unloaded: Rc::new(unloaded),
            mappings_seen: 0,
            started: SystemTime::now(),
            recording_end: None,
            twins: Twins::default(),
            containers: Containers::default(),
            file_names: FileNames::default(),
        }
    }

    pub(crate) fn notices(&self) -> &Notices {
        &self.finder.notices
    }

    pub(crate) fn search(&self) -> &Search {
        &self.finder.search
    }

    /// Returns whether names were deferred before.
    pub(crate) fn defer_names(&self, defers: bool) -> bool {
        self.finder.defers_names.replace(defers)
    }

    /// Says when the recording that the next mappings come from was finished, if that is known.
    pub(crate) fn set_recording_end(&mut self, end: Option<SystemTime>) {
        self.recording_end = end.map(RecordingEnd::new);
    }

    pub(crate) fn add_source(&self, source: Rc<dyn super::BinarySource>) {
        self.finder.sources.borrow_mut().push(source);
    }

    pub(crate) fn get(&self, id: BinaryId) -> &Rc<Binary> {
        self.entries
            .get(&id)
            .map_or(&self.unloaded, |entry| &entry.binary)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Rc<Binary>> {
        let mut all: Vec<_> = self.entries.values().map(|entry| &entry.binary).collect();
        all.sort_by_key(|binary| binary.id());
        all.into_iter()
    }

    /// The binary that a mapping shows, and the name that it has in this mapping.
    pub(crate) fn intern(
        &mut self,
        mapping: &Mapping,
        process: ProcessSerial,
    ) -> (Rc<Binary>, Arc<str>) {
        let is_live = !matches!(mapping.origin, Origin::Recorded);
        let end = (self.recording_end.as_ref()).map_or(self.started, |it| it.time);
        let told_apart = self.twins.tell_apart(mapping, Some(end), &self.finder);
        let mapping = told_apart.as_ref().unwrap_or(mapping);
        let mut description = Description::of(mapping, process);
        if let Identity::Path { is_outdated, .. } = &mut description.identity
            && let Some(end) = &mut self.recording_end
        {
            *is_outdated = end.precedes_file_of(mapping);
        }
        if description.kind == BinaryKind::File
            && !description.is_outdated()
            && let Some(inner) =
                self.containers
                    .look_inside(&description.identity, mapping, &self.finder)
        {
            description = description.of_inner(inner.start, inner.build_id);
        }
        let (name, kind) = (description.name.clone(), description.kind);
        let started = self.started;
        let perf_map = || {
            (kind == BinaryKind::Generated).then(|| match is_live {
                true => Source::live(mapping, started),
                false => Source::recorded(mapping),
            })
        };
        self.mappings_seen += 1;
        let (now, known_before) = (self.mappings_seen, self.entries.len());
        let description = Arc::new(description);
        if !is_live {
            self.join_same_code(&description, slice::from_ref(mapping));
        }
        let entry = self.entry(description, perf_map);
        entry.last_mapped = is_live.then_some(now);
        let binary = entry.binary.clone();
        binary.add_mapping(mapping);
        if is_live && self.entries.len() > known_before {
            self.unload_idle();
        }
        // Most mappings have the binary's own name, and then share one copy of it.
        let own_name = &binary.description.name;
        let name = if name == *own_name {
            own_name.clone()
        } else {
            name
        };
        (binary, name)
    }

    /// The ID of the binary that `reference` describes, which is added if it is new.
    pub(crate) fn adopt(&mut self, reference: &BinaryRef) -> BinaryId {
        let told_apart = match &*reference.mappings {
            [only] => self.twins.tell_apart(only, None, &self.finder),
            _ => None,
        };
        let told_apart = told_apart.map(BinaryRef::of_recorded);
        let reference = told_apart.as_ref().unwrap_or(reference);
        self.join_same_code(&reference.description, &reference.mappings);
        let entry = self.entry(reference.description.clone(), || reference.perf_map.clone());
        for mapping in &*reference.mappings {
            entry.binary.add_mapping(mapping);
        }
        entry.binary.id()
    }

    /// Takes binaries under the IDs that another catalog gave them. Those that are no longer among
    /// them are unloaded in time. A catalog that does this must not give out IDs of its own.
    pub(crate) fn mirror(&mut self, binaries: &BTreeMap<BinaryId, BinaryRef>) {
        self.mappings_seen += 1;
        let (now, mut in_use) = (self.mappings_seen, Vec::new());
        for (id, reference) in binaries {
            let perf_map = || reference.perf_map.clone();
            let entry = self.entry_with_id(*id, reference.description.clone(), perf_map);
            entry.last_mapped = Some(now);
            let mappings = reference.mappings.iter();
            mappings.for_each(|mapping| entry.binary.add_mapping(mapping));
            in_use.push(entry.binary.clone());
        }
        self.unload_idle();
    }

    /// One input can give a build's digest and another only its ID. They show the same binary if
    /// the file that is found by the ID has that digest.
    fn join_same_code(&mut self, new: &Arc<Description>, mappings: &[Mapping]) {
        let Identity::Build { id, .. } = new.identity else {
            return;
        };
        if self.ids.contains_key(&new.identity) {
            return;
        }
        let known = self.builds.entry(id).or_default();
        let others = known
            .iter()
            .filter_map(|it| self.entries.get(self.ids.get(it)?));
        let mut others = others.map(|it| &it.binary);
        let candidate = Binary::new(BinaryId(0), new.clone(), None, self.finder.clone());
        mappings.iter().for_each(|it| candidate.add_mapping(it));
        let same = others.find(|other| {
            other.description.digest.is_some() != new.digest.is_some()
                && other
                    .digest()
                    .is_some_and(|it| candidate.digest() == Some(it))
        });
        if let Some(same) = same.map(|it| it.id()) {
            self.ids.insert(new.identity.clone(), same);
        }
        if known.len() < MAX_COMPARED {
            known.push(new.identity.clone());
        }
    }

    fn entry(
        &mut self,
        description: Arc<Description>,
        perf_map: impl FnOnce() -> Option<Source>,
    ) -> &mut Entry {
        let id = *self
            .ids
            .entry(description.identity.clone())
            .or_insert_with(|| {
                self.last_id.0 += 1;
                self.last_id
            });
        self.entry_with_id(id, description, perf_map)
    }

    fn entry_with_id(
        &mut self,
        id: BinaryId,
        description: Arc<Description>,
        perf_map: impl FnOnce() -> Option<Source>,
    ) -> &mut Entry {
        self.entries.entry(id).or_insert_with(|| Entry {
            binary: Rc::new(Binary {
                namesake: self.file_names.add(&description),
                ..Binary::new(id, description, perf_map(), self.finder.clone())
            }),
            last_mapped: None,
        })
    }

    fn unload_idle(&mut self) {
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
                self.ids.remove(&entry.binary.description.identity);
            }
        }
        self.file_names.forget_unused();
    }
}
