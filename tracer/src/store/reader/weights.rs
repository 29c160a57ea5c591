//! Puts the branches of hosts that sample at different rates or depths on one scale.
//!
//! A sample stands for `period` of time and shows `depth` branches, so one branch stands for
//! `period / depth`. Counts are scaled up to the sampling for which that is least. If all rows were
//! sampled alike, every count stays as it was measured.

use foldhash::{HashMap, HashSet};

use super::names::{Sampling, SamplingNumber};
use crate::profile::Tally;
use crate::store::format::values::sums_of;

pub(super) struct Weights {
    /// By the number of the sampling.
    factors: Vec<f64>,
    /// The largest factor. It is 1 if no count is scaled.
    pub largest: f64,
    /// The most that one sample adds to the count of one branch or instruction, if that is known.
    pub most_from_one_sample: Option<f64>,
}

fn stride(sampling: &Sampling) -> Option<f64> {
    Some(sampling.period? as f64 / sampling.depth? as f64)
}

/// The event that its period counts, or `None` for time. Only equal measures can be compared.
fn measure(sampling: &Sampling) -> Option<&str> {
    sampling.counts_events.then_some(&sampling.event)
}

impl Weights {
    /// `used` are the samplings that have branches.
    pub(super) fn new(samplings: &[Sampling], used: &HashSet<SamplingNumber>) -> Self {
        let used = Vec::from_iter(used.iter().map(|it| it.0 as usize));
        let mut least_strides = HashMap::default();
        for sampling in used.iter().map(|&index| &samplings[index]) {
            if let Some(stride) = stride(sampling) {
                let least = least_strides.entry(measure(sampling)).or_insert(stride);
                *least = stride.min(*least);
            }
        }
        let factor = |own| Some(stride(own)? / least_strides.get(&measure(own))?);
        let factors = Vec::from_iter(samplings.iter().map(|it| factor(it).unwrap_or(1.0)));
        let largest = used.iter().map(|&it| factors[it]).fold(1.0, f64::max);
        let most = |index: usize| Some(samplings[index].depth? as f64 * factors[index]);
        Self {
            largest,
            most_from_one_sample: (used.iter()).try_fold(1.0, |all, &it| Some(most(it)?.max(all))),
            factors,
        }
    }

    pub(super) fn scale(&self, sampling: SamplingNumber, mut tally: Tally) -> Tally {
        let factor = self.factors[sampling.0 as usize];
        if factor != 1.0 {
            for sum in sums_of(&mut tally) {
                *sum = (*sum as f64 * factor).round() as u64;
            }
        }
        tally
    }
}
