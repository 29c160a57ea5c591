//! Corrects a trace's time by what is known of the place where it starts.
//!
//! A sample tends to land just after a stall, which its own trace does not show. Two things make up
//! for that. The mean stall of the traces from one start stands in for each one's own. And control
//! flows into a start as often as out of it, so the weight of the traces that begin at a branch
//! has to match the weight of those that pass through it.

use tracer_common::lookahead::PAGE;

use super::{Modelled, mix};
use crate::model::Branch;

const SLOT_BITS: u32 = 14;
/// The mean stall follows about this many of the latest traces.
const STALL_MEMORY: f32 = 32.0;
/// The sums of a start are halved when it has this many traces, so that they follow the program.
const MOST_TRACES: f32 = 512.0;
/// The flow tells nothing about loops that no trace joins, so the model keeps this much of the say.
const TRUST_IN_MODEL: f32 = 0.2;
/// A start that is seldom sampled gets no more than this many times the model's weight.
const LARGEST_FACTOR: f32 = 8.0;

/// The first taken branch of some traces. A trace's weight is the inverse of its time.
#[derive(Clone, Copy, Debug, Default)]
struct Start {
    key: u64,
    traces: f32,
    stalled_ns: f32,
    /// The weight of those traces, by the model.
    modelled: f32,
    /// The weight of all traces, by their branches from this one up to the next start.
    passing: f32,
}

/// A table of a fixed size, in which a new start takes the place of an old one.
#[derive(Debug, Default)]
pub(super) struct Starts(Vec<Start>);

/// A hash of a branch that does not depend on where its binary is loaded, and the slot for it.
fn locate(Branch { from, to, .. }: &Branch) -> (u64, usize) {
    let key = mix(from.0 % PAGE, to.0.wrapping_sub(from.0));
    (key, (key >> (u64::BITS - SLOT_BITS)) as usize)
}

impl Starts {
    /// Returns the trace's time with the usual stall, and the factor by which the flow corrects that.
    pub(super) fn learn(
        &mut self,
        newest_first: &[Branch],
        own: Modelled,
        depth: f64,
    ) -> (f64, f64) {
        let Some(first) = newest_first.last() else {
            return (own.working_ns + own.stalled_ns, 1.0);
        };
        self.0.resize(1 << SLOT_BITS, Start::default());
        let (key, mut owner) = locate(first);
        let start = &mut self.0[owner];
        if start.key != key {
            *start = Start {
                key,
                ..Start::default()
            };
        } else if start.traces >= MOST_TRACES {
            for sum in [&mut start.traces, &mut start.modelled, &mut start.passing] {
                *sum /= 2.0;
            }
        }
        start.traces += 1.0;
        start.stalled_ns +=
            (own.stalled_ns as f32 - start.stalled_ns) / start.traces.min(STALL_MEMORY);
        let usual_ns = own.working_ns + f64::from(start.stalled_ns);
        let weight = usual_ns.recip() as f32;
        // Two traces that agree with the model stand for what is not known yet.
        let by_flow = (start.passing + 2.0 * weight) / (start.modelled + 2.0 * weight);
        start.modelled += weight;
        let factor = (TRUST_IN_MODEL + (1.0 - TRUST_IN_MODEL) * by_flow).min(LARGEST_FACTOR);
        for (key, slot) in newest_first.iter().rev().map(locate) {
            if self.0[slot].key == key {
                owner = slot;
            }
            self.0[owner].passing += factor * weight / depth as f32;
        }
        (usual_ns, factor.recip().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::RuntimeAddr;

    #[test]
    fn the_code_after_a_stall_that_no_trace_shows_is_not_counted_more_often() {
        // A ring of 64 branches, of which the first takes as long as all others together.
        let (mut starts, mut random) = (Starts::default(), fastrand::Rng::with_seed(1));
        let own = Modelled {
            working_ns: 32.0,
            stalled_ns: 0.0,
        };
        let (mut counts, mut estimates) = ([0.0; 64], [0.0; 64]);
        for _ in 0..5000 {
            let first = random.usize(..128).saturating_sub(64);
            let numbers = (first..first + 32).rev().map(|it| it % 64);
            let branches = Vec::from_iter(numbers.clone().map(|it| Branch {
                from: RuntimeAddr(0x1000 + 8 * it as u64),
                ..Branch::default()
            }));
            let (ns, correction) = starts.learn(&branches, own, 32.0);
            for number in numbers {
                counts[number] += 1.0;
                estimates[number] += 1.0 / (ns * correction);
            }
        }
        assert!(counts[16] / counts[48] > 2.8, "{counts:?}");
        assert!(estimates[16] / estimates[48] < 1.4, "{estimates:?}");
    }
}
