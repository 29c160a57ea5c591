//! Counts what is needed to say how far a profile can be trusted: which samples have branches, and
//! where look-ahead's traces ended early.

use std::sync::Arc;

use foldhash::HashMap;

use super::coldest::forget_coldest;
use super::packed_site::RetainedBinaries;
use crate::model::{CUT, Event, EventInfo, LossCause, Mode, Sample, Source, StackKind, StopReason};
use crate::process::Symbolizer;
use crate::profile::{Site, Weight};

/// [`TrustCounts::trim`] keeps at most this many sums of traces.
const MAX_TRACE_SUMS: usize = 1 << 15;
/// It also keeps at most this many binaries loaded, since each has a file open.
const MAX_BINARIES: usize = 256;
/// Traces enter the table this many at a time, which lets their cache misses overlap.
const BATCH: usize = 512;

/// The counts that [`Trust`](crate::analysis::Trust) is made from.
///
/// Give it each event before any filter has changed or dropped it. Counting reads no file, and takes
/// one table look-up for each look-ahead sample.
#[derive(Debug, Default)]
pub(crate) struct TrustCounts {
    series: Vec<Series>,
    /// The traces, by the site of their sample and by how they ended.
    traces: HashMap<(Site, TraceEnding), TraceSum>,
    /// The latest traces, which are not in that table yet.
    batch: Vec<((Site, TraceEnding), TraceSum)>,
    reasonless: ReasonlessTraces,
    lost_records: u64,
    /// How many samples have a call stack.
    pub stacks: u64,
    /// Those whose stack was cut short, by the last frame that is known.
    pub cut_stacks: HashMap<Site, u64>,
    binaries: RetainedBinaries,
}

/// The samples of one event in one recording or capture.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub(crate) struct Series {
    /// The event.
    pub event: Arc<EventInfo>,
    /// All of its samples.
    pub all: Weight,
    /// The samples that have branches.
    pub with_branches: Weight,
    /// The samples that landed in the kernel and have no kernel branch.
    pub kernel_without_branches: Weight,
    /// The samples that landed in user code and have no user branch.
    pub user_without_branches: Weight,
    /// The samples that landed in a guest or a hypervisor and have no branch.
    pub guest_without_branches: Weight,
}

/// How a look-ahead trace ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub(crate) enum TraceEnding {
    /// It has as many branches as were asked for.
    Complete,
    /// It has fewer. Not every recording holds the reason.
    Early(Option<StopReason>),
}

/// A sum over look-ahead traces.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub(crate) struct TraceSum {
    /// The samples that they started from.
    pub weight: Weight,
    /// Their branches.
    pub branches: u64,
}

impl TraceSum {
    pub(crate) fn of(sample: &Sample) -> Self {
        Self {
            weight: Weight::of(sample),
            branches: sample.branches.len() as u64,
        }
    }
}

impl std::ops::AddAssign for TraceSum {
    fn add_assign(&mut self, other: Self) {
        self.weight += other.weight;
        self.branches += other.branches;
    }
}

/// Samples that are alike in all that matters here.
pub(crate) struct SampleGroup<'a> {
    pub event: &'a Arc<EventInfo>,
    /// Where they landed. It matters only for look-ahead.
    pub site: Option<Site>,
    pub mode: Option<Mode>,
    /// See [`has_branches_where_it_landed`].
    pub has_branches: bool,
    pub stop: Option<StopReason>,
    pub sum: TraceSum,
}

/// The traces of one series that holds neither stop reasons nor its depth. The longest trace is
/// taken for the depth, so which traces ended early is known only at the end of the series.
#[derive(Debug, Default)]
struct ReasonlessTraces {
    /// An index into [`TrustCounts::series`].
    series: usize,
    longest: usize,
    /// The traces, by the site of their sample and by their number of branches.
    sums: HashMap<(Site, usize), TraceSum>,
}

