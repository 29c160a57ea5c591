//! Splits the counted steps into edges and blocks. It reads the code once for each distinct branch.

use super::packed_site::{PackedSite, RetainedBinaries};
use super::ranges::RangeChecker;
use super::step_counter::SideTables;
use super::step_table::StepCount;
use crate::model::{Branch, BranchKind, FileOffset, RuntimeAddr};
use crate::process::{Place, Symbolizer};
use crate::profile::{Block, Edge, Profile, Tally, Totals};

impl StepCount {
    /// The start and the end of the range that led to the branch.
    fn range(&self) -> (Option<PackedSite>, PackedSite) {
        (self.step.range_start(), self.step.ends()[0])
    }
}

fn tally(steps: &[StepCount]) -> Tally {
    let tally = |it: &StepCount| Tally::of(it.step.flags(), it.count, it.estimated, it.cycles);
    steps.iter().map(tally).sum()
}

pub(crate) struct Resolver<'a> {
    pub binaries: &'a RetainedBinaries,
    pub side_tables: &'a SideTables,
    pub symbolizer: &'a Symbolizer,
}

impl Resolver<'_> {
    /// Fills in the edges and blocks of `profile`, and their totals. Returns the entries that were
    /// dropped as duplicates.
    pub(crate) fn resolve(&self, mut steps: Vec<StepCount>, profile: &mut Profile) -> Vec<Edge> {
        steps.sort_unstable_by_key(|it| (it.step.ends(), it.step.flags().0));
        self.classify(&mut steps);
        // Classifying moves the sources of fused branches, which can change the order.
        steps.sort_unstable_by_key(|it| it.step.ends());
        let checker = RangeChecker::new(self.executed_sources(&steps), self.symbolizer);
        let duplicates = self.drop_duplicates(&mut steps, &checker, &mut profile.totals);
        profile.totals.repeated = duplicates.iter().map(|it| it.count).sum();
        self.add_edges(&steps, profile);
        steps.retain(|it| it.step.range_start().is_some());
        steps.sort_unstable_by_key(StepCount::range);
        steps.shrink_to_fit();
        self.add_blocks(&steps, &checker, profile);
        self.edges(&duplicates).collect()
    }

    fn place(&self, site: PackedSite) -> Option<Place> {
        self.binaries.unpack(site).place()
    }

    /// Finds the kinds that the hardware left out. `steps` must be sorted by their ends and flags.
    fn classify(&self, steps: &mut [StepCount]) {
        // The classifier's answer depends on nothing else, so steps that agree in this share one.
        let classifier_input = |StepCount { step, .. }: &StepCount| {
            let flags = step.flags();
            (
                step.ends(),
                flags.kind_code(),
                flags.aborted(),
                flags.speculation().is_some(),
            )
        };
        for same in steps.chunk_by_mut(|a, b| classifier_input(a) == classifier_input(b)) {
            let (ends, flags) = (same[0].step.ends(), same[0].step.flags());
            // Within one binary, file offsets are as far apart as runtime addresses.
            let offsets = ends.map(|end| RuntimeAddr(end.offset));
            let addresses = self.side_tables.cross_binary_addresses.get(&ends);
            let [from, to] = *addresses.unwrap_or(&offsets);
            if flags.kind_code() == 0
                && let Some(place) = self.place(ends[0])
                && let Some(found) = self.symbolizer.classify(place, &Branch { from, to, flags })
            {
                same.iter_mut().for_each(|it| it.step.apply(found));
            }
        }
    }

    /// The source and kind of each executed step whose kind is known.
    fn executed_sources(&self, steps: &[StepCount]) -> impl Iterator<Item = (Place, BranchKind)> {
        let executed = steps.iter().filter(|it| !it.step.flags().is_wrong_path());
        executed.filter_map(|it| Some((self.place(it.step.ends()[0])?, it.step.flags().kind()?)))
    }

    /// Drops the entries that the hardware recorded twice: see
    /// [`Step::may_be_duplicate`](super::step::Step::may_be_duplicate).
    fn drop_duplicates(
        &self,
        steps: &mut Vec<StepCount>,
        checker: &RangeChecker,
        totals: &mut Totals,
    ) -> Vec<StepCount> {
        let mut is_real = |it: &StepCount| {
            let (start, end) = it.range();
            // If the range has no start, its addresses ruled it out and it is already in `totals`.
            start.and_then(|it| self.place(it)).is_some_and(|start| {
                let checked = checker.check(start, FileOffset(end.offset));
                checked
                    .map_err(|why| totals.drop_ranges(why, it.count))
                    .is_ok()
            })
        };
        let is_duplicate = |it: &mut StepCount| it.step.may_be_duplicate() && !is_real(it);
        steps.extract_if(.., is_duplicate).collect()
    }

    /// `steps` must be sorted by their ends.
    fn edges(&self, steps: &[StepCount]) -> impl Iterator<Item = Edge> {
        let groups = steps.chunk_by(|a, b| a.step.ends() == b.step.ends());
        groups.map(|same| {
            let [from, to] = same[0].step.ends().map(|end| self.binaries.unpack(end));
            Edge {
                from,
                to,
                kind: same.iter().filter_map(|it| it.step.flags().kind()).min(),
                tally: tally(same),
            }
        })
    }

    fn add_edges(&self, steps: &[StepCount], profile: &mut Profile) {
        for edge in self.edges(steps) {
            profile.totals.branches += edge.tally;
            if edge.tally.count != 0 {
                profile.edges.push(edge);
            }
        }
    }

    fn add_blocks(&self, steps: &[StepCount], checker: &RangeChecker, profile: &mut Profile) {
        for same in steps.chunk_by(|a, b| a.range() == b.range()) {
            let (start, end) = same[0].range();
            let Some(start) = start.and_then(|start| self.place(start)) else {
                continue;
            };
            let (end, tally) = (FileOffset(end.offset), tally(same));
            if !same.iter().any(|it| it.step.is_exact())
                && let Err(why) = checker.check(start, end)
            {
                profile.totals.drop_ranges(why, tally.count);
                continue;
            }
            let mut counters = Vec::new();
            let lists = same
                .iter()
                .map(|it| self.side_tables.counters.get(it.counters as usize));
            let sums = lists.flatten().flatten();
            sums.for_each(|sum| sum.add_to(&mut counters));
            profile.blocks.push(Block {
                binary: start.binary,
                start: start.offset,
                end,
                tally,
                counters,
            });
        }
    }
}
