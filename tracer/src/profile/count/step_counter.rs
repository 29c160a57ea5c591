//! Counts each sample's branches as steps. This is the hot loop of every report, and it reads no
//! file.

use foldhash::HashMap;

use super::locator::Locator;
use super::packed_site::{PackedSite, RetainedBinaries};
use super::ranges::range_length;
use super::step::Step;
use super::step_table::{HashedStep, NO_INDEX, StepCount, StepTable};
use crate::model::{Branch, BranchCounters, RuntimeAddr, Sample, Source, StackKind};
use crate::process::{Space, Symbolizer};
use crate::profile::{CounterSum, Site, Totals};

#[derive(Debug, Default)]
pub(crate) struct StepCounter {
    pub table: StepTable,
    pub side_tables: SideTables,
    /// The steps of the current sample, in the order of its branches.
    batch: Vec<HashedStep>,
}

/// Data that only a few steps have. Keeping it apart keeps the table's entries small.
#[derive(Debug, Default)]
pub(crate) struct SideTables {
    /// The sums of the branch counters, indexed by [`StepCount::counters`].
    pub counters: Vec<Vec<CounterSum>>,
    /// For each branch from one binary into another, the runtime addresses that its ends had in one
    /// process. The classifier needs the distance between the ends, which file offsets do not give.
    pub cross_binary_addresses: HashMap<[PackedSite; 2], [RuntimeAddr; 2]>,
}

impl StepCounter {
    pub(crate) fn add(
        &mut self,
        sample: &Sample,
        symbolizer: &Symbolizer,
        totals: &mut Totals,
        binaries: &mut RetainedBinaries,
    ) {
        self.fill_batch(sample, symbolizer.space(sample), totals);
        if repeats_newest_entry(sample) {
            self.mark_newest_step();
        }
        self.table.prefetch(&self.batch);
        for (step, branch) in self.batch.iter().zip(&sample.branches) {
            let entry = self.table.entry(step);
            if entry.count == 0 {
                self.side_tables
                    .add_new_branch(branch, sample, symbolizer, binaries);
            }
            entry.count += 1;
            entry.estimated += sample.repetitions;
            entry.cycles += u64::from(branch.flags.cycles().unwrap_or(0));
        }
        if let Some(layout) = &sample.event.counters {
            for (step, &word) in self.batch.iter().zip(&sample.branch_counters) {
                self.side_tables
                    .add_counters(self.table.entry(step), layout, word, totals);
            }
        }
    }

    #[inline(never)]
    fn fill_batch(&mut self, sample: &Sample, space: Space, totals: &mut Totals) {
        let consecutive = sample.event.stack == StackKind::Consecutive;
        let exact = sample.event.source == Some(Source::Lookahead);
        let (mut locator, mut range_start) = (Locator::new(space, sample.mode), None);
        self.batch
            .resize(sample.branches.len(), HashedStep::default());
        for (step, branch) in self.batch.iter_mut().zip(&sample.branches).rev() {
            let (from, to) = (locator.site(branch.from), locator.site(branch.to));
            let mut length = None;
            // A wrong-path entry never ran, so the entries on either side of it are neighbours.
            if consecutive
                && !branch.flags.is_wrong_path()
                && let Some(start) = range_start.replace(to)
            {
                length = range_length(start, from)
                    .map_err(|why| totals.drop_ranges(why, 1))
                    .ok();
            }
            *step = self
                .table
                .hash(Step::new([from, to], branch.flags, length, exact));
        }
    }

    /// Marks the batch's newest step as [a possible duplicate](Step::may_be_duplicate).
    fn mark_newest_step(&mut self) {
        let mut step = self.batch[0].step;
        let [from, to] = step.ends();
        // No range in unmapped code is counted, but a backward branch there may be a real loop.
        let may_be_unmapped_loop =
            !from.is_in_binary() && from.binary == to.binary && to.offset <= from.offset;
        if !may_be_unmapped_loop {
            step.mark_as_possible_duplicate();
            self.batch[0] = self.table.hash(step);
        }
    }

    /// Keeps only the steps for whose count `keep` returns true.
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(u64) -> bool) {
        let Self {
            table,
            side_tables: mut old,
            ..
        } = std::mem::take(self);
        let new = &mut self.side_tables;
        for mut entry in table.into_entries().into_iter().filter(|it| keep(it.count)) {
            if let Some(sums) = old.counters.get_mut(entry.counters as usize) {
                entry.counters = new.counters.len() as u32;
                new.counters.push(std::mem::take(sums));
            }
            let addresses = old.cross_binary_addresses.remove_entry(&entry.step.ends());
            new.cross_binary_addresses.extend(addresses);
            *self.table.entry(&self.table.hash(entry.step)) = entry;
        }
    }
}

/// Whether the two newest entries of an unfiltered hardware stack are the same executed branch.
#[inline]
fn repeats_newest_entry(sample: &Sample) -> bool {
    let [newest, before, ..] = &sample.branches[..] else {
        return false;
    };
    (newest.from, newest.to) == (before.from, before.to)
        && sample.event.source == Some(Source::Hardware)
        && sample.event.stack == StackKind::Consecutive
        && !newest.flags.is_wrong_path()
        && !before.flags.is_wrong_path()
}

impl SideTables {
    #[cold]
    fn add_new_branch(
        &mut self,
        branch: &Branch,
        sample: &Sample,
        symbolizer: &Symbolizer,
        binaries: &mut RetainedBinaries,
    ) {
        let (space, ends) = (symbolizer.space(sample), [branch.from, branch.to]);
        let sites = ends.map(|addr| Site::new(space.locate(addr), addr, sample.mode));
        binaries.retain(&sites, symbolizer);
        let [from, to] = sites.map(PackedSite::from);
        if from.binary != to.binary {
            self.cross_binary_addresses.insert([from, to], ends);
        }
    }

    fn add_counters(
        &mut self,
        entry: &mut StepCount,
        layout: &BranchCounters,
        word: u64,
        totals: &mut Totals,
    ) {
        if entry.counters == NO_INDEX {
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