impl ReasonlessTraces {
    fn with_endings(&self) -> impl Iterator<Item = ((Site, TraceEnding), TraceSum)> {
        self.sums.iter().map(|(&(site, length), &sum)| {
            let ending = match length < self.longest.max(1) {
                true => TraceEnding::Early(None),
                false => TraceEnding::Complete,
            };
            ((site, ending), sum)
        })
    }
}

impl TrustCounts {
    /// How many records of mappings and tasks were lost.
    pub(crate) fn lost_records(&self) -> u64 {
        self.lost_records
    }

    /// Counts an event. `symbolizer` must have observed all events before it.
    pub(crate) fn add(&mut self, event: &Event, symbolizer: &Symbolizer) {
        let sample = match event {
            Event::Sample(sample) => sample,
            Event::Loss(loss) if loss.cause == LossCause::Sideband => {
                return self.add_lost_records(loss.count);
            }
            _ => return,
        };
        let is_lookahead = sample.event.source == Some(Source::Lookahead);
        let site = is_lookahead.then(|| Site::of_sample(sample, &symbolizer.space(sample)));
        let site = site.flatten();
        self.binaries.retain(site.as_slice(), symbolizer);
        self.add_group(&SampleGroup {
            event: &sample.event,
            site,
            mode: sample.mode,
            has_branches: has_branches_where_it_landed(sample),
            stop: sample.trace.as_ref().map(|trace| trace.stop),
            sum: TraceSum::of(sample),
        });
    }

    /// Counts a sample's call stack, once it has been unwound.
    pub(crate) fn add_stack(&mut self, sample: &Sample, symbolizer: &Symbolizer) {
        if sample.call_chain.last() != Some(&CUT) {
            self.stacks += u64::from(!sample.call_chain.is_empty());
            return;
        }
        let frames = Vec::from_iter(Site::frames_of(sample, &symbolizer.space(sample)));
        let last = self.add_stacks(&frames, 1);
        self.binaries.retain(last.as_slice(), symbolizer);
    }

    /// Counts samples that have these frames. Returns the last one in known code, if they are cut.
    pub(crate) fn add_stacks(&mut self, frames: &[Site], count: u64) -> Option<Site> {
        self.stacks += count;
        let mut known = frames.strip_suffix(&[Site::CUT])?.iter().copied();
        let last = known.rfind(|it| it.place().is_some()).unwrap_or(Site::CUT);
        *self.cut_stacks.entry(last).or_default() += count;
        Some(last)
    }

    pub(crate) fn add_lost_records(&mut self, count: u64) {
        self.lost_records = self.lost_records.saturating_add(count);
    }

    pub(crate) fn add_group(&mut self, group: &SampleGroup) {
        let (index, weight) = (self.series_index(group.event), group.sum.weight);
        let series = &mut self.series[index];
        series.all += weight;
        *match group.mode {
            _ if group.has_branches => &mut series.with_branches,
            None | Some(Mode::User) => &mut series.user_without_branches,
            Some(Mode::Kernel) => &mut series.kernel_without_branches,
            Some(_) => &mut series.guest_without_branches,
        } += weight;
        if group.event.source == Some(Source::Lookahead)
            && group.event.stack == StackKind::Consecutive
            && (group.stop.is_some() || group.mode == Some(Mode::User))
            && let Some(site) = group.site
        {
            self.add_traces(site, index, group.stop, group.sum);
        }
    }

    /// Adds counts whose sites are those of the same symbolizer.
    pub(crate) fn merge(&mut self, other: &Self) {
        self.series.extend_from_slice(&other.series);
        self.batch.extend(other.traces());
        self.settle_batch();
        self.add_lost_records(other.lost_records);
        self.stacks += other.stacks;
        for (&site, count) in &other.cut_stacks {
            *self.cut_stacks.entry(site).or_default() += count;
        }
    }

    /// Each event of each recording, in the order of their first samples.
    pub(crate) fn series(&self) -> &[Series] {
        &self.series
    }

