//! Tells returns from indirect branches where neither the hardware nor a binary gives the kinds.
//!
//! Both have several targets. But a CPU predicts a return from its stack of calls, so a return must
//! not be ranked as hard to predict.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::PathCounts;
use crate::profile::Site;
use crate::profile::count::packed_site::PackedSite;

/// How many bytes a call instruction can have.
const CALL_BYTES: RangeInclusive<u64> = 2..=7;
/// How many targets of one branch are remembered.
const MAX_TARGETS: usize = 16;

/// For each branch of unknown kind, whether it goes back to just after an earlier branch.
#[derive(Debug, Default)]
pub(super) struct ReturnEvidence(HashMap<PackedSite, Evidence>);

#[derive(Debug, Default)]
struct Evidence {
    targets: Vec<PackedSite>,
    /// The times that it went back to its latest possible caller, less the times that it did not.
    balance: i64,
}

fn could_return_to(call: PackedSite, target: PackedSite) -> bool {
    call.binary == target.binary && CALL_BYTES.contains(&target.offset.wrapping_sub(call.offset))
}

impl ReturnEvidence {
    /// Notes a branch. `earlier` are the sources of the branches before it, newest first.
    pub(super) fn add(
        &mut self,
        [from, to]: [PackedSite; 2],
        earlier: impl Iterator<Item = PackedSite>,
    ) {
        let Evidence { targets, balance } = self.0.entry(from).or_default();
        if targets.len() < MAX_TARGETS && !targets.contains(&to) {
            targets.push(to);
        }
        if targets.len() == 1 {
            return;
        }
        let vote = |call| match could_return_to(call, to) {
            true => Some(1),
            false => targets
                .iter()
                .any(|&it| could_return_to(call, it))
                .then_some(-1),
        };
        *balance += earlier
            .take_while(|&it| it != from)
            .find_map(vote)
            .unwrap_or(0);
    }
}

impl PathCounts {
    /// Whether the branch at `from`, whose kind is not known, behaves as a return: most of its
    /// targets lie just after other branches, and it goes to the one whose branch ran last. The
    /// cases of a `switch` also lie just after jumps, but they fail the second test.
    pub(crate) fn behaves_as_return(&self, from: Site) -> bool {
        let sources = &self.returns.0;
        let follows_branch = |target: &&PackedSite| {
            CALL_BYTES.into_iter().any(|bytes| {
                let offset = target.offset.wrapping_sub(bytes);
                sources.contains_key(&PackedSite { offset, ..**target })
            })
        };
        sources.get(&from.into()).is_some_and(|it| {
            let following = it.targets.iter().filter(follows_branch).count();
            it.balance > 0 || it.balance == 0 && 2 * following >= it.targets.len()
        })
    }
}
