//! Counts which taken branch came next after each short path of taken branches.
//!
//! The next taken branch tells the outcome of every branch on the way to it: those that lie before
//! it were not taken. So these counts need neither the binary nor the branches' kinds.

mod loops;
mod returns;
mod tree;

use foldhash::HashMap;

use super::count::locator::Locator;
use super::count::packed_site::{PackedSite, RetainedBinaries};
use super::{Site, Tally};
use crate::model::{Branch, BranchKind, Event, Executions, Sample, Source, StackKind};
use crate::process::Symbolizer;
use loops::LoopLengths;
use returns::ReturnEvidence;
pub(crate) use tree::PathNode;

/// The lengths of the paths that are counted, in taken branches.
const LENGTHS: [usize; 10] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32];
const LONGEST: usize = LENGTHS[LENGTHS.len() - 1];
/// Two branches that are further apart than this are taken to have a gap in the record between them.
const MAX_RANGE_BYTES: u64 = 16 << 10;
/// With this many entries, the tables take about 60 MB.
const DEFAULT_LIMIT: usize = 500_000;

/// An index into [`PathCounts::edges`].
pub(crate) type EdgeId = u32;
/// A path's hash. For a path of one branch, it is that branch's [`EdgeId`].
type PathId = u64;

/// A taken branch from one address to another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PathEdge {
    pub from: Site,
    pub to: Site,
    pub kind: Option<BranchKind>,
    pub tally: Tally,
}

/// The times that one path was followed by one taken branch.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Continuation {
    pub count: u64,
    pub estimated: Executions,
    /// The sum of [`weight`] over those times.
    pub weight: u64,
    /// How many samples those times were in.
    pub samples: u32,
    last_sample: u32,
    /// The next shorter path that this one ends with.
    shorter: PathId,
}

/// The counts that [`Predictability`](crate::analysis::predictability::Predictability) is estimated
/// from. Their memory is bounded: the rarest long paths are forgotten.
#[derive(Debug)]
pub(crate) struct PathCounts {
    limit: usize,
    edges: Vec<PathEdge>,
    edge_ids: HashMap<[PackedSite; 2], EdgeId>,
    /// One table for each of [`LENGTHS`].
    tables: [HashMap<(PathId, EdgeId), Continuation>; LENGTHS.len()],
    returns: ReturnEvidence,
    /// How many runs of each counted loop had each length, by the branch that closes it.
    loop_lengths: HashMap<PackedSite, LoopLengths>,
    binaries: RetainedBinaries,
    /// The number of the current sample. It may wrap around.
    sample: u32,
    /// The current sample's branches since its last gap, oldest first.
    path: Vec<(EdgeId, [PackedSite; 2])>,
    is_full: bool,
}

impl Default for PathCounts {
    fn default() -> Self {
        Self::with_limit(DEFAULT_LIMIT)
    }
}

/// How much an outcome counts in a miss rate. One that is early in its stack has little known past,
/// and would look harder to predict than it is. So each longer path that is known counts 8 times more.
fn weight(known_past: usize) -> u64 {
    8_u64.pow(LENGTHS[1..].partition_point(|&length| length <= known_past) as u32)
}

impl PathCounts {
    /// Counts that hold at most `limit` distinct branches, pairs of branches, and longer paths.
    pub(crate) fn with_limit(limit: usize) -> Self {
        Self {
            limit: limit.min(EdgeId::MAX as usize),
            edges: Vec::new(),
            edge_ids: HashMap::default(),
            tables: Default::default(),
            returns: ReturnEvidence::default(),
            loop_lengths: HashMap::default(),
            binaries: RetainedBinaries::default(),
            sample: 0,
            path: Vec::new(),
            is_full: false,
        }
    }

    /// Whether any two consecutive branches were counted.
    pub(crate) fn has_paths(&self) -> bool {
        !self.tables[0].is_empty()
    }

    /// Whether some branches were left out, because the limit had been reached when they first ran.
    pub(crate) fn is_full(&self) -> bool {
        self.is_full
    }

    pub(crate) fn edges(&self) -> &[PathEdge] {
        &self.edges
    }