    /// The unfiltered look-ahead traces, by the site of their sample and by how they ended. The same
    /// site and ending can come more than once.
    pub(crate) fn traces(&self) -> impl Iterator<Item = ((Site, TraceEnding), TraceSum)> {
        let with_reasons = self.traces.iter().map(|(&key, &sum)| (key, sum));
        let with_reasons = with_reasons.chain(self.batch.iter().copied());
        // Where reasons are recorded, a sample without one or any branch is of code that was not followed.
        let has_reasons = !self.traces.is_empty() || !self.batch.is_empty();
        let reasonless = self.reasonless.with_endings();
        with_reasons.chain(reasonless.filter(move |it| !has_reasons || it.1.branches != 0))
    }

    /// Bounds the memory and the open files of an endless capture, by forgetting the traces of the
    /// least sampled sites. It costs nothing while the counts are within the bounds.
    pub(crate) fn trim(&mut self, symbolizer: &Symbolizer) {
        let mut limit = MAX_TRACE_SUMS;
        while self.traces.len() + self.reasonless.sums.len() + self.cut_stacks.len()
            > MAX_TRACE_SUMS
            || self.binaries.len() > MAX_BINARIES
        {
            self.settle_reasonless_traces();
            self.settle_batch();
            limit = limit.min(self.traces.len().saturating_sub(1));
            forget_coldest(&mut self.traces, limit, |sum| sum.weight.samples);
            // The stacks stay counted, as cut in an unknown place.
            let cut = self.cut_stacks.drain().map(|it| it.1).sum();
            self.cut_stacks.insert(Site::CUT, cut);
            let mut binaries = RetainedBinaries::default();
            for &(site, _) in self.traces.keys() {
                binaries.retain(&[site], symbolizer);
            }
            self.binaries = binaries;
        }
    }

    fn series_index(&mut self, event: &Arc<EventInfo>) -> usize {
        let is_same = |series: &Series| Arc::ptr_eq(&series.event, event);
        self.series.iter().rposition(is_same).unwrap_or_else(|| {
            self.series.push(Series {
                event: event.clone(),
                all: Weight::default(),
                with_branches: Weight::default(),
                kernel_without_branches: Weight::default(),
                user_without_branches: Weight::default(),
                guest_without_branches: Weight::default(),
            });
            self.series.len() - 1
        })
    }

    fn add_traces(&mut self, site: Site, series: usize, stop: Option<StopReason>, sum: TraceSum) {
        match stop {
            Some(StopReason::Depth) => self.batch.push(((site, TraceEnding::Complete), sum)),
            Some(_) => self.batch.push(((site, TraceEnding::Early(stop)), sum)),
            None => {
                let length = (sum.branches / sum.weight.samples) as usize;
                if self.reasonless.series != series {
                    self.settle_reasonless_traces();
                    (self.reasonless.series, self.reasonless.longest) = (series, 0);
                }
                self.reasonless.longest = self.reasonless.longest.max(length);
                *self.reasonless.sums.entry((site, length)).or_default() += sum;
            }
        }
        if self.batch.len() == BATCH {
            self.settle_batch();
        }
    }

    fn settle_batch(&mut self) {
        for (key, sum) in self.batch.drain(..) {
            *self.traces.entry(key).or_default() += sum;
        }
    }

    fn settle_reasonless_traces(&mut self) {
        for (key, sum) in self.reasonless.with_endings() {
            *self.traces.entry(key).or_default() += sum;
        }
        self.reasonless.sums.clear();
    }
}

/// Whether a sample has a branch on its own side of the boundary between user code and the kernel.
/// With `-j u`, a kernel sample holds the user branches from before the system call, and those say
/// nothing about the time in the kernel.
pub(crate) fn has_branches_where_it_landed(sample: &Sample) -> bool {
    let in_kernel = sample.ip.map(|ip| ip.in_kernel_half());
    let mut targets = sample.branches.iter().map(|branch| branch.to);
    targets.any(|to| in_kernel.is_none_or(|in_kernel| to.in_kernel_half() == in_kernel))
}
