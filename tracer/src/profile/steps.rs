//! Counts branches. This is the hot loop of every report, and it reads no file.

use foldhash::HashMap;

use super::locator::Locator;
use super::ranges::run_length;
use super::step::{Held, Point, Step};
use super::step_table::{Counted, Key, NOWHERE, StepTable};
use super::{CounterSum, Site, Totals};
use crate::model::{Branch, BranchCounters, RuntimeAddr, Sample, Source, StackKind};
use crate::process::{Space, Symbolizer};

#[derive(Debug, Default)]
pub(super) struct Steps {
    pub table: StepTable,
    pub extras: Extras,
    /// The steps of the sample at hand, in the order of its branches.
    batch: Vec<Key>,
}

/// What only a few steps have.
#[derive(Debug, Default)]
pub(super) struct Extras {
    /// By [`Counted::counters`].
    pub counters: Vec<Vec<CounterSum>>,
    /// The source and target of each branch between two binaries, as one process had them. Offsets
    /// do not tell the classifier how far apart those are.
    pub crossings: HashMap<[Point; 2], [RuntimeAddr; 2]>,
}

impl Steps {
    pub fn add(
        &mut self,
        sample: &Sample,
        symbolizer: &Symbolizer,
        totals: &mut Totals,
        held: &mut Held,
    ) {
        self.fill_batch(sample, symbolizer.space(sample), totals);
        self.table.fetch(&self.batch);
        for (key, branch) in self.batch.iter().zip(&sample.branches) {
            let entry = self.table.entry(key);
            if entry.count == 0 {
                self.extras.note_new(branch, sample, symbolizer, held);
            }
            entry.count += 1;
            entry.cycles += u64::from(branch.flags.cycles().unwrap_or(0));
        }
        if let Some(layout) = &sample.event.counters {
            for (key, &word) in self.batch.iter().zip(&sample.branch_counters) {
                self.extras
                    .add_counters(self.table.entry(key), layout, word, totals);
            }
        }
    }

    #[inline(never)]
    fn fill_batch(&mut self, sample: &Sample, space: Space, totals: &mut Totals) {
        let consecutive = sample.event.stack == StackKind::Consecutive;
        let exact = sample.event.source == Some(Source::Lookahead);
        let (mut locator, mut run_start) = (Locator::new(space, sample.mode), None);
        self.batch.resize(sample.branches.len(), Key::default());
        for (key, branch) in self.batch.iter_mut().zip(&sample.branches).rev() {
            let (from, to) = (locator.point(branch.from), locator.point(branch.to));
            let mut run = None;
            // A wrong-path entry never ran, so the entries on either side of it are neighbours.
            if consecutive
                && !branch.flags.is_wrong_path()
                && let Some(start) = run_start.replace(to)
            {
                run = run_length(start, from)
                    .map_err(|why| totals.drop_ranges(why, 1))
                    .ok();
            }
            *key = self
                .table
                .key(Step::new(from, to, branch.flags, run, exact));
        }
    }

    /// Forgets the steps whose counts `keep` refuses.
    pub fn retain(&mut self, mut keep: impl FnMut(u64) -> bool) {
        let Self {
            table, mut extras, ..
        } = std::mem::take(self);
        for mut entry in table.into_entries().into_iter().filter(|it| keep(it.count)) {
            if let Some(sums) = extras.counters.get_mut(entry.counters as usize) {
                entry.counters = self.extras.counters.len() as u32;
                self.extras.counters.push(std::mem::take(sums));
            }
            let crossing = extras.crossings.remove_entry(&entry.step.ends());
            self.extras.crossings.extend(crossing);
            *self.table.entry(&self.table.key(entry.step)) = entry;
        }
    }
}

impl Extras {
    #[cold]
    fn note_new(
        &mut self,
        branch: &Branch,
        sample: &Sample,
        symbolizer: &Symbolizer,
        held: &mut Held,
    ) {
        let (space, ends) = (symbolizer.space(sample), [branch.from, branch.to]);
        let sites = ends.map(|addr| Site::new(space.locate(addr), addr, sample.mode));
        held.hold(&sites, symbolizer);
        let [from, to] = sites.map(Point::from);
        if from.area != to.area {
            self.crossings.insert([from, to], ends);
        }
    }

    fn add_counters(
        &mut self,
        entry: &mut Counted,
        layout: &BranchCounters,
        word: u64,
        totals: &mut Totals,
    ) {
        if entry.counters == NOWHERE {
            entry.counters = self.counters.len() as u32;
            self.counters.push(Vec::new());
        }
        for (name, value) in layout.decode(word) {
            let reading = CounterSum {
                counter: totals.counter_index(name),
                runs: 1,
                total: value.count,
                saturated: value.saturated.into(),
            };
            reading.add_to(&mut self.counters[entry.counters as usize]);
        }
    }
}
