//! Guesses each taken branch of a trace from the path before it, to see how often a CPU would fail to.

use super::mix;
use crate::model::{Branch, BranchKind};

/// It knows what followed paths of this many taken branches, and trusts the longest that it has met.
const PATH_LENGTHS: [usize; 3] = [1, 3, 8];
/// A branch with less known past than this is not scored.
const LEAST_PAST: usize = 3;

/// By the hash of a path: more bits of that hash, and a hash of the branch that last followed it.
#[derive(Debug, Default)]
pub(super) struct Predictor(Vec<[u16; 2]>);

impl Predictor {
    /// The share of these branches that it guessed wrong, unless they are too few.
    pub(super) fn miss_rate(&mut self, newest_first: &[Branch]) -> Option<f64> {
        let scored = newest_first
            .len()
            .checked_sub(LEAST_PAST)
            .filter(|&it| it != 0)?;
        self.0.resize(1 << u16::BITS, [0; 2]);
        let hash = |hash, it: &Branch| mix(hash, it.from.0 ^ it.to.0 << 32);
        let mut missed = 0;
        for (index, branch) in newest_first.iter().enumerate().rev() {
            let outcome = match branch.flags.kind() {
                // A CPU knows where a return goes.
                Some(BranchKind::Ret) => branch.from.0 as u16,
                _ => (hash(0, branch) >> 48) as u16,
            };
            let guesses = PATH_LENGTHS.map(|length| {
                let path = newest_first[index + 1..]
                    .get(..length)?
                    .iter()
                    .fold(0, hash);
                let (slot, tag) = ((path >> 48) as usize, (path >> 32) as u16);
                let old = std::mem::replace(&mut self.0[slot], [tag, outcome]);
                (old[0] == tag).then_some(old[1])
            });
            let guess = guesses.into_iter().flatten().last();
            missed += usize::from(index < scored && guess.is_some_and(|it| it != outcome));
        }
        Some(missed as f64 / scored as f64)
    }
}
