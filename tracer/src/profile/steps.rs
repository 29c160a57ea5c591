//! Counts branches. This is the hot loop of every report: it reads no file, and makes one table
//! look-up for each branch.

use foldhash::HashMap;

use super::ranges::run_length;
use super::resolve::Counted;
use super::step::{Held, Point, Step, StepSum};
use super::{CounterSum, Site, Totals};
use crate::model::{BranchCounters, RuntimeAddr, Sample, Source, StackKind};
use crate::symbols::{Space, Symbolizer};

/// The source and target of each branch between two binaries, as one process had them. Offsets do
/// not tell the classifier how far apart those are.
pub(super) type Crossings = HashMap<[Point; 2], [RuntimeAddr; 2]>;

#[derive(Debug, Default)]
pub(super) struct Steps {
    pub sums: HashMap<Step, StepSum>,
    pub counters: HashMap<Step, Vec<CounterSum>>,
    pub crossings: Crossings,
    /// The steps of the sample at hand, oldest first.
    batch: Vec<Step>,
}

impl Steps {
    pub fn add(
        &mut self,
        sample: &Sample,
        symbolizer: &Symbolizer,
        totals: &mut Totals,
        held: &mut Held,
    ) {
        let space = symbolizer.space(sample);
        self.fill_batch(sample, &space, totals);
        // With nothing else in this loop, the CPU waits for the cache misses of many steps at once.
        for (step, branch) in self.batch.iter().zip(sample.branches.iter().rev()) {
            let cycles = branch.flags.cycles().unwrap_or(0).into();
            if let Some(sum) = self.sums.get_mut(step) {
                sum.count += 1;
                sum.cycles += cycles;
                continue;
            }
            let ends = [branch.from, branch.to];
            held.hold(&ends.map(|addr| site(&space, addr, sample)), symbolizer);
            self.sums.insert(*step, StepSum { count: 1, cycles });
            if step.from.area != step.to.area {
                self.crossings.insert([step.from, step.to], ends);
            }
        }
        if let Some(layout) = &sample.event.counters {
            self.add_counters(layout, &sample.branch_counters, totals);
        }
    }

    fn fill_batch(&mut self, sample: &Sample, space: &Space, totals: &mut Totals) {
        let consecutive = sample.event.stack == StackKind::Consecutive;
        let exact = sample.event.source == Some(Source::Lookahead);
        let mut run_start = None;
        self.batch.clear();
        self.batch
            .extend(sample.branches.iter().rev().map(|branch| {
                let from = Point::from(site(space, branch.from, sample));
                let to = Point::from(site(space, branch.to, sample));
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
                Step::new(from, to, branch.flags, run, exact)
            }));
    }

    fn add_counters(&mut self, layout: &BranchCounters, words: &[u64], totals: &mut Totals) {
        let indices = Vec::from_iter(layout.decode(0).map(|(name, _)| totals.counter_index(name)));
        let readings = self.batch.iter().rev().zip(words);
        for (step, &word) in readings.filter(|(step, _)| step.start().is_some()) {
            let sums = self.counters.entry(*step).or_default();
            for (&counter, (_, value)) in indices.iter().zip(layout.decode(word)) {
                let (total, saturated) = (value.count, value.saturated.into());
                CounterSum {
                    counter,
                    runs: 1,
                    total,
                    saturated,
                }
                .add_to(sums);
            }
        }
    }

    /// Forgets what is kept beside the steps that are no longer in `sums`.
    pub fn sweep(&mut self) {
        self.counters.retain(|step, _| self.sums.contains_key(step));
        let ends = self.sums.keys().map(|step| [step.from, step.to]);
        self.crossings = ends
            .filter_map(|ends| Some((ends, *self.crossings.get(&ends)?)))
            .collect();
    }

    /// Each of `sums` with its counters.
    pub fn list(&self, sums: &HashMap<Step, StepSum>) -> Vec<Counted<'_>> {
        let counted = |(&step, &sum)| Counted {
            step,
            sum,
            counters: self.counters.get(&step),
        };
        sums.iter().map(counted).collect()
    }
}

#[inline(always)]
fn site(space: &Space, addr: RuntimeAddr, sample: &Sample) -> Site {
    Site::new(space.locate(addr), addr, sample.mode)
}
