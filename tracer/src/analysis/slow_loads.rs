//! Ranks load instructions by the time that the program waits for them.

use std::cmp::Reverse;
use std::fmt;

use serde::Serialize;

use super::report::End;
use crate::datatypes::{Access, DataTypes};
use crate::model::Quantity;
use crate::process::Symbolizer;
use crate::profile::{AccessCounts, LoadSum, Site};

/// A load gets figures only if it was timed this often.
const MIN_TIMED: u64 = 20;
/// The interrupt itself drives some lines out of the cache, so this share of misses is not blamed on a load.
const DISTURBED: f64 = 0.05;
/// A fine clock is unfit only when the hypervisor strikes, which is far rarer than once in this many traces.
const UNFIT_RARITY: u64 = 10;

/// How a load's addresses follow each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Pattern {
    /// Each comes from what the round before has loaded, so the misses cannot overlap.
    Chase,
    /// They are evenly spaced.
    Stride,
    Scattered,
}

impl Pattern {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Chase => "chase",
            Self::Stride => "stride",
            Self::Scattered => "scattered",
        }
    }
}

/// The figures of one load instruction. The fields are the keys of its JSON.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct LoadFigures {
    /// How often it was timed, which is when it was the first of its trace to touch a cache line.
    pub loads: u64,
    /// Their mean time above that of a hit in the first cache.
    pub latency_ns: f64,
    /// The share of them that missed the last cache.
    pub miss_rate: f64,
    /// An estimate of the share of the time that the program waited for it.
    pub share: f64,
    pub pattern: Pattern,
}

impl fmt::Display for LoadFigures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (missed, pattern) = (100.0 * self.miss_rate, self.pattern.name());
        write!(f, "{:.0} ns, {missed:.0}% miss, {pattern}", self.latency_ns)
    }
}

/// A row of the report.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct LoadRow {
    pub ip: End,
    #[serde(flatten)]
    pub figures: LoadFigures,
    #[serde(flatten)]
    pub data: Option<Access>,
}

/// The loads of a capture.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SlowLoads<'a>(&'a AccessCounts);

impl<'a> SlowLoads<'a> {
    /// Fails with the reason why no load has a time.
    pub(crate) fn new(counts: &'a AccessCounts) -> Result<Self, &'static str> {
        let times = &counts.times;
        if times.unfit_traces * UNFIT_RARITY > times.fit_traces + times.unfit_traces {
            return Err("the kernel's clock was too coarse or too slow to tell a miss from a hit");
        }
        match (times.fit_traces, counts.samples()) {
            (0, 0) => Err("no loads were recorded: record with `tracer run --mem`"),
            (0, _) => Err("no load was timed: record again with `tracer run --mem`, or for longer"),
            _ => Ok(Self(counts)),
        }
    }

    /// The figures of the instruction at `site`, if it is a load that was timed often enough.
    pub(crate) fn at(self, site: Site) -> Option<LoadFigures> {
        let sum = self.0.times.sites.get(&site)?;
        let mean = |total: f64| total / sum.timed as f64;
        let own_part = 1.0 - DISTURBED / mean(sum.misses as f64).max(DISTURBED);
        (sum.timed >= MIN_TIMED).then(|| LoadFigures {
            loads: sum.timed,
            latency_ns: mean(sum.latency_ns as f64).max(0.0),
            miss_rate: mean(sum.misses as f64),
            share: (sum.cost * own_part / self.0.times.period).min(1.0),
            pattern: pattern(sum),
        })
    }

    /// The rows, the most costly first.
    pub(crate) fn rows(self, symbolizer: &Symbolizer) -> impl ExactSizeIterator<Item = LoadRow> {
        let sites = self.0.times.sites.keys();
        let mut ranking = Vec::from_iter(sites.filter_map(|&it| Some((it, self.at(it)?))));
        // The bits of a positive float are in the order of its value.
        ranking.sort_by_key(|(site, it)| {
            (Reverse([it.share, it.latency_ns].map(f64::to_bits)), *site)
        });
        let mut types = DataTypes::default();
        ranking.into_iter().map(move |(site, figures)| LoadRow {
            ip: End::of(symbolizer, site, true),
            figures,
            data: self.0.data_at(site, &mut types, symbolizer),
        })
    }

    /// What a reader of the rows should know.
    pub(crate) fn notes(self) -> Vec<String> {
        let sums = self.0.times.sites.values();
        let rare = sums.filter(|it| (1..MIN_TIMED).contains(&it.timed)).count() as u64;
        let mut notes =
            vec!["latencies are measured, and each load's share of the time is an estimate".into()];
        notes.extend((rare != 0).then(|| {
            let loads = Quantity(rare, "load").with_verb("is", "are");
            format!("{loads} left out: each must be timed {MIN_TIMED} times, so record for longer to see more")
        }));
        notes
    }
}

/// A trace's first rounds cannot show a chain, so a third of the executions is enough for a chase.
fn pattern(sum: &LoadSum) -> Pattern {
    if 2 * sum.even_steps > sum.steps {
        Pattern::Stride
    } else if 3 * sum.chased > sum.timed {
        Pattern::Chase
    } else {
        Pattern::Scattered
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_coarse_clock_gives_no_figures_but_a_rare_theft_of_time_does_no_harm() {
        let mut counts = AccessCounts::default();
        (counts.times.fit_traces, counts.times.unfit_traces) = (99, 1);
        assert!(SlowLoads::new(&counts).is_ok());
        counts.times.unfit_traces = 50;
        assert!(SlowLoads::new(&counts).unwrap_err().contains("too coarse"));
    }
}
