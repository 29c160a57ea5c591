//! Estimates how much of the thread's time each trace stands for.
//!
//! A model gives the time for starting the trace's instructions or that of its longest chain,
//! whichever is longer, and adds its misses and its likely mispredictions. What earlier traces from
//! the same start have shown then corrects that. The constants were fitted to callgrind's counts of
//! the first five programs of `cargo xtask bench counts`.

mod predictor;
mod starts;

use tracer_common::lookahead::{CYCLES_PER_NS, Effort};

use crate::model::{Sample, StackKind, StopReason, TraceDuration};
use predictor::Predictor;
use starts::Starts;

const OPERATION_NS: f64 = 0.044;
const TAKEN_BRANCH_NS: f64 = 0.4;
const MISPREDICTION_NS: f64 = 5.8;
/// The CPU had begun the first misses of a chain before the interrupt, so a trace sees too few.
const CHAINED_MISS_FACTOR: f64 = 1.2;
/// Misses that do not depend on each other overlap, so each costs only this part of its latency.
const OVERLAPPED_MISS_FACTOR: f64 = 0.02;
/// The share of mispredictions among taken branches, where a trace does not show which those are.
const USUAL_MISS_RATE: f64 = 0.05;
/// A short trace says little, so every trace is taken to have one more branch, of this time.
const USUAL_BRANCH_NS: f64 = 2.0;

/// It learns from the traces of one capture.
#[derive(Debug)]
pub(super) struct Durations {
    depth: f64,
    predictor: Predictor,
    starts: Starts,
}

/// The time of a whole trace at the pace of one that may be shorter.
#[derive(Clone, Copy)]
struct Modelled {
    working_ns: f64,
    stalled_ns: f64,
}

impl Durations {
    pub(super) fn new(depth: u32) -> Self {
        Self {
            depth: depth.into(),
            predictor: Predictor::default(),
            starts: Starts::default(),
        }
    }

    pub(super) fn estimate(
        &mut self,
        effort: &Effort,
        stop: StopReason,
        sample: &Sample,
    ) -> TraceDuration {
        // A trace that lacked a value may come again, as a retrace.
        let is_typical = sample.event.stack == StackKind::Consecutive && !stop.lacked_a_value();
        let branches = if is_typical {
            &sample.branches[..]
        } else {
            &[]
        };
        let miss_rate = self.predictor.miss_rate(branches);
        let own = self.model(effort, miss_rate.unwrap_or(USUAL_MISS_RATE));
        let (usual_ns, correction) = self.starts.learn(branches, own, self.depth);
        let picoseconds = |ns: f64| (1000.0 * ns * correction) as u32;
        TraceDuration {
            picoseconds: picoseconds(usual_ns),
            stalled_picoseconds: picoseconds(own.stalled_ns),
        }
    }

    fn model(&self, effort: &Effort, miss_rate: f64) -> Modelled {
        let (branches, misses) = (f64::from(effort.branches), f64::from(effort.miss_ns));
        let starting = f64::from(effort.operations) * OPERATION_NS + branches * TAKEN_BRANCH_NS;
        let chain = f64::from(effort.chain_cycles) / CYCLES_PER_NS as f64;
        let chained = (chain - starting).clamp(0.0, misses);
        let mispredicted = branches * miss_rate * MISPREDICTION_NS;
        let scale = self.depth / (branches + 1.0);
        Modelled {
            working_ns: scale * (starting.max(chain) - chained + mispredicted + USUAL_BRANCH_NS),
            stalled_ns: scale * (chained * CHAINED_MISS_FACTOR + misses * OVERLAPPED_MISS_FACTOR),
        }
    }
}

/// Mixes a word into a hash, whose highest bits are the best.
fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
