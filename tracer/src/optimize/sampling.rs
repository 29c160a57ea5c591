//! Chooses the way of sampling that gives an optimizer the truest counts on this machine.

use tracer_common::branch::MAX_DEPTH;

use super::{Job, Optimizer};
use crate::Error;
use crate::binary::Compiler;
use crate::capture::Target;
use crate::model::Source;
use crate::pmu::{BranchRequest, CallGraph, EventSpec, Plan, Rate, Request};

/// The rates are primes, so that they do not fall in step with a loop. A command runs only to be
/// recorded, so it is sampled about four times as often as a process that has other work to do.
const COMMAND_RATES: Rates = Rates {
    frequency: 1009,
    branch_period: 2_000_003,
};
const PROCESS_RATES: Rates = Rates {
    frequency: 263,
    branch_period: 8_000_009,
};

struct Rates {
    frequency: u64,
    /// A frequency would make the kernel shorten the period in slow code, and so lean toward it.
    branch_period: u64,
}

/// What the user insists on. The rest is chosen.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub(crate) struct Sampling {
    /// The event to sample on.
    pub event: Option<EventSpec>,
    /// How often to sample.
    pub rate: Option<Rate>,
    /// Where branches come from.
    pub source: Option<Source>,
}

impl Sampling {
    /// The first plan that this machine can carry out, or else the error of the last.
    pub(crate) fn plan(&self, job: &Job, target: &Target) -> Result<Plan, Error> {
        let rates = match target.command {
            true => COMMAND_RATES,
            false => PROCESS_RATES,
        };
        let mut requests = self.requests(job.optimizer(), &rates);
        let last = requests.pop().expect("there is always a request");
        let plan = |request| crate::session::plan(request, target);
        let preferred = requests.iter().find_map(|request| plan(request).ok());
        preferred.map_or_else(|| plan(&last), Ok)
    }

    /// The best first. Samples that are taken by branches weigh each branch alike, while those
    /// taken by time lean toward slow code.
    fn requests(&self, optimizer: Optimizer, rates: &Rates) -> Vec<Request> {
        let by_branches = ("branches:u", Rate::Period(rates.branch_period));
        let by_cycles = ("cycles:u", Rate::Frequency(rates.frequency));
        let by_clock = ("cpu-clock:u", Rate::Frequency(rates.frequency));
        let request = |source: Option<Source>, (event, rate): (&str, Rate)| Request {
            event: self.event.clone().or_else(|| event.parse().ok()),
            rate: self.rate.or(Some(match self.event {
                Some(_) => Rate::Frequency(rates.frequency),
                None => rate,
            })),
            branches: source.map(|source| BranchRequest {
                source: Some(source),
                // A deeper trace depends less on where it started.
                depth: (source == Source::Lookahead).then_some(MAX_DEPTH as u32),
                ..BranchRequest::default()
            }),
            call_graph: source.is_none().then_some(CallGraph::WHOLE),
            ..Request::default()
        };
        // Go's compiler wants the time in each call, and no branches.
        if optimizer == Optimizer::Compiler(Compiler::Go) {
            return vec![request(None, by_clock)];
        }
        let ways = [
            (Source::Hardware, by_branches),
            (Source::Hardware, by_cycles),
            // A trace in a PMU's interrupt takes so long that the kernel would lower the whole
            // host's `perf_event_max_sample_rate`. It does not time the clock's interrupts.
            (Source::Lookahead, by_clock),
        ];
        let allowed = ways.into_iter();
        let allowed = allowed.filter(|(source, _)| self.source.is_none_or(|it| it == *source));
        Vec::from_iter(allowed.map(|(source, way)| request(Some(source), way)))
    }
}
