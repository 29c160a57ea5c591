//! The model of a branch predictor, which is scored on outcomes that it has not seen.
//!
//! Its belief about a branch starts from the branch's overall counts, and is refined by the counts
//! after ever longer paths. To score an outcome, that outcome is first taken out of all of those
//! counts. This is leave-one-out cross-validation.
//!
//! The model guesses as a two-bit counter does. A coin gets 50%, a branch that is taken at random
//! one time in eight gets about 14%, and a call to one of four random targets gets 75%. Outcomes
//! late in a stack weigh more, since more of their past is known.
//!
//! The settings matter little: on the reference recording of `docs/unpredictable.md`, others keep
//! the overlap between 0.87 and 0.90.

use crate::profile::{EdgeId, PathNode};

/// The belief from the shorter paths counts as this many observations of a longer one.
const TRUST_IN_SHORTER: f64 = 3.0;

/// One branch instruction, whose outcomes are numbered from 0.
pub(super) struct Model<F> {
    pub outcomes: usize,
    /// The outcome that the branch had if this edge was the next to be taken, or `None` if control
    /// did not reach the branch.
    pub outcome_before: F,
}

/// Some executions, and how many of them were missed. The model weighs both while it scores a path.
#[derive(Clone, Copy, Default)]
pub(super) struct Score {
    pub executions: f64,
    pub misses: f64,
}

impl std::ops::AddAssign for Score {
    fn add_assign(&mut self, other: Self) {
        self.executions += other.executions;
        self.misses += other.misses;
    }
}

impl<F: Fn(EdgeId) -> Option<usize>> Model<F> {
    /// The misses of each outcome, over the paths that can lead to the branch.
    pub(super) fn misses(&self, paths: &[&PathNode]) -> Vec<Score> {
        let mut counts = vec![0.0; self.outcomes];
        paths
            .iter()
            .for_each(|path| self.add_counts(path, &mut counts));
        let uniform = vec![1.0 / self.outcomes as f64; self.outcomes];
        let score = |outcome| {
            let (belief, mut sum) = (refine(&uniform, counts.clone(), outcome), Score::default());
            paths
                .iter()
                .for_each(|path| sum += self.score(path, &belief, outcome));
            // The weights decide only the outcome's miss rate, and not how often it happened.
            let executions = counts[outcome];
            let misses = executions * sum.misses / sum.executions.max(1.0);
            Score { executions, misses }
        };
        (0..self.outcomes).map(score).collect()
    }

    fn add_counts(&self, path: &PathNode, counts: &mut [f64]) {
        for (edge, next) in &path.next {
            if let Some(outcome) = (self.outcome_before)(*edge) {
                counts[outcome] += next.count as f64;
            }
        }
    }

    /// Scores the times that `path` led to `outcome`, each by the longest path that is known of it.
    fn score(&self, path: &PathNode, shorter: &[f64], outcome: usize) -> Score {
        let own = path
            .next
            .iter()
            .filter(|it| (self.outcome_before)(it.0) == Some(outcome));
        let executions: f64 = own.map(|(_, next)| next.weight as f64).sum();
        if executions == 0.0 {
            return Score::default();
        }
        let mut counts = vec![0.0; self.outcomes];
        self.add_counts(path, &mut counts);
        // If the path ran only once, the longer ones have nothing left to learn from either.
        let is_alone = counts.iter().sum::<f64>() == 1.0;
        let (belief, mut sum) = (refine(shorter, counts, outcome), Score::default());
        for longer in path.longer.iter().filter(|_| !is_alone) {
            sum += self.score(longer, &belief, outcome);
        }
        let rest = (executions - sum.executions).max(0.0);
        Score {
            executions: sum.executions + rest,
            misses: sum.misses + rest * miss_chance(&belief, outcome),
        }
    }
}

/// The probabilities of the outcomes after a path, with one execution of `left_out` unseen.
fn refine(shorter: &[f64], mut counts: Vec<f64>, left_out: usize) -> Vec<f64> {
    counts[left_out] = (counts[left_out] - 1.0).max(0.0);
    let total = counts.iter().sum::<f64>() + TRUST_IN_SHORTER;
    for (count, prior) in counts.iter_mut().zip(shorter) {
        *count = (*count + TRUST_IN_SHORTER * prior) / total;
    }
    counts
}

/// A two-bit saturating counter guesses each of two random outcomes in proportion to the square of
/// its probability. The same rule is used for more outcomes.
fn miss_chance(belief: &[f64], outcome: usize) -> f64 {
    1.0 - belief[outcome].powi(2) / belief.iter().map(|it| it * it).sum::<f64>()
}
