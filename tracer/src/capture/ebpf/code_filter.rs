//! Keeps the kernel's tables of unwanted code in step with each process's mappings.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use aya::maps::MapData;
use rangemap::RangeSet;
use tracer_common::tasks::TaskKey;
use tracer_common::unwanted::{MAX_RANGES, Unwanted};

use super::programs::Shared;
use crate::model::{Event, Mapping, Pid, RuntimeAddr};

/// The in-kernel half of `--dso` and `--symbol`. It only spares work: what it lets through is
/// filtered again, exactly, so a table that is missing or full costs no correctness.
pub(crate) struct CodeFilter {
    tables: aya::maps::HashMap<MapData, u32, Shared<Unwanted>>,
    unwanted: HashMap<Pid, RangeSet<RuntimeAddr>>,
    changed: HashSet<Pid>,
}

impl CodeFilter {
    pub(crate) fn new(tables: aya::maps::HashMap<MapData, u32, Shared<Unwanted>>) -> Self {
        Self {
            tables,
            unwanted: HashMap::new(),
            changed: HashSet::new(),
        }
    }

    /// Takes note of an event. `wanted` says which parts of a new mapping the user asked for.
    pub(crate) fn observe(
        &mut self,
        event: &Event,
        wanted: impl FnOnce(&Mapping) -> Vec<Range<RuntimeAddr>>,
    ) {
        match event {
            Event::Mapping(mapping) if !mapping.range.is_empty() => {
                let unwanted = self.unwanted.entry(mapping.task.pid).or_default();
                unwanted.insert(mapping.range.clone());
                let wanted = wanted(mapping)
                    .into_iter()
                    .filter(|range| !range.is_empty());
                wanted.for_each(|range| unwanted.remove(range));
                self.changed.insert(mapping.task.pid);
            }
            Event::Fork { parent, child, .. } if parent.pid != child.pid => {
                let inherited = self.unwanted.get(&parent.pid).cloned().unwrap_or_default();
                self.unwanted.insert(child.pid, inherited);
                self.changed.insert(child.pid);
            }
            Event::Name(name) if name.by_exec => self.forget(name.task.pid),
            Event::Exit { task, .. } if task.pid.0 == task.tid.0 => self.forget(task.pid),
            _ => {}
        }
    }

    fn forget(&mut self, pid: Pid) {
        self.unwanted.remove(&pid);
        self.changed.insert(pid);
    }

    /// Writes the tables that changed.
    pub(crate) fn publish(&mut self) {
        for pid in self.changed.drain() {
            let key = if pid == Pid::KERNEL {
                TaskKey::KERNEL
            } else {
                TaskKey::process(pid.0 as u32)
            };
            let written = self.unwanted.get(&pid).is_some_and(|unwanted| {
                let mut ranges: Vec<_> = unwanted.iter().cloned().collect();
                ranges.sort_by_key(|range| std::cmp::Reverse(range.end.0 - range.start.0));
                ranges.truncate(MAX_RANGES);
                ranges.sort_by_key(|range| range.start);
                self.tables
                    .insert(key.0, Shared(Unwanted::new(ranges)), 0)
                    .is_ok()
            });
            if !written {
                // No table is always right. There may have been none to begin with.
                let _ = self.tables.remove(&key.0);
            }
        }
    }
}
