//! What a profile was made from, and what had to be left out of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Impossible, Tally, Weight};
use crate::model::{EventInfo, Loss, LossCause};

/// The sums over a whole profile.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// The events that had samples. Events with the same name and source count as one.
    pub events: Vec<EventTotal>,
    /// The names of the branch counters' events. Untrusted.
    pub counters: Vec<String>,
    /// The sum over all edges. It includes the wrong-path entries of branches that have no edge.
    pub branches: Tally,
    /// Entries that the hardware recorded twice. The copies never ran, and are in no edge.
    pub repeated: u64,
    /// Samples whose stacks were filtered, and so gave no blocks.
    pub filtered_stacks: u64,
    /// Samples whose entries were a call stack, and so gave neither edges nor blocks.
    pub call_stack_mode: u64,
    /// Samples that had a call stack.
    pub with_call_stack: u64,
    /// The ranges that were dropped.
    pub(crate) impossible: BTreeMap<Impossible, u64>,
    /// Samples that were lost before they reached the stream.
    pub lost_samples: u64,
    /// Records of any kind that were lost.
    pub lost_records: u64,
    /// Records of mappings and tasks that were lost, with no sample among them.
    pub lost_sideband: u64,
    /// How often the kernel paused an event.
    pub throttled: u64,
}

/// The samples of one event.
#[derive(Clone, Debug)]
pub struct EventTotal {
    /// The event, as described by its first sample.
    pub info: Arc<EventInfo>,
    /// Its samples.
    pub weight: Weight,
}

impl Totals {
    /// The samples of all events.
    pub fn samples(&self) -> u64 {
        self.events.iter().map(|event| event.weight.samples).sum()
    }

    /// How many samples were lost. The reader of a recording has seen to it that no loss is in both counts.
    pub fn lost(&self) -> u64 {
        self.lost_samples.saturating_add(self.lost_records)
    }

    /// Adds `other`. Returns the index that each of its events, and each of its counters, has here.
    pub(crate) fn merge(&mut self, other: &Self) -> (Vec<usize>, Vec<usize>) {
        let add_event = |event: &EventTotal| {
            let index = self.event_index(&event.info);
            self.events[index].weight += event.weight;
            index
        };
        let events = other.events.iter().map(add_event).collect();
        let names = other.counters.iter();
        let counters = names.map(|name| self.counter_index(name)).collect();
        self.branches += other.branches;
        self.repeated += other.repeated;
        self.filtered_stacks += other.filtered_stacks;
        self.call_stack_mode += other.call_stack_mode;
        self.with_call_stack += other.with_call_stack;
        for (&why, &count) in &other.impossible {
            self.drop_ranges(why, count);
        }
        self.lost_samples = self.lost_samples.saturating_add(other.lost_samples);
        self.lost_records = self.lost_records.saturating_add(other.lost_records);
        self.lost_sideband = self.lost_sideband.saturating_add(other.lost_sideband);
        self.throttled = self.throttled.saturating_add(other.throttled);
        (events, counters)
    }

    pub(crate) fn event_index(&mut self, info: &Arc<EventInfo>) -> usize {
        let is_same = |known: &EventTotal| {
            Arc::ptr_eq(&known.info, info)
                || (&known.info.name, known.info.source) == (&info.name, info.source)
        };
        self.events.iter().position(is_same).unwrap_or_else(|| {
            self.events.push(EventTotal {
                info: info.clone(),
                weight: Weight::default(),
            });
            self.events.len() - 1
        })
    }

    pub(super) fn counter_index(&mut self, name: &str) -> usize {
        self.counters
            .iter()
            .position(|known| known == name)
            .unwrap_or_else(|| {
                self.counters.push(name.into());
                self.counters.len() - 1
            })
    }

    pub(crate) fn add_loss(&mut self, loss: &Loss) {
        let sum = match loss.cause {
            LossCause::Samples => &mut self.lost_samples,
            LossCause::Records => &mut self.lost_records,
            LossCause::Sideband => &mut self.lost_sideband,
            LossCause::Throttled => &mut self.throttled,
        };
        *sum = sum.saturating_add(loss.count);
    }

    #[cold]
    pub(super) fn drop_ranges(&mut self, why: Impossible, count: u64) {
        *self.impossible.entry(why).or_default() += count;
    }
}
