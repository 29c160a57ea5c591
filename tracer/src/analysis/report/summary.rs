//! What a profile was made from and what was left out of it, in words or as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use crate::model::{Printable, Source};
use crate::profile::{Impossible, Totals};

/// The totals of a profile. It displays as one line.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    seen: u64,
    filtered: u64,
    samples: u64,
    branches: u64,
    lost: u64,
    throttled: u64,
    wrong_path: u64,
    events: BTreeSet<String>,
    sources: BTreeSet<&'static str>,
    impossible_ranges: BTreeMap<&'static str, u64>,
    #[serde(skip)]
    impossible: BTreeMap<Impossible, u64>,
}

impl Summary {
    /// Sums up a profile, from whose samples the user's filters had taken `filtered`.
    pub fn new(totals: &Totals, filtered: u64) -> Self {
        let events = || totals.events.iter().map(|event| &event.info);
        let impossible = totals
            .impossible
            .iter()
            .map(|(why, &count)| (why.name(), count));
        Self {
            seen: (totals.samples() + filtered).saturating_add(totals.lost()),
            filtered,
            samples: totals.samples(),
            branches: totals.branches.count,
            lost: totals.lost(),
            throttled: totals.throttled,
            wrong_path: totals.branches.wrong_path,
            events: events().map(|event| event.name.clone()).collect(),
            sources: events()
                .filter_map(|event| event.source)
                .map(Source::name)
                .collect(),
            impossible_ranges: impossible.collect(),
            impossible: totals.impossible.clone(),
        }
    }

    /// One line on the impossible ranges by reason, if there were any.
    pub fn dropped_ranges(&self) -> Option<String> {
        let total: u64 = self.impossible.values().sum();
        let reasons = self
            .impossible
            .iter()
            .map(|(why, count)| format!("{count} {}", why.describe()));
        let reasons = reasons.collect::<Vec<_>>().join(", ");
        (total != 0).then(|| format!("impossible ranges were dropped ({total} in all): {reasons}"))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let events = Vec::from_iter(self.events.iter().map(String::as_str)).join(", ");
        write!(f, "{} samples of {}", self.samples, Printable(&events))?;
        if self.branches != 0 {
            let sources = Vec::from_iter(self.sources.iter().copied()).join(" and ");
            write!(f, "; {} branches from {sources}", self.branches)?;
        }
        for (count, what) in [
            (self.wrong_path, "wrong-path entries not counted"),
            (self.filtered, "samples filtered out"),
            (self.lost, "lost"),
            (self.throttled, "pauses by the kernel's throttling"),
        ] {
            if count != 0 {
                write!(f, "; {count} {what}")?;
            }
        }
        Ok(())
    }
}
