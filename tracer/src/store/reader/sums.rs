//! The sums of the rows that have been read, before binaries are looked at or rates are weighted.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use foldhash::HashMap;

use super::names::{BinaryNumber, SamplingNumber};
use crate::model::{BranchKind, Mode, StopReason};
use crate::profile::{Tally, TraceSum};
use crate::store::format::values::IMPOSSIBLE;

/// A binary, and an offset in it.
pub(super) type StoredSite = (BinaryNumber, u64);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct EdgeKey {
    pub sampling: SamplingNumber,
    pub from: StoredSite,
    pub to: StoredSite,
    pub kind: Option<BranchKind>,
    pub is_repeat: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct BlockKey {
    pub sampling: SamplingNumber,
    pub start: StoredSite,
    pub end: u64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct SampleKey {
    pub sampling: SamplingNumber,
    pub site: Option<StoredSite>,
    pub thread: Option<Arc<str>>,
    pub mode: Option<Mode>,
    pub is_exact: bool,
    pub has_branches: bool,
    pub stop: Option<StopReason>,
    pub frames: Box<[StoredSite]>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct WindowSums {
    pub lost: u64,
    pub throttled: u64,
    pub lost_records: u64,
    pub dropped: u64,
    pub only_wrong_path: u64,
    /// In the order of [`IMPOSSIBLE`].
    pub impossible: [u64; IMPOSSIBLE.len()],
}

/// One selected row.
pub(super) enum Row {
    Edge(EdgeKey, Tally),
    Block(BlockKey, Tally),
    Sample(SampleKey, TraceSum),
    Window(WindowSums),
}

/// The sums of all counts and of all periods. While these fit, no other sum can overflow.
#[derive(Clone, Copy, Default)]
pub(super) struct Magnitude {
    pub counts: u64,
    periods: u64,
}

#[derive(Default)]
pub(super) struct Sums {
    pub edges: HashMap<EdgeKey, Tally>,
    pub blocks: HashMap<BlockKey, Tally>,
    pub samples: HashMap<SampleKey, TraceSum>,
    pub windows: WindowSums,
    /// From the start of the first selected window to the end of the last.
    pub span: Option<Range<DateTime<Utc>>>,
    pub seen: SeenValues,
    pub magnitude: Magnitude,
}

pub(super) const TOO_MUCH: &str = "the counts or nanoseconds add up to more than 64 bits hold: select \
                            less with --where, --since or --until";

impl Magnitude {
    fn grow(&mut self, counts: impl IntoIterator<Item = u64>, period: u64) -> Result<()> {
        let counts = counts.into_iter().try_fold(self.counts, u64::checked_add);
        let sums = counts.zip(self.periods.checked_add(period));
        (self.counts, self.periods) = sums.context(TOO_MUCH)?;
        Ok(())
    }

    fn grow_by_tally(&mut self, mut tally: Tally) -> Result<()> {
        let sums = crate::store::format::values::sums_of(&mut tally);
        self.grow(sums.map(|sum| *sum), 0)
    }
}

impl WindowSums {
    /// The sums, in the order of their columns.
    pub(super) fn all_mut(&mut self) -> impl Iterator<Item = &mut u64> {
        let own = [
            &mut self.lost,
            &mut self.throttled,
            &mut self.lost_records,
            &mut self.dropped,
            &mut self.only_wrong_path,
        ];
        own.into_iter().chain(&mut self.impossible)
    }
}

impl Sums {
    pub(super) fn is_empty(&self) -> bool {
        self.edges.is_empty() && self.blocks.is_empty() && self.samples.is_empty()
    }

    pub(super) fn add(&mut self, row: Row) -> Result<()> {
        match row {
            Row::Edge(key, tally) => {
                self.magnitude.grow_by_tally(tally)?;
                *self.edges.entry(key).or_default() += tally;
            }
            Row::Block(key, tally) => {
                self.magnitude.grow_by_tally(tally)?;
                *self.blocks.entry(key).or_default() += tally;
            }
            Row::Sample(key, sum) => {
                let counts = [sum.weight.samples, sum.branches];
                self.magnitude.grow(counts, sum.weight.period)?;
                *self.samples.entry(key).or_default() += sum;
            }
            Row::Window(mut sums) => {
                self.magnitude.grow(sums.all_mut().map(|sum| *sum), 0)?;
                let pairs = self.windows.all_mut().zip(sums.all_mut());
                pairs.for_each(|(total, sum)| *total += *sum);
            }
        }
        Ok(())
    }

    pub(super) fn cover(&mut self, span: Range<DateTime<Utc>>) {
        let known = self.span.get_or_insert(span.clone());
        *known = known.start.min(span.start)..known.end.max(span.end);
    }

    pub(super) fn merge(&mut self, mut other: Self) -> Result<()> {
        if self.is_empty() {
            std::mem::swap(self, &mut other);
        }
        self.seen.merge(&other.seen);
        other.span.into_iter().for_each(|span| self.cover(span));
        let edges = other.edges.into_iter().map(|it| Row::Edge(it.0, it.1));
        let blocks = other.blocks.into_iter().map(|it| Row::Block(it.0, it.1));
        let samples = other.samples.into_iter().map(|it| Row::Sample(it.0, it.1));
        let rows = edges.chain(blocks).chain(samples);
        (rows.chain([Row::Window(other.windows)])).try_for_each(|row| self.add(row))
    }
}

/// How many of a key's values a message lists.
pub(super) const MAX_LISTED: usize = 8;

/// For each key of a query, some of the values that rows have.
#[derive(Default)]
pub(super) struct SeenValues(pub BTreeMap<String, BTreeSet<String>>);

impl SeenValues {
    pub(super) fn add(&mut self, key: &str, value: &str) {
        let values = self.0.entry(key.into()).or_default();
        values.insert(value.into());
        if values.len() > MAX_LISTED + 1 {
            values.pop_last();
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (key, values) in &other.0 {
            values.iter().for_each(|value| self.add(key, value));
        }
    }
}
