//! The counts of the window that is open.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;

use super::cgroups::Cgroups;
use crate::binary::{Binary, BinaryId};
use crate::model::{Event, Mode, Sample, StopReason, Task};
use crate::process::Symbolizer;
use crate::profile::{Aggregator, Site, Totals, TraceSum, has_branches_where_it_landed};

/// A window is full at this many distinct branches and samples, which take about 25 MB to write,
const MAX_ENTRIES: usize = 80_000;
/// or at this many binaries, each of which holds a file open.
const MAX_BINARIES: usize = 1000;
/// This many frames of call stacks take as much memory as one entry.
const FRAMES_PER_ENTRY: usize = 8;

/// The processes that are counted together.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Process {
    pub comm: Option<Arc<str>>,
    pub cgroup: Option<Arc<str>>,
    /// The window in which another agent has its own samples of these threads.
    pub counted_in: Option<Arc<str>>,
}

/// What the samples of one row have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Landing {
    pub site: Option<Site>,
    pub thread: Option<Arc<str>>,
    pub mode: Option<Mode>,
    pub is_exact: bool,
    pub has_branches: bool,
    pub stop: Option<StopReason>,
    /// Innermost first. It is empty without a call stack.
    pub frames: Box<[Site]>,
}

impl Landing {
    /// Its own site, and then those of its frames.
    pub(super) fn sites(&self) -> impl Iterator<Item = Option<Site>> {
        let frames = self.frames.iter().copied().map(Some);
        [self.site].into_iter().chain(frames)
    }
}

pub(super) struct ProcessCounts {
    pub branches: Aggregator,
    pub samples: HashMap<Landing, TraceSum>,
}

pub(super) struct Window {
    pub start: SystemTime,
    pub processes: BTreeMap<Process, ProcessCounts>,
    /// Holding them keeps them loaded after their processes have ended.
    pub binaries: HashMap<BinaryId, Rc<Binary>>,
    pub losses: Totals,
    /// The most branches in one sample.
    pub longest_stack: usize,
    entries: usize,
    cgroups: Cgroups,
}

impl Window {
    pub(super) fn new(start: SystemTime) -> Self {
        Self {
            start,
            processes: BTreeMap::new(),
            binaries: HashMap::default(),
            losses: Totals::default(),
            longest_stack: 0,
            entries: 0,
            cgroups: Cgroups::new(),
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.entries >= MAX_ENTRIES || self.binaries.len() >= MAX_BINARIES
    }

    /// `on_new` is called for each binary that the window has not seen before.
    pub(super) fn add(
        &mut self,
        event: &Event,
        counted_in: Option<Arc<str>>,
        symbolizer: &Symbolizer,
        mut on_new: impl FnMut(&Binary),
    ) {
        match event {
            Event::Loss(loss) => self.losses.add_loss(loss),
            Event::Sample(sample) => {
                for binary in symbolizer.space(sample).binaries_in(sample) {
                    self.binaries.entry(binary.id()).or_insert_with(|| {
                        on_new(binary);
                        binary.clone()
                    });
                }
                self.add_sample(event, sample, counted_in, symbolizer);
            }
            _ => self.cgroups.observe(event),
        }
    }

    fn add_sample(
        &mut self,
        event: &Event,
        sample: &Sample,
        counted_in: Option<Arc<str>>,
        symbolizer: &Symbolizer,
    ) {
        let name_of = |task| symbolizer.comm(task).map(Arc::from);
        let process = sample.task.map(|task| Process {
            comm: name_of(Task::leader(task.pid)).or_else(|| name_of(task)),
            cgroup: self.cgroups.of(task.pid),
            counted_in,
        });
        let counts = self.processes.entry(process.unwrap_or_default());
        let counts = counts.or_insert_with(|| ProcessCounts {
            branches: Aggregator::small(),
            samples: HashMap::default(),
        });
        let steps_before = counts.branches.distinct_steps();
        counts.branches.add(event, symbolizer);
        self.entries += counts.branches.distinct_steps() - steps_before;
        self.longest_stack = self.longest_stack.max(sample.branches.len());

        let space = symbolizer.space(sample);
        let landing = Landing {
            site: Site::of_sample(sample, &space),
            thread: sample.task.and_then(name_of),
            mode: sample.mode,
            is_exact: sample.exact_ip,
            has_branches: has_branches_where_it_landed(sample),
            stop: sample.trace.as_ref().map(|trace| trace.stop),
            frames: Site::frames_of(sample, &space).collect(),
        };
        let sum = counts.samples.entry(landing).or_insert_with_key(|landing| {
            self.entries += 1 + landing.frames.len() / FRAMES_PER_ENTRY;
            TraceSum::default()
        });
        *sum += TraceSum::of(sample);
    }
}
