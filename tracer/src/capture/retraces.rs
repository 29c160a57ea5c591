//! User space's part in retraces: it keeps the preempters, and lets each retrace take the place of
//! its sample.

use std::collections::BTreeMap;

use tracer_common::record::Header;

use super::preempter::{Bells, Preempter};
use crate::model::{Event, Item};
use crate::pmu::Cpu;

/// What became of retraces.
#[derive(Clone, Debug, Default)]
pub struct RetraceCounts {
    /// Samples whose trace a retrace made longer.
    pub lengthened: u64,
    /// Those of them that the eBPF programs counted as filtered.
    pub revived: u64,
    /// Why there were none, on some CPUs at least.
    pub obstacle: Option<String>,
}

#[derive(Default)]
pub struct Retraces {
    bells: Option<Bells>,
    preempters: BTreeMap<Cpu, Preempter>,
    pub counts: RetraceCounts,
}

impl Retraces {
    /// `bells` is `None` if none are wanted, and an error if the kernel cannot take them.
    pub fn new(bells: Option<anyhow::Result<Bells>>) -> Self {
        let mut retraces = Self::default();
        retraces.bells = bells.and_then(|bells| retraces.unless_hindered(bells));
        retraces
    }

    pub fn can_come(&self) -> bool {
        !self.preempters.is_empty()
    }

    /// Also for a CPU that comes back, since a thread loses its place when that goes offline.
    pub fn serve(&mut self, cpu: Cpu) {
        let started = self.bells.as_mut().map(|it| Preempter::start(cpu, it));
        if let Some(preempter) = started.and_then(|it| self.unless_hindered(it)) {
            self.preempters.insert(cpu, preempter);
        }
    }

    fn unless_hindered<T>(&mut self, result: anyhow::Result<T>) -> Option<T> {
        let note = |error| self.counts.obstacle = Some(format!("{error:#}"));
        result.map_err(note).ok()
    }

    /// Returns `sample`, unless it is a retrace of one that came already.
    pub fn merge(&mut self, sample: Item, flags: u16, waiting: &mut [Item]) -> Option<Item> {
        if flags & Header::REVIVES != 0 {
            self.counts.lengthened += 1;
            self.counts.revived += 1;
        }
        if flags & Header::REPLACES == 0 {
            return Some(sample);
        }
        let identity = |item: &Item| match &item.event {
            Event::Sample(it) => Some((it.time, it.task)),
            _ => None,
        };
        let first = waiting
            .iter_mut()
            .rfind(|it| identity(it) == identity(&sample))?;
        *first = sample;
        self.counts.lengthened += 1;
        None
    }
}
