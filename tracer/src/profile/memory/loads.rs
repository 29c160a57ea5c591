//! Adds up the measured times of loads, by instruction.

use std::ops::AddAssign;

use foldhash::HashMap;
use tracer_common::lookahead::MISS_NS;

use super::accesses::accesses_of;
use crate::model::{AccessKind, Event, MemoryAccess, RuntimeAddr};
use crate::process::Symbolizer;
use crate::profile::Site;

/// The way back from a load to the loads that its address depends on is followed this far.
const LONGEST_CHAIN: usize = 16;

/// The times of each load instruction. Its memory grows with the instructions, not with the data.
#[derive(Debug, Default)]
pub(crate) struct LoadTimes {
    pub sites: HashMap<Site, LoadSum>,
    /// The sum of the periods of all samples with accesses.
    pub period: f64,
    /// The traces that timed a load with a fit clock, and those whose clock was too coarse or too slow.
    pub fit_traces: u64,
    pub unfit_traces: u64,
}

/// What is known of the executions of one load instruction.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LoadSum {
    pub timed: u64,
    /// The sum of their latencies.
    pub latency_ns: i64,
    pub misses: u64,
    /// An estimate of the part of the samples' periods that the program waited for it.
    pub cost: f64,
    /// The executions that had two before them in their trace, and those of them that kept the step.
    pub steps: u64,
    pub even_steps: u64,
    /// The timed executions whose address came from a chain of loads that repeats an instruction.
    pub chased: u64,
}

impl AddAssign for LoadSum {
    fn add_assign(&mut self, other: Self) {
        self.timed += other.timed;
        self.latency_ns += other.latency_ns;
        self.misses += other.misses;
        self.cost += other.cost;
        self.steps += other.steps;
        self.even_steps += other.even_steps;
        self.chased += other.chased;
    }
}

impl LoadTimes {
    /// Counts the event that `symbolizer` has just observed.
    pub(crate) fn add(&mut self, event: &Event, symbolizer: &Symbolizer) {
        let Some((sample, accesses)) = accesses_of(event) else {
            return;
        };
        let (period, trace) = (sample.period.unwrap_or(1) as f64, sample.trace.as_ref());
        self.period += period;
        match trace.and_then(|it| it.had_fit_clock) {
            Some(true) => self.fit_traces += 1,
            Some(false) => return self.unfit_traces += 1,
            None => return,
        }
        // Misses overlap, so they share the trace's wait in proportion to their latencies.
        let miss_ns = |it: &MemoryAccess| it.latency_ns.filter(|&ns| ns >= MISS_NS as i16);
        let all_misses: f64 = accesses.iter().filter_map(miss_ns).map(f64::from).sum();
        let stalled = trace.and_then(|it| it.duration).map_or(0.0, |it| {
            period * f64::from(it.stalled_picoseconds) / f64::from(it.picoseconds.max(1))
        });
        let space = symbolizer.space(sample);
        let mut latest = HashMap::<RuntimeAddr, (RuntimeAddr, Option<u64>)>::default();
        let loads = accesses.iter().enumerate();
        for (index, load) in loads.filter(|it| it.1.kind != AccessKind::Store) {
            let before = latest.get(&load.ip).copied();
            let step = before.map(|it| it.0.0.wrapping_sub(load.addr.0));
            latest.insert(load.ip, (load.addr, step));
            let steps = step.zip(before.and_then(|it| it.1));
            let site = Site::new(space.locate(load.ip), load.ip, sample.mode);
            *self.sites.entry(site).or_default() += LoadSum {
                timed: load.latency_ns.is_some().into(),
                latency_ns: load.latency_ns.unwrap_or(0).into(),
                misses: miss_ns(load).is_some().into(),
                cost: miss_ns(load).map_or(0.0, |ns| stalled * f64::from(ns) / all_misses),
                steps: steps.is_some().into(),
                even_steps: steps.is_some_and(|it| it.0 == it.1 && it.0 != 0).into(),
                chased: (load.latency_ns.is_some() && is_chased(accesses, index)).into(),
            };
        }
    }
}

/// Whether one instruction occurs twice among a load and those that its address comes from.
fn is_chased(newest_first: &[MemoryAccess], index: usize) -> bool {
    let source = |&at: &usize| Some(at + usize::from(newest_first.get(at)?.address_from?.get()));
    let chain = std::iter::successors(Some(index), source).take(LONGEST_CHAIN);
    let ips = Vec::from_iter(chain.map_while(|at| Some(newest_first.get(at)?.ip)));
    (1..ips.len()).any(|at| ips[..at].contains(&ips[at]))
}
