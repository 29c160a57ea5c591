//! Watches the stream, so that it knows each sample's address space and thread name.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::SystemTime;

use super::address_map::AddressMap;
use super::copied_text::{self, Neighbours};
use super::jit_code::{self, JitCode};
use super::space::Layout;
use super::tasks::Tasks;
use super::{BranchSource, Classified, Mapped, Place, Space};
use crate::binary::{
    Binary, BinaryId, BinaryKind, BinaryRef, Catalog, Notices, ProcessSerial, Search,
};
use crate::model::{
    Branch, Event, KERNEL_DSO, Mapping, Mode, Origin, Pid, RuntimeAddr, Sample, Task, Tid,
    Timestamp,
};

/// The state of the traced machine, as of the last event observed.
pub struct Symbolizer {
    tasks: Tasks,
    kernel: Layout,
    catalog: Catalog,
    neighbours: Neighbours,
}

impl Symbolizer {
    /// One that knows of nothing yet.
    pub fn new(search: Search) -> Self {
        Self {
            tasks: Tasks::default(),
            kernel: Layout::default(),
            catalog: Catalog::new(search),
            neighbours: Neighbours::default(),
        }
    }

    /// Forgets all processes before another recording is read. Binaries and their IDs stay. `end` is
    /// when the recording was last written: a binary without a build ID gets no names from a later file.
    pub fn start_recording(&mut self, end: Option<SystemTime>) {
        self.tasks.clear();
        self.kernel.code = AddressMap::default();
        self.catalog.set_recording_end(end);
    }

