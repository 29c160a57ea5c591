//! Decides whether a difference between two runs is more than chance.

/// How many standard errors make a change of a branch. A program has thousands of branches, and
/// their errors are themselves estimated from few batches.
const BRANCH_ERRORS: f64 = 6.0;
/// The same for a function's share, whose error is known better.
const FUNCTION_ERRORS: f64 = 4.0;
/// Runs differ by more than their sampling explains, as the machine's other work shifts where time
/// is spent. A rate `p` is taken to vary by this times `p * (1 - p)` from run to run.
const RUN_VARIATION: f64 = 0.06;
/// The spread of the batches says little unless this many of them saw the branch.
const MIN_BATCHES: usize = 12;

/// A part of a whole, such as the taken executions of a branch, as measured in batches.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rate {
    pub value: f64,
    whole: f64,
    /// How many executions are one of `whole`.
    unit: f64,
    /// The square of the standard error. The branches of one sample are not independent, so it comes
    /// from the spread between the batches.
    variance: f64,
    batches: usize,
}

impl Rate {
    /// The rate from each batch's part and whole, which rest on so many `observations`.
    pub(super) fn of(batches: impl Iterator<Item = (u64, u64)>, observations: u64) -> Self {
        let batches = Vec::from_iter(batches.map(|(part, whole)| (part as f64, whole as f64)));
        let whole = batches.iter().map(|it| it.1).sum::<f64>().max(1.0);
        let value = batches.iter().map(|it| it.0).sum::<f64>() / whole;
        let squares: f64 = batches.iter().map(|it| (it.0 - value * it.1).powi(2)).sum();
        let seen = batches.iter().filter(|it| it.1 != 0.0).count();
        Self {
            value,
            whole: observations.max(1) as f64,
            unit: 1.0,
            variance: squares / whole.powi(2) * seen as f64 / (seen.max(2) - 1) as f64,
            batches: seen,
        }
    }

    /// Replaces the error by the largest that it can be, where one sample adds at most `most` to
    /// the whole. That is when all executions within a sample go the same way.
    pub(super) fn at_worst(self, most: Option<f64>) -> Self {
        most.map_or(self, |most| Self {
            whole: self.whole / most,
            variance: self.value * (1.0 - self.value) * most / self.whole,
            batches: (self.whole / most) as usize,
            unit: most,
            ..self
        })
    }

    /// Whether the two rates are further apart than noise explains.
    pub(super) fn differs_from(self, other: Self) -> bool {
        let mean = (self.value + other.value) / 2.0;
        let spread = mean * (1.0 - mean);
        // Batches can agree by luck, so the error is at least that of independent executions.
        let variance = |rate: Self| rate.variance.max(spread / rate.whole);
        let error = standard_error(variance(self) + variance(other), spread);
        self.batches.min(other.batches) >= MIN_BATCHES
            && (self.value - other.value).abs() > BRANCH_ERRORS * error
    }

    /// Whether it is beyond chance that another run, with this whole, had no such part at all.
    pub(super) fn is_missed_in(self, other_whole: u64) -> bool {
        let variance = self.variance * (1.0 + self.whole * self.unit / other_whole.max(1) as f64);
        self.batches >= MIN_BATCHES && self.value > BRANCH_ERRORS * variance.sqrt()
    }
}

/// Whether two shares of so many samples are further apart than noise explains.
pub(super) fn shares_differ(shares: [f64; 2], samples: [u64; 2]) -> bool {
    let [old, new] = samples.map(|it| it.max(1) as f64);
    let mean = (shares[0] * old + shares[1] * new) / (old + new);
    let spread = mean * (1.0 - mean);
    let error = standard_error(spread / old + spread / new, spread);
    (shares[0] - shares[1]).abs() > FUNCTION_ERRORS * error
}

fn standard_error(sampling_variance: f64, spread: f64) -> f64 {
    (sampling_variance + 2.0 * (RUN_VARIATION * spread).powi(2)).sqrt()
}
