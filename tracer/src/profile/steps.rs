//! Counts branches. This is the hot loop of every report: it reads no file, and makes one table
//! look-up for each branch.

use super::ranges::run_length;
use super::resolve::Counted;
use super::step::{Held, Point, Step, StepSum};
use super::{CounterSum, Site, Totals};
use crate::model::{BranchCounters, Mode, RuntimeAddr, Sample, Source, StackKind};
use crate::symbols::{Space, Symbolizer};

/// The standard library's table, but with look-ups that are compiled into the loop.
pub(super) type HashMap<K, V> = hashbrown::HashMap<K, V, foldhash::fast::RandomState>;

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
            std::hint::cold_path();
            let ends = [branch.from, branch.to];
            let site = |addr| Site::new(space.locate(addr), addr, sample.mode);
            held.hold(&ends.map(site), symbolizer);
            self.sums.insert(*step, StepSum { count: 1, cycles });
            if let [from, to] = step.ends()
                && from.area != to.area
            {
                self.crossings.insert([from, to], ends);
            }
        }
        if let Some(layout) = &sample.event.counters {
            self.add_counters(layout, &sample.branch_counters, totals);
        }
    }

    fn fill_batch(&mut self, sample: &Sample, space: &Space, totals: &mut Totals) {
        let consecutive = sample.event.stack == StackKind::Consecutive;
        let exact = sample.event.source == Some(Source::Lookahead);
        let (mut extent, mut run_start) = (Extent::default(), None);
        self.batch.resize(sample.branches.len(), Step::default());
        for (step, branch) in self.batch.iter_mut().zip(sample.branches.iter().rev()) {
            let from = extent.point(branch.from, space, sample.mode);
            let to = extent.point(branch.to, space, sample.mode);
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
            *step = Step::new(from, to, branch.flags, run, exact);
        }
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
        let ends = self.sums.keys().map(Step::ends);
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

/// The addresses around the last one that was looked up, which the next is most likely among.
#[derive(Clone, Copy, Default)]
struct Extent {
    start: u64,
    len: u64,
    area: u32,
    /// What to add to an address to get its position.
    bias: u64,
}

impl Extent {
    #[inline(always)]
    fn point(&mut self, addr: RuntimeAddr, space: &Space, mode: Option<Mode>) -> Point {
        if addr.0.wrapping_sub(self.start) >= self.len {
            *self = Self::around(addr, space, mode);
        }
        Point {
            area: self.area,
            position: addr.0.wrapping_add(self.bias),
        }
    }

    #[cold]
    fn around(addr: RuntimeAddr, space: &Space, mode: Option<Mode>) -> Self {
        let (range, place) = match space.extent(addr) {
            Ok((range, mapped)) => (range, Ok(mapped.place(addr))),
            Err(miss) => (addr..addr, Err(miss)),
        };
        let Point { area, position } = Site::new(place, addr, mode).into();
        Self {
            start: range.start.0,
            len: range.end.0 - range.start.0,
            area,
            bias: position.wrapping_sub(addr.0),
        }
    }
}