    /// Takes the next event of the stream.
    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Sample(Sample {
                task: Some(task),
                time,
                ..
            }) => self.sight(*task, *time),
            Event::Mapping(mapping) if matches!(mapping.origin, Origin::Recorded) => {
                let original = self.original_of(mapping);
                self.map(original.as_ref().unwrap_or(mapping));
            }
            Event::Mapping(mapping) => self.map(mapping),
            Event::Name(name) => self.tasks.rename(name),
            Event::Fork {
                time,
                parent,
                child,
            } => self.tasks.fork(*time, *parent, *child),
            Event::Exit { task, .. } => self.tasks.exit(*task),
            Event::Sample(_) | Event::Loss(_) => {}
        }
    }

    fn sight(&mut self, task: Task, time: Option<Timestamp>) {
        if let Some(process) = self.tasks.sight(task)
            && let (Some(code), Some(time)) = (&mut process.jit_code, time)
        {
            code.advance(time, &mut process.layout);
        }
    }

    /// If `mapping` is a copy of a file's code, as on huge pages, the mapping of that file which it
    /// stands for. Ask before the mapping is observed.
    pub(crate) fn original_of(&mut self, mapping: &Mapping) -> Option<Mapping> {
        if !is_host(mapping) || !copied_text::may_be_copy(mapping) {
            return None;
        }
        let was_there = mapping.time == Timestamp(0) && !matches!(mapping.origin, Origin::Recorded);
        let replaced = copied_text::replaced(mapping, self.tasks.process(mapping.task.pid));
        replaced.or_else(|| was_there.then(|| self.neighbours.original(mapping))?)
    }

    /// The code that a mapping holds, if it holds any of the host's.
    pub(crate) fn code_of(&mut self, mapping: &Mapping) -> Option<(Range<RuntimeAddr>, Mapped)> {
        let process = match mapping.task.pid {
            _ if !is_host(mapping) => return None,
            Pid::KERNEL => ProcessSerial::KERNEL,
            _ if !mapping.executable => return None,
            pid => self.tasks.process(pid).serial,
        };
        let (binary, path) = self.catalog.intern(mapping, process);
        Some(Mapped::new(mapping, binary, path)).filter(|(range, _)| !range.is_empty())
    }

    fn map(&mut self, mapping: &Mapping) {
        if !is_host(mapping) || mapping.range.is_empty() {
            return;
        }
        match (mapping.task.pid, self.code_of(mapping)) {
            (Pid::KERNEL, Some((range, mapped))) => self.map_in_kernel(range, mapped),
            (Pid::KERNEL, None) => {}
            (pid, code) => {
                let process = self.tasks.process(pid);
                if let Some((_, mapped)) = &code {
                    let binary = mapped.binary();
                    if std::mem::take(&mut process.is_starting) {
                        process.program = Some(binary.id());
                    }
                    // A capture that lost records reports the same dump again.
                    let known = process.jit_code.as_ref().map(|it| it.dump.path());
                    if binary.kind() == BinaryKind::JitDump && known != Some(mapped.path()) {
                        process.jit_code = Some(JitCode::new(mapped.clone()).into());
                    }
                }
                let layout = &mut process.layout;
                if code.is_none() && !layout.code.overlaps(&mapping.range) {
                    return;
                }
                let layout = Rc::make_mut(layout);
                match code {
                    Some((range, mapped)) if mapped.binary().kind() == BinaryKind::Generated => {
                        jit_code::map_around_functions(&mut layout.code, range, &mapped);
                    }
                    Some((range, mapped)) => layout.code.insert(range, mapped),
                    None => layout.code.remove(&mapping.range),
                }
            }
        }
    }

    fn map_in_kernel(&mut self, range: Range<RuntimeAddr>, mapped: Mapped) {
        // The kernel's stated range may run to the end of memory, over its modules.
        let modules = self.kernel.code.overlapping(&range);
        let modules =
            modules.filter(|(_, old)| mapped.path() == KERNEL_DSO && old.path() != KERNEL_DSO);
        let modules: Vec<_> = modules
            .map(|(range, old)| (range.clone(), old.clone()))
            .collect();
        self.kernel.code.insert(range, mapped);
        for (range, module) in modules {
            self.kernel.code.insert(range, module);
        }
    }

    /// The memory that a sample could see.
    pub fn space(&self, sample: &Sample) -> Space<'_> {
        let user = sample.task.and_then(|task| self.tasks.layout(task.pid));
        Space::new(user, &self.kernel, sample.mode)
    }

    /// A thread's name. Untrusted.
    pub fn comm(&self, task: Task) -> Option<&str> {
        let idle = (task.tid == Tid(0)).then_some("swapper");
        self.tasks.name(task).map(|name| &**name).or(idle)
    }

    /// The binary of an ID. A live capture lets go of a binary some time after its last process
    /// has ended, unless a clone of it is held; its ID then gives an empty one named `[unloaded]`.
    pub fn binary(&self, id: BinaryId) -> &Rc<Binary> {
        self.catalog.get(id)
    }

    /// The ID that a binary of another symbolizer has in this one. References to the same build get
    /// the same ID. A recorded binary's file is looked for with this symbolizer's [`Search`].
    pub fn adopt(&mut self, binary: &BinaryRef) -> BinaryId {
        self.catalog.adopt(binary)
    }

    /// Takes another symbolizer's binaries with the IDs that they have there, so that its profiles
    /// can be named on this thread. This one must neither observe events nor adopt binaries.
    pub(crate) fn mirror(&mut self, binaries: &BTreeMap<BinaryId, BinaryRef>) {
        self.catalog.mirror(binaries);
    }

    /// Where it looks for binaries.
    pub(crate) fn search(&self) -> &Search {
        self.catalog.search()
    }

    /// Does `work` without reading any symbol table: a binary whose table is not loaded yet has no
    /// names meanwhile. A [`NameReader`](crate::binary::NameReader) can then load those that were missed.
    pub(crate) fn deferring_names<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.catalog.defer_names(true);
        let result = work();
        self.catalog.defer_names(before);
        result
    }

    /// All binaries, in the order that they were first mapped.
    pub fn binaries(&self) -> impl Iterator<Item = &Rc<Binary>> {
        self.catalog.iter()
    }

    /// Tells a branch's kind from its instruction, which is at `from`.
    pub(crate) fn classify(&self, from: Place, branch: &Branch) -> Option<Classified> {
        BranchSource::read(self.binary(from.binary), from.offset)?.classify(branch)
    }

    /// What the user has not yet been told about files that could not be used. Untrusted.
    pub fn take_notices(&self) -> Vec<String> {
        self.notices().take()
    }

    /// Has binaries looked for in one more place, after the build-ID caches.
    pub(crate) fn add_source(&mut self, source: Rc<dyn crate::binary::BinarySource>) {
        self.catalog.add_source(source);
    }

    pub(crate) fn notices(&self) -> &Notices {
        self.catalog.notices()
    }
}

fn is_host(mapping: &Mapping) -> bool {
    matches!(mapping.mode, Mode::User | Mode::Kernel)
}
