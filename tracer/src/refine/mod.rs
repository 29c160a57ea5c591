//! The step between a source of events and any output: observe, classify, unwind, weigh, filter.

mod names;
mod repetitions;
mod target;

use std::ops::Range;
use std::sync::Arc;

use tracer_common::filter::BranchFilter;

use crate::model::{
    Branch, Event, EventInfo, Mapping, Origin, RuntimeAddr, Sample, Selection, StackKind,
};
use crate::process::{BranchSource, BranchSources, Space, Symbolizer};
use crate::unwind::{self, Unwinder};
pub(crate) use names::NameFilter;
pub(crate) use names::names_binary;
use repetitions::Repetitions;
pub(crate) use target::FilterTarget;

/// Completes each sample and applies the user's filters, alike for live capture and recordings.
pub(crate) struct Refiner {
    symbolizer: Symbolizer,
    filter: BranchFilter,
    names: NameFilter,
    target: FilterTarget,
    breaks_ranges: bool,
    classifies: bool,
    told_of_unknown_kinds: bool,
    sources: BranchSources,
    found: Vec<Option<BranchSource>>,
    unwinder: Unwinder,
    repetitions: Repetitions,
    /// Each event that was seen, and a copy of it whose stacks are marked as filtered.
    filtered_events: Vec<(Arc<EventInfo>, Arc<EventInfo>)>,
}

/// What the filters decide about a sample.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Dropped,
    Kept,
    KeptForBranches,
}

impl Refiner {
    /// A refiner that keeps what `selection` asks for.
    pub(crate) fn new(symbolizer: Symbolizer, selection: Selection) -> Self {
        Self {
            symbolizer,
            filter: selection.filter,
            names: NameFilter::new(&selection.dsos, &selection.symbols),
            target: FilterTarget::default(),
            breaks_ranges: selection.breaks_ranges(),
            classifies: true,
            told_of_unknown_kinds: false,
            sources: BranchSources::default(),
            found: Vec::new(),
            unwinder: Unwinder::default(),
            repetitions: Repetitions::default(),
            filtered_events: Vec::new(),
        }
    }

    /// Leaves branches unclassified unless a filter needs their kinds, for a caller that counts
    /// them first and then asks [`Symbolizer::classify`] once for each.
    pub(crate) fn deferring_kinds(mut self) -> Self {
        self.classifies = !self.filter.kinds.is_empty();
        self
    }

    /// Sets what the filters apply to.
    pub(crate) fn filtering(self, target: FilterTarget) -> Self {
        Self { target, ..self }
    }

    /// The symbolizer, which has observed every event so far.
    pub(crate) fn symbolizer(&self) -> &Symbolizer {
        &self.symbolizer
    }

    /// The symbolizer, for telling it that another recording starts.
    pub(crate) fn symbolizer_mut(&mut self) -> &mut Symbolizer {
        self.sources = BranchSources::default();
        &mut self.symbolizer
    }

    /// The symbolizer, once the stream has ended.
    pub(crate) fn into_symbolizer(self) -> Symbolizer {
        self.symbolizer
    }

    /// Takes the next event of the stream, and says whether it stays. Only samples are dropped.
    pub(crate) fn refine(&mut self, event: &mut Event) -> bool {
        // Only a live capture can check a copy against memory, so its recording gets the original.
        if let Event::Mapping(mapping) = event
            && !matches!(mapping.origin, Origin::Recorded)
            && let Some(original) = self.symbolizer.original_of(mapping)
        {
            *mapping = original;
        }
        self.symbolizer.observe(event);
        match event {
            Event::Sample(sample) => {
                if self.classifies {
                    self.classify(sample);
                }
                self.unwind(sample);
                sample.repetitions = self.repetitions.of(sample);
                let verdict = self.select(sample);
                sample.landed_outside_filters = verdict == Verdict::KeptForBranches;
                verdict != Verdict::Dropped
            }
            Event::Mapping(mapping) if !self.names.is_empty() => {
                if let Some((_, mapped)) = self.symbolizer.code_of(mapping) {
                    self.names.look_for_names(&mapped);
                }
                true
            }
            _ => true,
        }
    }

    /// The parts of a mapping that `--dso` and `--symbol` ask for, in order. Generated code is
    /// given whole, since its names come later.
    pub(crate) fn selected_ranges(&mut self, mapping: &Mapping) -> Vec<Range<RuntimeAddr>> {
        match self.symbolizer.code_of(mapping) {
            Some((range, mapped)) => self.names.ranges(&mapped, range),
            None => Vec::new(),
        }
    }

    /// A message for each `--dso` or `--symbol` that has matched nothing so far.
    pub(crate) fn unmatched_names(&self) -> Vec<String> {
        self.names.unmatched()
    }

    fn classify(&mut self, sample: &mut Sample) {
        let space = self.symbolizer.space(sample);
        // All instructions are looked up before any is used, so that the cache misses overlap.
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
        } else if sample.stack_copy.is_some()
            || !sample.call_chain.is_empty()
            || !sample.user_stack.is_empty()
        {
            let space = self.symbolizer.space(sample);
            self.unwinder
                .unwind(sample, &space, self.symbolizer.notices());
        }
    }

    fn select(&mut self, sample: &mut Sample) -> Verdict {
        if self.filter.is_empty() && self.names.is_empty() {
            return Verdict::Kept;
        }
        // Where an event records no branches, names can only mean where the sample landed.
        let target = match sample.event.source {
            None if self.filter.is_empty() => FilterTarget::Samples,
            _ => self.target,
        };
        let landed = target != FilterTarget::Branches && self.wants_sample(sample);
        let has_branches = target != FilterTarget::Samples && self.filter_branches(sample);
        match (landed, has_branches) {
            (false, false) => Verdict::Dropped,
            (false, true) if target == FilterTarget::Both => Verdict::KeptForBranches,
            _ => Verdict::Kept,
        }
    }

    /// Whether the sample landed in the wanted code, and has a branch of the wanted kind if the
    /// filter asks for one.
    fn wants_sample(&mut self, sample: &Sample) -> bool {
        let space = self.symbolizer.space(sample);
        let is_named = self.names.is_empty()
            || sample.ip.is_some_and(|ip| {
                let mapped = space.mapping_of_ip(ip);
                mapped.is_ok_and(|mapped| self.names.wants(mapped, ip))
            });
        let conditions = target::branch_conditions(&self.filter);
        is_named
            && target::landed_within(&self.filter, sample)
            && (conditions.is_empty() || sample.branches.iter().any(|it| conditions.keeps(it)))
    }

    /// Drops the unwanted branches, and returns whether any are left.
    fn filter_branches(&mut self, sample: &mut Sample) -> bool {
        let Self { filter, names, .. } = self;
        let space = self.symbolizer.space(sample);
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
        // A sample that keeps all of its branches is marked too. Ranges taken from only those
        // samples would not represent the program.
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
            .filtered_events
            .iter()
            .find(|(seen, _)| Arc::ptr_eq(seen, event))
        {
            *event = copy.clone();
        } else {
            let copy = Arc::new(EventInfo {
                stack: StackKind::Filtered,
                ..EventInfo::clone(event)
            });
            self.filtered_events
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
