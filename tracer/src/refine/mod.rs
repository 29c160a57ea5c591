//! The step between a source of events and any output: observe, classify, unwind, filter.

mod names;

use std::ops::Range;
use std::sync::Arc;

use tracer_common::filter::BranchFilter;

use crate::model::{Branch, Event, EventInfo, Mapping, RuntimeAddr, Sample, Selection, StackKind};
use crate::process::{BranchSource, BranchSources, Space, Symbolizer};
use crate::unwind::{self, Unwinder};
use names::NameFilter;
pub use names::names_file;

/// Completes each sample and applies the user's filters, alike for live capture and recordings.
pub struct Refiner {
    symbolizer: Symbolizer,
    filter: BranchFilter,
    names: NameFilter,
    breaks_ranges: bool,
    classifies: bool,
    told_of_unknown_kinds: bool,
    sources: BranchSources,
    found: Vec<Option<BranchSource>>,
    unwinder: Unwinder,
    /// Each event that was seen, and its copy that says that its stacks are filtered.
    thinned: Vec<(Arc<EventInfo>, Arc<EventInfo>)>,
}

impl Refiner {
    /// A refiner that keeps what `selection` asks for.
    pub fn new(symbolizer: Symbolizer, selection: Selection) -> Self {
        Self {
            symbolizer,
            filter: selection.filter,
            names: NameFilter::new(&selection.dsos, &selection.symbols),
            breaks_ranges: selection.breaks_ranges(),
            classifies: true,
            told_of_unknown_kinds: false,
            sources: BranchSources::default(),
            found: Vec::new(),
            unwinder: Unwinder::default(),
            thinned: Vec::new(),
        }
    }

    /// Leaves branches unclassified unless a filter needs their kinds, for a caller that counts
    /// them first and then asks [`Symbolizer::classify`] once for each.
    pub fn deferring_kinds(mut self) -> Self {
        self.classifies = !self.filter.kinds.is_empty();
        self
    }

    /// What has been observed.
    pub fn symbolizer(&self) -> &Symbolizer {
        &self.symbolizer
    }

    /// What has been observed, to start another recording in.
    pub fn symbolizer_mut(&mut self) -> &mut Symbolizer {
        self.sources = BranchSources::default();
        &mut self.symbolizer
    }

    /// What has been observed, once the stream has ended.
    pub fn into_symbolizer(self) -> Symbolizer {
        self.symbolizer
    }

    /// Takes the next event of the stream, and says whether it stays. Only samples are dropped.
    pub fn refine(&mut self, event: &mut Event) -> bool {
        self.symbolizer.observe(event);
        match event {
            Event::Sample(sample) => {
                if self.classifies {
                    self.classify(sample);
                }
                self.unwind(sample);
                self.select(sample)
            }
            Event::Mapping(mapping) if !self.names.is_empty() => {
                if let Some((_, mapped)) = self.symbolizer.code_of(mapping) {
                    self.names.survey(&mapped);
                }
                true
            }
            _ => true,
        }
    }

    /// The parts of a mapping that `--dso` and `--symbol` ask for, in order. Generated code is
    /// given whole, since its names come later.
    pub fn selected_ranges(&mut self, mapping: &Mapping) -> Vec<Range<RuntimeAddr>> {
        match self.symbolizer.code_of(mapping) {
            Some((range, mapped)) => self.names.ranges(&mapped, range),
            None => Vec::new(),
        }
    }

    /// A message for each `--dso` or `--symbol` that has matched nothing so far.
    pub fn unmatched_names(&self) -> Vec<String> {
        self.names.unmatched()
    }

    fn classify(&mut self, sample: &mut Sample) {
        let space = self.symbolizer.space(sample);
        // All are looked up before any is used, so that the cache misses overlap.
        self.found.clear();
        for branch in sample.branches.iter().filter(|branch| is_unknown(branch)) {
            self.found.push(self.sources.at(&space, branch.from));
        }
        let unknown = sample
            .branches
            .iter_mut()
            .filter(|branch| is_unknown(branch));
        for (branch, source) in unknown.zip(&self.found) {
            if let Some(found) = source.and_then(|source| source.classify(branch)) {
                branch.flags = branch.flags.with_kind(found.kind);
                branch.from.0 = branch.from.0.wrapping_add(found.shift.into());
            }
        }
    }

    fn unwind(&mut self, sample: &mut Sample) {
        if sample.event.stack == StackKind::CallStack && !sample.branches.is_empty() {
            let space = self.symbolizer.space(sample);
            unwind::from_call_records(sample, &space, &mut self.sources);
        } else if !sample.user_stack.is_empty() {
            let space = self.symbolizer.space(sample);
            self.unwinder
                .unwind(sample, &space, self.symbolizer.notices());
        }
    }

    fn select(&mut self, sample: &mut Sample) -> bool {
        let Self { filter, names, .. } = self;
        if filter.is_empty() && names.is_empty() {
            return true;
        }
        let space = self.symbolizer.space(sample);
        if sample.event.source.is_none() && filter.is_empty() {
            let is_wanted = |ip| {
                space
                    .mapping_of_ip(ip)
                    .is_ok_and(|mapped| names.wants(mapped, ip))
            };
            return sample.ip.is_some_and(is_wanted);
        }
        sample.retain_branches(|branch| {
            filter.keeps(branch)
                && (names.is_empty() || wants_either(names, &space, [branch.from, branch.to]))
        });
        if !filter.kinds.is_empty()
            && !self.told_of_unknown_kinds
            && sample.branches.iter().any(is_unknown)
        {
            self.told_of_unknown_kinds = true;
            self.symbolizer.notices().tell(
                "-j keeps the branches whose kind is unknown: the hardware gave none, \
                 and their code cannot be read"
                    .into(),
            );
        }
        // Samples that happen to pass whole are marked too: ranges from those alone would be biased.
        if self.breaks_ranges {
            self.mark_filtered(&mut sample.event);
        }
        !sample.branches.is_empty()
    }

    fn mark_filtered(&mut self, event: &mut Arc<EventInfo>) {
        if event.stack != StackKind::Consecutive {
            return;
        }
        if let Some((_, copy)) = self
            .thinned
            .iter()
            .find(|(seen, _)| Arc::ptr_eq(seen, event))
        {
            *event = copy.clone();
        } else {
            let copy = Arc::new(EventInfo {
                stack: StackKind::Filtered,
                ..EventInfo::clone(event)
            });
            self.thinned
                .push((std::mem::replace(event, copy.clone()), copy));
        }
    }
}

fn is_unknown(branch: &Branch) -> bool {
    branch.flags.kind_code() == 0
}

fn wants_either(names: &mut NameFilter, space: &Space, ends: [RuntimeAddr; 2]) -> bool {
    ends.into_iter().any(|addr| {
        space
            .mapping(addr)
            .is_ok_and(|mapped| names.wants(mapped, addr))
    })
}
