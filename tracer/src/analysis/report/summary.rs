//! What a profile was made from and what was left out of it, in words or as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::num::NonZeroU64;

use serde::Serialize;

use crate::analysis::Trust;
use crate::model::{Printable, Quantity, Source};
use crate::profile::{Impossible, Totals};

/// The totals of a profile. It displays as one line.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Summary {
    seen: u64,
    filtered: u64,
    samples: u64,
    branches: u64,
    lost: u64,
    throttled: u64,
    wrong_path: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    repeated: Option<NonZeroU64>,
    events: BTreeSet<String>,
    sources: BTreeSet<&'static str>,
    impossible_ranges: BTreeMap<&'static str, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trust: Option<Trust>,
    #[serde(skip)]
    impossible: BTreeMap<Impossible, u64>,
}

impl Summary {
    /// Sums up a profile. `filtered` is the number of samples that the user's filters dropped.
    pub(crate) fn new(totals: &Totals, filtered: u64) -> Self {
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
            repeated: NonZeroU64::new(totals.repeated),
            events: events().map(|event| event.name.clone()).collect(),
            sources: events()
                .filter_map(|event| event.source)
                .map(Source::name)
                .collect(),
            impossible_ranges: impossible.collect(),
            trust: None,
            impossible: totals.impossible.clone(),
        }
    }

    /// Adds how far the profile can be trusted, to the JSON and to [`Self::trust_lines`].
    pub(crate) fn with_trust(self, trust: Trust) -> Self {
        Self {
            trust: Some(trust),
            ..self
        }
    }

    /// Up to two lines on how far the profile can be trusted. Untrusted text, as they quote names.
    pub(crate) fn trust_lines(&self) -> Vec<String> {
        self.trust.as_ref().map(Trust::lines).unwrap_or_default()
    }

    /// One line on the impossible ranges by reason, if there were any.
    pub(crate) fn dropped_ranges(&self) -> Option<String> {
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
        let samples = Quantity(self.samples, "sample");
        write!(f, "{samples} of {}", Printable(&events))?;
        if self.branches != 0 {
            let sources = Vec::from_iter(self.sources.iter().copied()).join(" and ");
            write!(f, "; {} from {sources}", Quantity(self.branches, "branch"))?;
        }
        let repeated = self.repeated.map_or(0, NonZeroU64::get);
        for (count, text) in [
            (
                self.wrong_path,
                format!(
                    "{} not counted",
                    Quantity(self.wrong_path, "wrong-path entry")
                ),
            ),
            (
                repeated,
                format!("{} not counted", Quantity(repeated, "repeated entry")),
            ),
            (
                self.filtered,
                format!("{} filtered out", Quantity(self.filtered, "sample")),
            ),
            (self.lost, format!("{} lost", self.lost)),
            (
                self.throttled,
                format!(
                    "{} by the kernel's throttling",
                    Quantity(self.throttled, "pause")
                ),
            ),
        ] {
            if count != 0 {
                write!(f, "; {text}")?;
            }
        }
        Ok(())
    }
}
