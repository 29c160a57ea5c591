//! A profile as ranked rows. `docs/reports.md` lists the JSON's keys.

mod calls;
mod row;
mod subject;
mod summary;
mod types;

use std::cmp::Reverse;

use anyhow::{Result, bail, ensure};

pub(crate) use calls::{Asked, CallRow, Calls, Relation};
pub use row::{End, Row, Target};
pub(crate) use summary::Summary;
pub(crate) use types::{TypeRow, TypeSummary};

use crate::Error;
use crate::process::Symbolizer;
use crate::profile::{Profile, Tally};
pub(crate) use subject::Subject;

const NO_CALL_STACKS: &str = "no call stacks were recorded: record with -g";

/// What a row stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum View {
    /// A branch from one address to another.
    #[default]
    Branch,
    /// All branches from one function to another.
    Function,
    /// A stretch of code that ran straight through.
    Block,
    /// An indirect call or jump, with its targets.
    Target,
    /// The samples that landed in a function or, with source lines, at an address. With call
    /// stacks, every function on them has a row.
    Flat,
}

/// What makes a row hot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sort {
    /// How often it ran.
    #[default]
    Count,
    /// How often it was mispredicted.
    Mispredicts,
    /// The cycles that it took in all.
    Cycles,
    /// In a flat profile, its time with its callees. Other views then go by their counts.
    Total,
}

impl Sort {
    /// The sum that it ranks branches by.
    pub(crate) fn heat(self, tally: &Tally) -> u64 {
        match self {
            Self::Count | Self::Total => tally.count,
            Self::Mispredicts => tally.mispredicted,
            Self::Cycles => tally.cycles,
        }
    }
}

/// Which report to make.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// What a row stands for.
    pub view: View,
    /// The order of the rows.
    pub sort: Sort,
    /// Add source lines and inlined frames.
    pub lines: bool,
}

/// The rows of one view, hottest first. A row's symbols are looked up only when it is asked for.
pub struct Report<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) symbolizer: &'a Symbolizer,
    pub(crate) options: Options,
    pub(crate) subjects: Vec<Subject<'a>>,
    /// The sum of all rows, which each row has a share of.
    all: Tally,
}

impl<'a> Report<'a> {
    /// Ranks the rows. It is an error to ask for what the profile has no data on.
    pub fn new(
        profile: &'a Profile,
        symbolizer: &'a Symbolizer,
        options: Options,
    ) -> std::result::Result<Self, Error> {
        let mut subjects = subject::all(profile, symbolizer, options);
        let all = subjects.iter().map(Subject::tally).sum();
        check(profile, options).map_err(Error::wrapping(Error::NoData))?;
        // The sort is stable, so equally hot rows stay in order of address.
        // Shares of different events do not compare, so each event's rows stay together.
        subjects.sort_by_cached_key(|it| (it.event(), Reverse(it.heat(options.sort))));
        Ok(Self {
            profile,
            symbolizer,
            options,
            subjects,
            all,
        })
    }

    /// The rows, hottest first.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row> + '_ {
        self.subjects.iter().map(|subject| self.describe(subject))
    }

    /// The first `limit` rows or, in a flat profile, as many of each event.
    pub fn hottest(&self, limit: usize) -> impl Iterator<Item = Row> + '_ {
        let events = self.subjects.chunk_by(|a, b| a.event() == b.event());
        let subjects = events.flat_map(move |subjects| subjects.iter().take(limit));
        subjects.map(|subject| self.describe(subject))
    }
}

fn check(profile: &Profile, options: Options) -> Result<()> {
    let totals = &profile.totals;
    if options.view == View::Block && profile.blocks.is_empty() {
        match totals.filtered_stacks {
            1.. => bail!(
                "there are no blocks: the branch stacks were filtered, so their entries are not \
                 consecutive; record and report without branch filters"
            ),
            0 if totals.impossible.is_empty() => {
                bail!("there are no blocks: no sample has two branches")
            }
            0 => bail!("there are no blocks: every range between two branches is impossible"),
        }
    }
    let (has_data, what, instead) = match options.sort {
        Sort::Total if !profile.has_call_stacks() => {
            bail!("cannot sort by the total with callees, as {NO_CALL_STACKS}")
        }
        Sort::Count | Sort::Total => return Ok(()),
        Sort::Mispredicts => (
            totals.branches.mispredict_rate().is_some(),
            "mispredicts",
            "; `report --by unpredictable` estimates them",
        ),
        Sort::Cycles => (totals.branches.mean_cycles().is_some(), "cycles", ""),
    };
    ensure!(
        has_data,
        "cannot sort by {what}: no branch here has them, and only branch hardware can record \
         them{instead}"
    );
    Ok(())
}