    /// Counts the event that `symbolizer` has just observed, if it is a sample of consecutive
    /// branches.
    pub(crate) fn add(&mut self, event: &Event, symbolizer: &Symbolizer) {
        let Event::Sample(sample) = event else {
            return;
        };
        if sample.event.stack != StackKind::Consecutive {
            return;
        }
        let mut locator = Locator::new(symbolizer.space(sample), sample.mode);
        if let Some(counted) = sample.trace.as_ref().and_then(|it| it.counted_loop)
            && self.loop_lengths.len() < self.limit
        {
            let lengths = self.loop_lengths.entry(locator.site(counted.branch));
            lengths.or_default().add(counted.length);
        }
        self.sample = self.sample.wrapping_add(1);
        self.path.clear();
        let branches = without_repeated_entry(sample).iter().rev();
        for branch in branches.filter(|it| !it.flags.is_wrong_path()) {
            let ends = [locator.site(branch.from), locator.site(branch.to)];
            let Some(edge) = self.count_edge(ends, branch, sample, symbolizer) else {
                self.path.clear();
                continue;
            };
            match self.path.last() {
                Some(&(_, [_, start])) if runs_straight(start, ends[0]) => {
                    self.count_paths(edge, sample.repetitions)
                }
                _ => self.path.clear(),
            }
            if branch.flags.kind().is_none() {
                let earlier = self.path.iter().rev().map(|(_, [from, _])| *from);
                self.returns.add(ends, earlier.take(LONGEST));
            }
            self.path.push((edge, ends));
        }
        if self.tables[1..].iter().map(HashMap::len).sum::<usize>() > self.limit {
            self.forget_rare_paths();
        }
    }

    fn count_edge(
        &mut self,
        ends: [PackedSite; 2],
        branch: &Branch,
        sample: &Sample,
        symbolizer: &Symbolizer,
    ) -> Option<EdgeId> {
        let id = match self.edge_ids.get(&ends) {
            Some(&id) => id,
            None if self.edges.len() >= self.limit => {
                self.is_full = true;
                return None;
            }
            None => {
                let space = symbolizer.space(sample);
                let site = |addr| Site::new(space.locate(addr), addr, sample.mode);
                let [from, to] = [branch.from, branch.to].map(site);
                let enters_kernel = !branch.from.in_kernel_half() && branch.to.in_kernel_half();
                let kind = branch
                    .flags
                    .kind()
                    .or(enters_kernel.then_some(BranchKind::Irq));
                let (id, tally) = (self.edges.len() as EdgeId, Tally::default());
                self.binaries.retain(&[from, to], symbolizer);
                self.edges.push(PathEdge {
                    from,
                    to,
                    kind,
                    tally,
                });
                self.edge_ids.insert(ends, id);
                id
            }
        };
        self.edges[id as usize].tally += Tally::of(branch.flags, 1, sample.repetitions, 0);
        Some(id)
    }

    /// Counts `next` as the continuation of each path that ends where `self.path` does.
    fn count_paths(&mut self, next: EdgeId, repetitions: Executions) {
        let weight = weight(self.path.len());
        let (mut level, mut path, mut shorter) = (0, 0, 0);
        for (&(edge, _), length) in self.path.iter().rev().zip(1..=LONGEST) {
            path = if length == 1 {
                edge.into()
            } else {
                extend(path, edge)
            };
            if length != LENGTHS[level] {
                continue;
            }
            let table = &mut self.tables[level];
            if level == 0 && table.len() >= self.limit && !table.contains_key(&(path, next)) {
                self.is_full = true;
                return;
            }
            let entry = table.entry((path, next)).or_default();
            entry.count += 1;
            entry.estimated += repetitions;
            entry.weight = entry.weight.saturating_add(weight);
            let is_new_sample =
                std::mem::replace(&mut entry.last_sample, self.sample) != self.sample;
            entry.samples = entry.samples.saturating_add(is_new_sample.into());
            entry.shorter = std::mem::replace(&mut shorter, path);
            level += 1;
        }
    }

    /// Forgets the rarest long paths until at most half of the limit is in use. Their outcomes still
    /// count under the shorter paths. A path goes whole, or what is left would look predictable.
    fn forget_rare_paths(&mut self) {
        let longer = &mut self.tables[1..];
        let mut least = 2;
        while longer.iter().map(HashMap::len).sum::<usize>() > self.limit / 2 {
            for table in &mut *longer {
                let mut totals = HashMap::<PathId, u64>::default();
                for (&(path, _), entry) in table.iter() {
                    *totals.entry(path).or_default() += entry.count;
                }
                table.retain(|(path, _), _| totals[path] >= least);
            }
            least *= 2;
        }
    }
}

/// The hash of a path with one more branch before it. The multiplier is 2^64 over the golden ratio.
fn extend(path: PathId, earlier: EdgeId) -> PathId {
    let mixed = path.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).wrapping_add(earlier.into())
}

fn runs_straight(start: PackedSite, end: PackedSite) -> bool {
    let length = end.offset.checked_sub(start.offset);
    start.binary == end.binary && length.is_some_and(|it| it <= MAX_RANGE_BYTES)
}

/// Skylake sometimes records its newest entry twice. Three equal entries are a real loop.
fn without_repeated_entry(sample: &Sample) -> &[Branch] {
    let is_same = |a: &Branch, b: &Branch| (a.from, a.to) == (b.from, b.to);
    match &sample.branches[..] {
        [newest, second, third, ..]
            if sample.event.source == Some(Source::Hardware)
                && is_same(newest, second)
                && !is_same(second, third) =>
        {
            &sample.branches[1..]
        }
        all => all,
    }
}
