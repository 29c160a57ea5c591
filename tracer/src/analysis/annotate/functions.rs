//! Finds the function that a place is in, with a symbol or without one, and ranks functions.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;
use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};

use crate::analysis::report::Sort;
use crate::binary::{Binary, BinaryId};
use crate::model::{Arch, FileOffset, Vaddr};
use crate::process::{Place, Symbolizer};
use crate::profile::{Profile, Site, Tally};

/// A stretch of one binary that a symbol or an unwind table says is one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function {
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

    /// Whether `place` lies in it.
    pub fn contains(&self, place: Place) -> bool {
        place.binary == self.start.binary && (self.start.offset..self.end).contains(&place.offset)
    }

    /// The branches that were taken from it, and the samples that landed in it.
    pub fn activity(&self, profile: &Profile) -> (u64, u64) {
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
pub struct Ranked {
    /// The function's start, or an address that is in no known function.
    pub site: Site,
    /// The branches that were taken from it.
    pub branches: Tally,
    /// The samples that landed in it.
    pub samples: u64,
}

/// Looks functions up, and remembers the unwind tables that it had to read.
#[derive(Debug, Default)]
pub struct Functions(HashMap<BinaryId, Vec<Range<FileOffset>>>);

impl Functions {
    /// The function that holds `place`.
    pub fn at(&mut self, symbolizer: &Symbolizer, place: Place) -> Option<Function> {
        let binary = symbolizer.binary(place.binary);
        if let Ok(symbol) = binary.symbol(place.offset) {
            return Some(Function::new(place.binary, symbol.range.clone()));
        }
        let ranges = self.0.entry(place.binary);
        let ranges = ranges.or_insert_with(|| unwound_ranges(binary).unwrap_or_default());
        let before = ranges.partition_point(|range| range.start <= place.offset);
        let function = Function::new(place.binary, ranges[..before].last()?.clone());
        function.contains(place).then_some(function)
    }

    /// The start of the function that holds `site`, or else `site` itself.
    pub fn start_of(&mut self, symbolizer: &Symbolizer, site: Site) -> Site {
        let function = site.place().and_then(|place| self.at(symbolizer, place));
        function.map_or(site, |function| function.start.into())
    }

    /// Every function that ran, hottest first. The tables of binaries that did not are forgotten.
    pub fn rank(&mut self, profile: &Profile, symbolizer: &Symbolizer, sort: Sort) -> Vec<Ranked> {
        let mut sums = HashMap::<Site, (Tally, u64)>::default();
        for edge in &profile.edges {
            let start = self.start_of(symbolizer, edge.from);
            sums.entry(start).or_default().0 += edge.tally;
        }
        for hit in &profile.hits {
            let start = self.start_of(symbolizer, hit.site);
            sums.entry(start).or_default().1 += hit.weight.samples;
        }
        let places = sums.keys().filter_map(|site| site.place());
        self.0 = places
            .filter_map(|place| self.0.remove_entry(&place.binary))
            .collect();
        let mut ranking = Vec::from_iter(sums.into_iter().map(|(site, sums)| Ranked {
            site,
            branches: sums.0,
            samples: sums.1,
        }));
        ranking.sort_unstable_by_key(|it| {
            let heat = match sort {
                Sort::Count => it.branches.count,
                Sort::Mispredicts => it.branches.mispredicted,
                Sort::Cycles => it.branches.cycles,
            };
            (Reverse((heat, it.branches.count, it.samples)), it.site)
        });
        ranking
    }
}

/// The functions that `.eh_frame` describes, in order. Stripping a binary leaves these.
fn unwound_ranges(binary: &Binary) -> Option<Vec<Range<FileOffset>>> {
    let (vaddr, bytes) = binary.section(".eh_frame")?;
    let mut section = EhFrame::new(&bytes, LittleEndian);
    section.set_address_size(if binary.arch() == Ok(Arch::X86) { 4 } else { 8 });
    let bases = BaseAddresses::default().set_eh_frame(vaddr.0);
    let (mut entries, mut ranges) = (section.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(entry) = entry
            && let Ok(entry) = entry.parse(EhFrame::cie_from_offset)
            && let Ok(start) = binary.offset(Vaddr(entry.initial_address()))
        {
            ranges.push(start..FileOffset(start.0.saturating_add(entry.len())));
        }
    }
    ranges.sort_unstable_by_key(|range| range.start);
    Some(ranges)
}
