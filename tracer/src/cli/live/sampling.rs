//! The flags that say when to sample and what to take.

use anyhow::Result;
use tracer_common::branch::MAX_DEPTH;

use crate::abi::attr::BranchSampleType;
use crate::cli::args::filters::FilterArgs;
use crate::cli::args::values;
use crate::model::Source;
use crate::pmu::{BranchRequest, CallGraph, EventSpec, Rate, RegisterList, RegisterSet, Request};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Sampling")]
pub(crate) struct SamplingArgs {
    /// Capture branch stacks. Any flag about branches implies this
    #[arg(short = 'b', long, visible_alias = "branch-any")]
    pub lbr: bool,
    /// Where branches come from [default: auto, which is hardware where there is some]
    #[arg(long, ignore_case = true)]
    source: Option<SourceChoice>,
    /// Branches in each sample [default: all that the hardware holds; 32 for look-ahead]
    #[arg(long, value_name = "N", value_parser = |text: &str| values::number_in::<u32>(text, 1..=MAX_DEPTH as u64))]
    depth: Option<u32>,
    /// Never preempt a thread for its vector registers; look-ahead then ends early amid vector code
    #[arg(long)]
    no_retrace: bool,
    /// Also take the addresses of loads and stores outside the stack, and the time of loads; uses look-ahead
    #[arg(long)]
    pub mem: bool,
    /// The event to sample on: a generic name, rNNN or pmu/term=value/, then :u, :k or :p
    #[arg(short, long)]
    event: Option<EventSpec>,
    /// Samples for each second of CPU time
    #[arg(short = 'F', long, value_name = "HZ", value_parser = values::frequency)]
    freq: Option<u64>,
    /// Take a sample once in N occurrences of the event
    #[arg(short = 'c', long, visible_alias = "count", value_name = "N", value_parser = values::count, conflicts_with = "freq")]
    period: Option<u64>,
    /// Count these events between branches
    #[arg(long, value_name = "EVENT,...", value_parser = |list: &str| EventSpec::parse_list(list).map(Events))]
    branch_counters: Vec<Events>,
    /// Registers at the interrupt; ? lists them
    #[arg(short = 'I', long, visible_alias = "intr-regs", value_name = "LIST|all|?", value_parser = registers)]
    regs: Option<Registers>,
    /// The task's user-mode registers; ? lists them
    #[arg(long, value_name = "LIST|all|?", value_parser = registers)]
    user_regs: Option<Registers>,
    /// Take whole call stacks, however the program was compiled
    #[arg(short = 'g')]
    call_stacks: bool,
    /// Take call stacks by dwarf[,BYTES] as -g does, or by fp or lbr
    #[arg(long, value_name = "MODE", num_args = 0..=1, default_missing_value = "dwarf")]
    call_graph: Option<CallGraph>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum SourceChoice {
    Auto,
    #[value(alias = "lbr")]
    Hardware,
    #[value(alias = "look-ahead")]
    Lookahead,
}

impl SourceChoice {
    /// The source that this insists on.
    pub(crate) fn source(self) -> Option<Source> {
        match self {
            Self::Auto => None,
            Self::Hardware => Some(Source::Hardware),
            Self::Lookahead => Some(Source::Lookahead),
        }
    }
}

#[derive(Clone, Debug)]
struct Events(Vec<EventSpec>);

#[derive(Clone, Debug)]
enum Registers {
    Take(RegisterList),
    Ask,
}

fn registers(text: &str) -> Result<Registers> {
    Ok(if text.trim() == "?" {
        Registers::Ask
    } else {
        Registers::Take(text.parse()?)
    })
}

impl SamplingArgs {
    pub(super) fn request(&self, filters: &FilterArgs) -> Request {
        let call_graph = self
            .call_graph
            .or(self.call_stacks.then_some(CallGraph::WHOLE));
        let mut branches = BranchRequest {
            source: self.source(),
            depth: self.depth,
            types: filters.branch_types(),
            selection: filters.selection(),
            counters: self
                .branch_counters
                .iter()
                .flat_map(|list| list.0.clone())
                .collect(),
            no_retrace: self.no_retrace,
        };
        if call_graph == Some(CallGraph::Lbr) {
            branches.types.0 |= BranchSampleType::CALL_STACK;
        }
        let wants_branches = self.lbr
            || self.mem
            || self.source.is_some()
            || self.depth.is_some()
            || !branches.types.0.is_empty()
            || !branches.selection.is_empty()
            || !branches.counters.is_empty();
        let list = |choice: &Option<Registers>| match choice {
            Some(Registers::Take(list)) => Some(list.clone()),
            _ => None,
        };
        Request {
            event: self.event.clone(),
            rate: self
                .freq
                .map(Rate::Frequency)
                .or(self.period.map(Rate::Period)),
            branches: wants_branches.then_some(branches),
            regs: list(&self.regs),
            user_regs: list(&self.user_regs),
            call_graph,
        }
    }

    pub(super) fn default_to_branches(&mut self, frequency: u64) {
        self.lbr = true;
        self.freq = self.freq.or(self.period.is_none().then_some(frequency));
    }

    /// A flag that was given, and whose data cannot be added up in a store.
    pub(crate) fn flag_for_single_samples(&self) -> Option<&'static str> {
        let flags = [
            ("--mem", self.mem),
            ("--regs", self.regs.is_some()),
            ("--user-regs", self.user_regs.is_some()),
            ("--branch-counters", !self.branch_counters.is_empty()),
        ];
        flags.into_iter().find(|it| it.1).map(|it| it.0)
    }

    /// The source that the user insists on.
    pub(crate) fn source(&self) -> Option<Source> {
        let chosen = self.source.and_then(SourceChoice::source);
        chosen.or(self.mem.then_some(Source::Lookahead))
    }

    /// The sets of registers that `?` asks about.
    pub(crate) fn register_questions(&self) -> Vec<RegisterSet> {
        let sets = [
            (RegisterSet::Interrupt, &self.regs),
            (RegisterSet::User, &self.user_regs),
        ];
        let asked = sets
            .into_iter()
            .filter(|(_, choice)| matches!(choice, Some(Registers::Ask)));
        asked.map(|(set, _)| set).collect()
    }
}
