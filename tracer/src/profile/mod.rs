//! Adds samples up into the one model that every report, export and view is made from.
//!
//! An [`Aggregator`] only counts, by binary and file offset, so that processes and recordings merge
//! whatever their load addresses. Work that needs to read a binary is put off until
//! [`Aggregator::profile`], which does it once for each distinct address.
//!
//! A profile holds four kinds of count: an [`Edge`] is a taken branch, a [`Block`] is the
//! fall-through range between two branches, a [`Hit`] is where samples landed, and a [`Stack`] is
//! their call stack.

mod count;
mod coverage;
mod impossible;
mod measure;
mod memory;
mod merge;
#[cfg(feature = "store")]
mod narrow;
mod paths;
mod site;
mod tally;
mod totals;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

pub use count::aggregator::Aggregator;
pub(crate) use count::batches::Batches;
#[cfg(feature = "store")]
pub(crate) use count::trust_counts::{SampleGroup, has_branches_where_it_landed};
pub(crate) use count::trust_counts::{Series, TraceEnding, TraceSum, TrustCounts};
pub(crate) use coverage::Coverage;
pub(crate) use impossible::Impossible;
pub(crate) use measure::Measure;
pub(crate) use memory::accesses::{AccessCounts, Traffic, TypeTraffic};
pub(crate) use memory::cache_lines::CacheLines;
pub(crate) use memory::cache_lines::{LineAccess, SharedLine};
pub(crate) use memory::data_types::TypeProfile;
pub(crate) use memory::loads::LoadSum;
pub(crate) use merge::cover;
pub(crate) use paths::PathCounts;
pub(crate) use paths::{EdgeId, PathEdge, PathNode};
pub use site::Site;
pub(crate) use tally::CounterSum;
pub use tally::{Tally, Weight};
pub use totals::{EventTotal, Totals};

use crate::binary::{BinaryId, BinaryRef};
use crate::model::{BranchKind, FileOffset, Mode, Timestamp};
use crate::process::Place;

/// What a stream of samples adds up to. It owns its binaries, so it can be kept after its session,
/// sent to another thread, and [merged](Self::merge) with others.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Profile {
    /// The caller's own notes, such as a host or a version.
    pub labels: BTreeMap<String, String>,
    /// The times of the first and the last sample, on the clock of their source. A store has none.
    pub time: Option<RangeInclusive<Timestamp>>,
    /// The samples that the filters dropped. [`Self::totals`] has those that were lost.
    pub filtered: u64,
    /// The binaries that its sites lie in.
    pub binaries: BTreeMap<BinaryId, BinaryRef>,
    /// The branches that were executed, in order of source and then target.
    pub edges: Vec<Edge>,
    /// The stretches of code that ran straight through, in order of start and then end.
    pub blocks: Vec<Block>,
    /// Where the samples landed, in order of site.
    pub hits: Vec<Hit>,
    /// The call stacks, in order of thread name and frames. Empty unless they were asked for.
    pub stacks: Vec<Stack>,
    /// The sums over the whole profile, and what was left out of it.
    pub totals: Totals,
}

/// A branch from one address to another.
#[derive(Clone, Debug)]
pub struct Edge {
    /// The branch instruction.
    pub from: Site,
    /// Its target.
    pub to: Site,
    /// Its kind, from the hardware or else from the instruction.
    pub kind: Option<BranchKind>,
    /// How often it was taken, with its mispredictions and cycles.
    pub tally: Tally,
}

/// A fall-through range: from one branch's target to the next taken branch. Blocks can overlap.
#[derive(Clone, Debug)]
pub struct Block {
    /// The binary that holds all of it.
    pub binary: BinaryId,
    /// Its first instruction.
    pub start: FileOffset,
    /// Its last instruction, which is the branch that left it.
    pub end: FileOffset,
    /// How often it ran. The cycles are the time spent in the block. The other sums, such as
    /// mispredictions, are those of the branch that left it.
    pub tally: Tally,
    /// What the branch counters counted while it ran.
    pub(crate) counters: Vec<CounterSum>,
}

impl Block {
    /// The place of its first instruction.
    pub fn first(&self) -> Place {
        Place {
            binary: self.binary,
            offset: self.start,
        }
    }

    /// The place of its last instruction.
    pub fn last(&self) -> Place {
        Place {
            binary: self.binary,
            offset: self.end,
        }
    }
}

/// The samples of one event at one address.
#[derive(Clone, Copy, Debug)]
pub struct Hit {
    /// The samples' `ip`.
    pub site: Site,
    /// An index into [`Totals::events`].
    pub event: usize,
    /// The privilege mode.
    pub mode: Option<Mode>,
    /// `site` is the instruction that caused the event, and not one that came after it.
    pub exact: bool,
    /// How many samples there were.
    pub weight: Weight,
}

impl Hit {
    /// The key that a profile's hits are sorted by. No two of them have the same.
    fn order(&self) -> impl Ord + use<> {
        (self.site, self.event, self.exact, self.mode.map(Mode::name))
    }
}

/// The samples of one event with one call stack.
#[derive(Clone, Debug)]
pub struct Stack {
    /// The thread's name. Untrusted.
    pub comm: Option<Arc<str>>,
    /// An index into [`Totals::events`].
    pub event: usize,
    /// The frames, innermost first. A caller's site lies within its call instruction. A sample that
    /// has no call stack gives one frame, its `ip`.
    pub frames: Arc<[Site]>,
    /// How many samples there were.
    pub weight: Weight,
}

impl Profile {
    /// Whether call stacks were both recorded and counted.
    pub(crate) fn has_call_stacks(&self) -> bool {
        self.totals.with_call_stack != 0 && !self.stacks.is_empty()
    }

    /// The edges whose source lies in `from..to` of one binary.
    pub(crate) fn edges_from(&self, from: Place, to: FileOffset) -> &[Edge] {
        within(&self.edges, from, to, |edge| edge.from)
    }

    /// For each of [`Totals::events`], the sum of the periods of its hits. This is the whole that a
    /// share of the time is taken of.
    pub(crate) fn hit_periods(&self) -> Vec<u64> {
        let mut periods = vec![0_u64; self.totals.events.len()];
        for hit in &self.hits {
            periods[hit.event] = periods[hit.event].saturating_add(hit.weight.period);
        }
        periods
    }

    /// The hits in `from..to` of one binary.
    pub(crate) fn hits_from(&self, from: Place, to: FileOffset) -> &[Hit] {
        within(&self.hits, from, to, |hit| hit.site)
    }
}

fn within<T>(sorted: &[T], from: Place, offset: FileOffset, site: impl Fn(&T) -> Site) -> &[T] {
    let rest = &sorted[sorted.partition_point(|item| site(item) < from.into())..];
    &rest[..rest.partition_point(|item| site(item) < Place { offset, ..from }.into())]
}
