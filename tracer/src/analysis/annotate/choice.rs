//! Decides which code a user means, among the functions and inlined copies that fit a name.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::lookup::{Fit, Query};
use super::{Candidate, Found, Function, InlinedCopy, find, inlined};
use crate::process::Symbolizer;
use crate::profile::Profile;

/// What a user asks to see.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request<'a> {
    /// A name or an address, as [`find`] takes it.
    pub name: &'a str,
    /// Only in this binary.
    pub dso: Option<&'a str>,
    /// Only where it was inlined into one of these functions.
    pub hosts: Option<&'a [Function]>,
}

/// A function, or the part of one that an inlined function makes up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub(crate) struct Code {
    /// The function that holds it.
    pub function: Candidate,
    /// The part, unless all of the function is meant.
    pub inlined: Option<InlinedCopy>,
}

impl Code {
    /// Whether the profile has seen it run.
    pub(crate) fn ran(&self) -> bool {
        let inlined = self.inlined.as_ref();
        inlined.map_or(self.function.ran(), InlinedCopy::ran)
    }

    /// The branches that were taken from it, and the samples that landed in it.
    pub(crate) fn activity(&self) -> (u64, u64) {
        match &self.inlined {
            Some(copy) => (copy.branches, copy.samples),
            None => (self.function.branches, self.function.samples),
        }
    }

    /// The name of the inlined function, or else of the function. Untrusted.
    pub(crate) fn name(&self) -> &str {
        let inlined = self.inlined.as_ref();
        inlined.map_or(&self.function.name, |copy| &copy.name)
    }
}

/// What a request comes to. Each list is hottest first.
#[derive(Debug)]
pub(crate) enum Choice {
    /// This is the code.
    Made {
        /// The code.
        code: Box<Code>,
        /// The other copies that ran, where the function was inlined.
        other_copies: Vec<Code>,
        /// The functions that fit as well, but were not seen to run.
        idle: Vec<Code>,
    },
    /// Several functions fit. If any of them ran, these are those that did.
    Ambiguous(Vec<Code>),
    /// No function has the name.
    Unknown {
        /// Those that have it in their names, and ran.
        similar: Vec<Code>,
        /// How many more have it in their names.
        idle: usize,
    },
}

/// Code that ran is preferred, and then a function of its own to an inlined copy.
pub(crate) fn choose(profile: &Profile, symbolizer: &Symbolizer, request: Request) -> Choice {
    let whole = |candidates: Vec<Candidate>| {
        Vec::from_iter(candidates.into_iter().map(|function| Code {
            function,
            inlined: None,
        }))
    };
    let (exact, mut similar) = match find(profile, symbolizer, request.name, request.dso) {
        _ if request.hosts.is_some() => (Vec::new(), Vec::new()),
        Found::Exact(all) => (whole(all), Vec::new()),
        Found::Partial(all) => (Vec::new(), whole(all)),
    };
    let (mut ran, mut idle): (Vec<_>, Vec<_>) = exact.into_iter().partition(Code::ran);
    if ran.len() > 1 {
        return Choice::Ambiguous(ran);
    }
    let (copies, similar_copies) = inlined_copies(profile, symbolizer, request, ran.first());
    let (mut copies, mut idle_copies): (Vec<_>, Vec<_>) = copies.into_iter().partition(Code::ran);
    let made = |code: Code, other_copies, idle| Choice::Made {
        code: Box::new(code),
        other_copies,
        idle,
    };
    let original = |code: &Code| (code.function.function.start.binary, code.name().to_owned());
    if let Some(code) = ran.pop() {
        copies.retain(|copy| original(copy) == original(&code));
        made(code, copies, idle)
    } else if copies.iter().any(|it| original(it) != original(&copies[0])) {
        Choice::Ambiguous(copies)
    } else if !copies.is_empty() {
        made(copies.remove(0), copies, Vec::new())
    } else if idle.len() > 1 {
        Choice::Ambiguous(idle)
    } else if let Some(code) = idle.pop() {
        made(code, Vec::new(), Vec::new())
    } else {
        similar.extend(similar_copies);
        if !idle_copies.is_empty() && !similar.iter().any(Code::ran) {
            return made(idle_copies.remove(0), Vec::new(), Vec::new());
        }
        similar.sort_by_key(|it| Reverse((it.activity(), it.ran())));
        // The hottest copy stands for an inlined function.
        let mut seen = HashSet::default();
        similar.retain(|it| seen.insert(original(it)) || it.inlined.is_none());
        let all = similar.len();
        similar.retain(Code::ran);
        Choice::Unknown {
            idle: all - similar.len(),
            similar,
        }
    }
}

/// The copies that have the name, and those that have it in their names. Reading DWARF is slow, so
/// only binaries that ran are searched, and only that of `chosen` if there is one.
fn inlined_copies(
    profile: &Profile,
    symbolizer: &Symbolizer,
    request: Request,
    chosen: Option<&Code>,
) -> (Vec<Code>, Vec<Code>) {
    let mut query = Query::new(symbolizer, request.name, request.dso);
    let (mut exact, mut similar) = (Vec::new(), Vec::new());
    if query.address.is_some() || query.compilation.is_some() {
        return (exact, similar);
    }
    let sources = profile.edges.iter().map(|edge| edge.from);
    let sites = sources.chain(profile.hits.iter().map(|hit| hit.site));
    let searched = match chosen {
        Some(code) => HashSet::from_iter([code.function.function.start.binary]),
        None => sites.filter_map(|it| Some(it.place()?.binary)).collect(),
    };
    query.binaries.retain(|it| searched.contains(&it.id()));
    for (fit, function, copy) in inlined::copies(profile, symbolizer, &query) {
        if request
            .hosts
            .is_none_or(|it| it.contains(&function.function))
        {
            let inlined = Some(copy);
            match fit {
                Fit::Fragment => similar.push(Code { function, inlined }),
                Fit::Whole | Fit::Shortened => exact.push(Code { function, inlined }),
            }
        }
    }
    (exact, similar)
}
