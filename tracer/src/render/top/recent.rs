//! Counts the recent part of an endless stream, in bounded memory.

use std::time::{Duration, Instant};

use crate::analysis::predictability::Predictability;
use crate::binary::Search;
use crate::model::Event;
use crate::process::Symbolizer;
use crate::profile::{Aggregator, PathCounts, Profile};

/// Past this many distinct branches or addresses, the coldest are forgotten.
const MAX_ENTRIES: usize = 50_000;
/// Past this many paths, the rarest are forgotten.
const MAX_PATHS: usize = 100_000;

/// Two counts run side by side, the younger begun half a window after the older. When the older has
/// run for a whole window the younger takes its place, so the view never starts from nothing.
pub(super) struct Recent {
    window: Duration,
    older: Count,
    younger: Option<Count>,
}

struct Count {
    since: Instant,
    aggregator: Aggregator,
    paths: PathCounts,
}

impl Count {
    fn new() -> Self {
        Self {
            since: Instant::now(),
            aggregator: Aggregator::with_stacks(),
            paths: PathCounts::with_limit(MAX_PATHS),
        }
    }
}

/// The profile at one moment. It holds its binaries, so a paused view keeps the names of processes
/// that have ended.
#[derive(Default)]
pub(super) struct Snapshot {
    /// It has only the call stacks that have a caller.
    pub profile: Profile,
    pub estimates: Predictability,
    /// How much time it covers.
    pub span: Duration,
    /// Where to look for the files of the binaries.
    pub search: Search,
}

impl Recent {
    pub(super) fn new(window: Duration) -> Self {
        Self {
            window,
            older: Count::new(),
            younger: None,
        }
    }

    pub(super) fn clear(&mut self) {
        *self = Self::new(self.window);
    }

    fn counts(&mut self) -> impl Iterator<Item = &mut Count> {
        [&mut self.older].into_iter().chain(&mut self.younger)
    }

    pub(super) fn add(&mut self, event: &Event, symbolizer: &Symbolizer) {
        for count in self.counts() {
            count.aggregator.add(event, symbolizer);
            count.paths.add(event, symbolizer);
        }
    }

    /// Forgets what is too old or too cold.
    pub(super) fn age(&mut self, symbolizer: &Symbolizer) {
        let youngest = self.younger.as_ref().unwrap_or(&self.older);
        if !self.window.is_zero()
            && youngest.since.elapsed() >= self.window / 2
            && let Some(younger) = self.younger.replace(Count::new())
        {
            self.older = younger;
        }
        for count in self.counts() {
            count.aggregator.trim(MAX_ENTRIES, symbolizer);
            // Full counts would never admit new code, and would keep every binary loaded.
            if count.paths.is_full() {
                count.paths = PathCounts::with_limit(MAX_PATHS);
            }
        }
    }

    pub(super) fn snapshot(&self, symbolizer: &Symbolizer) -> Snapshot {
        // Hardware's ranges are checked against the bounds of functions, which `.eh_frame` has too.
        let mut profile = symbolizer.deferring_names(|| self.older.aggregator.profile(symbolizer));
        profile.stacks.retain(|it| it.frames.len() > 1);
        let ends = self
            .older
            .paths
            .edges()
            .iter()
            .flat_map(|it| [it.from, it.to]);
        for id in ends.filter_map(|site| Some(site.place()?.binary)) {
            let reference = || symbolizer.binary(id).to_ref();
            profile.binaries.entry(id).or_insert_with(reference);
        }
        Snapshot {
            search: symbolizer.search().clone(),
            span: self.older.since.elapsed(),
            estimates: Predictability::new(&self.older.paths),
            profile,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::{Arch, Branch, EventInfo, RuntimeAddr, Sample, Source, StackKind};

    fn sample(addresses: impl Iterator<Item = u64>) -> Event {
        let branch = |address| Branch {
            from: RuntimeAddr(address),
            to: RuntimeAddr(1),
            ..Branch::default()
        };
        Event::Sample(Sample {
            branches: addresses.map(branch).collect(),
            ..Sample::new(Arc::new(EventInfo {
                name: "cpu-clock".into(),
                arch: Arch::X86_64,
                source: Some(Source::Lookahead),
                stack: StackKind::Consecutive,
                counters: None,
            }))
        })
    }

    #[test]
    fn ever_new_branches_fill_no_more_than_the_limit_and_spare_the_hot_one() {
        let symbolizer = Symbolizer::new(Search::default());
        let mut recent = Recent::new(Duration::ZERO);
        for round in 1..=150 {
            let new = round * 1000..(round + 1) * 1000;
            recent.add(&sample(new.chain([7])), &symbolizer);
            recent.age(&symbolizer);
        }
        let edges = recent.snapshot(&symbolizer).profile.edges;
        assert!(edges.len() <= MAX_ENTRIES);
        assert_eq!(edges[0].tally.count, 150);
    }

    #[test]
    fn a_sample_counts_for_two_halves_of_the_window() {
        let symbolizer = Symbolizer::new(Search::default());
        let mut recent = Recent::new(Duration::from_nanos(1));
        recent.add(&sample(7..8), &symbolizer);
        for expected in [1, 0] {
            recent.age(&symbolizer);
            assert_eq!(recent.snapshot(&symbolizer).profile.edges.len(), expected);
        }
    }
}
