//! Finds the copies that a compiler made of a function by inlining it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rangemap::RangeSet;

use super::lookup::{Fit, Query};
use super::{Candidate, Function, Listing};
use crate::model::FileOffset;
use crate::process::{Place, Symbolizer};
use crate::profile::{Coverage, Profile};

/// All of the code that one inlined function has within one other function, its host.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub(crate) struct InlinedCopy {
    /// The inlined function, with the parameters of a C++ function. Untrusted.
    pub name: String,
    /// The branches that were taken from this code.
    pub branches: u64,
    /// The samples that landed in it.
    pub samples: u64,
    /// The highest count among its stretches. Code can run without a sample or a taken branch.
    executions: u64,
    code: RangeSet<FileOffset>,
}

impl InlinedCopy {
    /// Whether a place in the host belongs to it.
    pub(crate) fn contains(&self, place: Place) -> bool {
        self.code.contains(&place.offset)
    }

    /// Whether the profile has seen it run.
    pub(crate) fn ran(&self) -> bool {
        self.branches != 0 || self.samples != 0 || self.executions != 0
    }
}

impl Listing {
    /// Makes the listing's shares those of `copy`, whose host it shows.
    pub(crate) fn narrow_to(&mut self, copy: &InlinedCopy) {
        (self.branches.0, self.samples.0) = (copy.branches, copy.samples);
    }
}

/// The copies that fit a query, each with its host, hottest first.
pub(super) fn copies(
    profile: &Profile,
    symbolizer: &Symbolizer,
    query: &Query,
) -> Vec<(Fit, Candidate, InlinedCopy)> {
    let keyword = query.pattern.keyword().to_lowercase();
    let may_fit = |name: &str| name.to_lowercase().contains(&keyword);
    let mut found = BTreeMap::<_, RangeSet<FileOffset>>::new();
    for binary in &query.binaries {
        for call in binary.inlined_calls(&may_fit) {
            let (binary, offset) = (binary.id(), call.range.start);
            if let Some(fit) = query.fit(&call)
                && let Some(host) = Function::at(symbolizer, Place { binary, offset })
                && offset < call.range.end
            {
                let code = found.entry((host, call.signature(), fit)).or_default();
                code.insert(offset..call.range.end.min(host.end));
            }
        }
    }
    let coverage = Coverage::new(&profile.blocks);
    let mut copies = Vec::from_iter(found.into_iter().map(|((host, name, fit), code)| {
        let (mut branches, mut samples, mut executions) = (0, 0, 0);
        for range in code.iter() {
            let stretch = Function::new(host.start.binary, range.clone());
            let activity = stretch.activity(profile);
            (branches, samples) = (branches + activity.0, samples + activity.1);
            executions = executions.max(coverage.executions(stretch.start));
        }
        let copy = InlinedCopy {
            name,
            branches,
            samples,
            executions,
            code,
        };
        (fit, Candidate::new(profile, symbolizer, host, None), copy)
    }));
    copies.sort_by_key(|(.., it)| Reverse((it.samples, it.branches, it.executions)));
    copies
}
