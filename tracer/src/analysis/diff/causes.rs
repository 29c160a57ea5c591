//! Tells the function that changed from those whose share only followed.
//!
//! If `render` starts to call `snprintf`, then its callers grow with it, `snprintf` and all below it
//! are new, and every other function loses share. `render` is the cause, and should come first.

use std::collections::BTreeMap;

use serde::Serialize;

use super::times::{Key, Times};

/// A call explains a function's change if it holds this much of it.
const MOST: f64 = 0.8;
/// A function's CPU time counts as the same if it is within this factor. Runs on a busy machine
/// differ by as much.
const SAME_TIME: f64 = 1.4;

/// Why a function's share changed, where the function itself may not have. Names are untrusted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(
    tag = "follows",
    content = "follows_function",
    rename_all = "snake_case"
)]
pub(crate) enum Follows<F = String> {
    /// Most of the change is in this callee, which both runs call.
    Callee(F),
    /// Most of it comes from this caller, which calls it in one run only.
    Caller(F),
    /// It takes about as long as before, and other code does not.
    Others,
}

/// A function whose share changed significantly.
#[derive(Clone, Copy)]
pub(super) struct Changed {
    /// Its old and new share with its callees, if that changed significantly.
    pub total: Option<[f64; 2]>,
    /// The same without its callees.
    pub own: Option<[f64; 2]>,
}

impl Changed {
    /// The shares that it is judged by.
    pub(super) fn shares(self) -> [f64; 2] {
        self.total.or(self.own).unwrap_or_default()
    }

    fn difference(self) -> f64 {
        self.shares()[1] - self.shares()[0]
    }

    /// `growth` is the new run's CPU time over the old one's.
    fn takes_same_time(self, growth: f64) -> bool {
        let of_share = self.shares()[1] / self.shares()[0];
        let of_time = (of_share * growth).ln().abs();
        of_time < SAME_TIME.ln() && of_time < of_share.ln().abs() / 2.0
    }
}

/// The changed functions that are not causes. `growth` is the new run's CPU time over the old one's.
pub(super) fn followers<'a>(
    changed: &BTreeMap<&'a Key, Changed>,
    times: &'a [Times; 2],
    growth: Option<f64>,
) -> BTreeMap<&'a Key, Follows<&'a Key>> {
    let mut differences = BTreeMap::<&[Key; 2], f64>::new();
    for (run, sign) in times.iter().zip([-1.0, 1.0]) {
        let calls = run.graph.calls.iter();
        let between_changed =
            calls.filter(|(ends, _)| ends.iter().all(|it| changed.contains_key(it)));
        for (ends, call) in between_changed.filter(|([caller, callee], _)| caller != callee) {
            *differences.entry(ends).or_default() += sign * run.share(call.weight);
        }
    }
    let mut found = BTreeMap::new();
    for (&key, change) in changed {
        if growth.is_some_and(|growth| change.takes_same_time(growth)) {
            found.insert(key, Follows::Others);
        }
    }
    // The largest calls come first, so that a function follows the one that explains it best.
    let mut calls = Vec::from_iter(differences);
    calls.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    for (ends @ [caller, callee], difference) in calls {
        let is_lasting = times.iter().all(|run| run.has_call(ends));
        let (follower, leader, follows) = match is_lasting {
            true if changed[caller].own.is_some() => continue,
            true => (caller, callee, Follows::Callee(callee)),
            false => (callee, caller, Follows::Caller(caller)),
        };
        let part = |of: f64| of / changed[follower].difference();
        // Code that is no longer inlined, or newly is, only moves between a caller and its callee.
        let moved = changed[leader]
            .own
            .filter(|_| !is_lasting)
            .map_or(0.0, |[old, new]| old - new);
        if part(difference) >= MOST
            && part(changed[leader].difference()).max(part(moved)) >= 0.5
            && !leads_to(&found, leader, follower)
        {
            found.entry(follower).or_insert(follows);
        }
    }
    found
}

/// Whether `from` follows `to`, at any distance. In a recursion one function must stay the cause.
fn leads_to(found: &BTreeMap<&Key, Follows<&Key>>, from: &Key, to: &Key) -> bool {
    let leader = |key: &&Key| match found.get(*key)? {
        Follows::Callee(leader) | Follows::Caller(leader) => Some(*leader),
        Follows::Others => None,
    };
    std::iter::successors(Some(from), leader).any(|key| key == to)
}
