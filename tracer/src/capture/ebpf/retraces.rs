//! User space's part in retraces: it runs the preempters, and replaces each sample by its retrace.

use std::collections::BTreeMap;

use tracer_common::record::Header;

use super::preempter::{Preempter, Preempters, Wakeups};
use super::ring_record::RingDecoder;
use crate::model::{Event, Sample};
use crate::pmu::Cpu;

/// What became of retraces.
#[derive(Clone, Debug, Default)]
pub(crate) struct RetraceCounts {
    /// Samples whose trace a retrace made longer.
    pub lengthened: u64,
    /// Samples whose first trace had no wanted branch, so that eBPF counted them as filtered.
    pub revived: u64,
    /// Why retraces were impossible, on some CPUs or on all.
    pub obstacle: Option<String>,
}

#[derive(Default)]
pub(crate) struct Retraces {
    preempters: Option<Preempters>,
    running: BTreeMap<Cpu, Preempter>,
    pub counts: RetraceCounts,
}

impl Retraces {
    /// `wakeups` is `None` if the plan has no retraces, and an error if this kernel cannot do them.
    pub(crate) fn new(wakeups: Option<anyhow::Result<Wakeups>>) -> Self {
        let mut retraces = Self::default();
        let preempters = wakeups.map(|wakeups| wakeups.and_then(Preempters::new));
        retraces.preempters = preempters.and_then(|it| retraces.note_obstacle(it));
        retraces
    }

    /// Whether any CPU has a preempter, so that a sample may still be replaced.
    pub(crate) fn can_come(&self) -> bool {
        !self.running.is_empty()
    }

    /// Starts the preempter of `cpu`. A CPU that comes back online needs a new one, because the
    /// perf event that woke the old one has stopped for good.
    pub(crate) fn serve(&mut self, cpu: Cpu) {
        let started = self.preempters.as_mut().map(|it| it.start(cpu));
        if let Some(preempter) = started.and_then(|it| self.note_obstacle(it)) {
            self.running.insert(cpu, preempter);
        }
    }

    /// Keeps an error for the summary, since a capture goes on without retraces.
    fn note_obstacle<T>(&mut self, result: anyhow::Result<T>) -> Option<T> {
        let note = |error| self.counts.obstacle = Some(format!("{error:#}"));
        result.map_err(note).ok()
    }

    /// Returns `sample` if it is new. A retrace replaces its first trace in `waiting` instead.
    pub(crate) fn merge(
        &mut self,
        mut sample: Sample,
        header: &Header,
        waiting: &mut [Event],
    ) -> Option<Sample> {
        let flags = header.flags;
        let lengthens = u64::from(flags & Header::LENGTHENS != 0);
        if flags & Header::REVIVES != 0 {
            self.counts.lengthened += lengthens;
            self.counts.revived += 1;
        }
        if flags & Header::REPLACES == 0 {
            return Some(sample);
        }
        let first = RingDecoder::owner(header, waiting)?;
        sample.stack_copy = first.stack_copy.take();
        *first = sample;
        self.counts.lengthened += lengthens;
        None
    }
}
