//! Ranks the functions of a profile.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;

use crate::analysis::report::Sort;
use crate::binary::BinaryId;
use crate::model::FileOffset;
use crate::process::{Place, Symbolizer};
use crate::profile::{Profile, Site, Tally};

/// One function of one binary, as [`Binary::function`](crate::binary::Binary::function) bounds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Function {
    /// Its first instruction.
    pub start: Place,
    /// Just past its last.
    pub end: FileOffset,
}

impl Function {
    pub(super) fn new(binary: BinaryId, Range { start, end }: Range<FileOffset>) -> Self {
        let start = Place {
            binary,
            offset: start,
        };
        Self { start, end }
    }

    /// The function that holds `place`.
    pub(crate) fn at(symbolizer: &Symbolizer, place: Place) -> Option<Self> {
        let range = symbolizer.binary(place.binary).function(place.offset)?;
        Some(Self::new(place.binary, range))
    }

    /// Whether `place` lies in it.
    pub(crate) fn contains(&self, place: Place) -> bool {
        place.binary == self.start.binary && (self.start.offset..self.end).contains(&place.offset)
    }

    /// The branches that were taken from it, and the samples that landed in it.
    pub(crate) fn activity(&self, profile: &Profile) -> (u64, u64) {
        let edges = profile.edges_from(self.start, self.end).iter();
        let hits = profile.hits_from(self.start, self.end).iter();
        (
            edges.map(|edge| edge.tally.count).sum(),
            hits.map(|hit| hit.weight.samples).sum(),
        )
    }
}

/// What happened in one function.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ranked {
    /// The function's start, or an address that is in no known function.
    pub site: Site,
    /// The branches that were taken from it.
    pub branches: Tally,
    /// The samples that landed in it.
    pub samples: u64,
}

/// Every function that ran, hottest first.
pub(crate) fn rank_functions(
    profile: &Profile,
    symbolizer: &Symbolizer,
    sort: Sort,
) -> Vec<Ranked> {
    let mut sums = HashMap::<Site, (Tally, u64)>::default();
    for edge in &profile.edges {
        sums.entry(edge.from.function(symbolizer)).or_default().0 += edge.tally;
    }
    for hit in &profile.hits {
        sums.entry(hit.site.function(symbolizer)).or_default().1 += hit.weight.samples;
    }
    let mut ranking = Vec::from_iter(sums.into_iter().map(|(site, sums)| Ranked {
        site,
        branches: sums.0,
        samples: sums.1,
    }));
    ranking.sort_unstable_by_key(|it| {
        let heat = sort.heat(&it.branches);
        (Reverse((heat, it.branches.count, it.samples)), it.site)
    });
    ranking
}
