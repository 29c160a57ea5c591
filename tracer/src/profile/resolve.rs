//! Makes edges and blocks of the counted steps, reading the code once for each distinct branch.

use super::ranges::Inspector;
use super::step::{Held, Point};
use super::step_table::Counted;
use super::steps::Extras;
use super::{Block, Edge, Profile, Tally};
use crate::model::{Branch, FileOffset, RuntimeAddr};
use crate::process::Symbolizer;

impl Counted {
    /// The start and the end of the run that led to the branch.
    fn run(&self) -> (Option<Point>, Point) {
        (self.step.start(), self.step.ends()[0])
    }
}

fn tally(steps: &[Counted]) -> Tally {
    let tally = |it: &Counted| Tally::of(it.step.flags(), it.count, it.cycles);
    steps.iter().map(tally).sum()
}

pub(super) struct Resolver<'a> {
    pub held: &'a Held,
    pub extras: &'a Extras,
    pub symbolizer: &'a Symbolizer,
}

impl Resolver<'_> {
    /// Fills in the edges and blocks of `profile`, and their totals.
    pub fn resolve(&self, mut steps: Vec<Counted>, profile: &mut Profile) {
        steps.sort_unstable_by_key(|it| (it.step.ends(), it.step.flags().0));
        self.classify(&mut steps);
        // This has work to do only where a fused source has moved.
        steps.sort_unstable_by_key(|it| it.step.ends());
        self.add_edges(&steps, profile);
        steps.retain(|it| it.step.start().is_some());
        steps.sort_unstable_by_key(Counted::run);
        steps.shrink_to_fit();
        self.add_blocks(&steps, profile);
    }

    /// Finds the kinds that the hardware left out. `steps` are in order.
    fn classify(&self, steps: &mut [Counted]) {
        // Of the flags, only these have a say in what a branch is taken for.
        let question = |Counted { step, .. }: &Counted| {
            let flags = step.flags();
            (
                step.ends(),
                flags.kind_code(),
                flags.aborted(),
                flags.speculation().is_some(),
            )
        };
        for same in steps.chunk_by_mut(|a, b| question(a) == question(b)) {
            let (ends, flags) = (same[0].step.ends(), same[0].step.flags());
            let offsets = ends.map(|end| RuntimeAddr(end.position));
            let [from, to] = *self.extras.crossings.get(&ends).unwrap_or(&offsets);
            if flags.kind_code() == 0
                && let Some(place) = self.held.site(ends[0]).place()
                && let Some(found) = self.symbolizer.classify(place, &Branch { from, to, flags })
            {
                same.iter_mut().for_each(|it| it.step.correct(found));
            }
        }
    }

    fn add_edges(&self, steps: &[Counted], profile: &mut Profile) {
        for same in steps.chunk_by(|a, b| a.step.ends() == b.step.ends()) {
            let [from, to] = same[0].step.ends().map(|end| self.held.site(end));
            let edge = Edge {
                from,
                to,
                kind: same.iter().filter_map(|it| it.step.flags().kind()).min(),
                tally: tally(same),
            };
            profile.totals.branches += edge.tally;
            if edge.tally.count != 0 {
                profile.edges.push(edge);
            }
        }
    }

    fn add_blocks(&self, steps: &[Counted], profile: &mut Profile) {
        let inspector = Inspector::new(&profile.edges, self.symbolizer);
        for same in steps.chunk_by(|a, b| a.run() == b.run()) {
            let (start, end) = same[0].run();
            let Some(start) = start.and_then(|start| self.held.site(start).place()) else {
                continue;
            };
            let (end, tally) = (FileOffset(end.position), tally(same));
            if !same.iter().any(|it| it.step.is_exact())
                && let Err(why) = inspector.check(start, end)
            {
                profile.totals.drop_ranges(why, tally.count);
                continue;
            }
            let mut counters = Vec::new();
            let lists = same
                .iter()
                .map(|it| self.extras.counters.get(it.counters as usize));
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
