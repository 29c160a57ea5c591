//! Turns a request into the events to open, and the work that is left for eBPF and user space.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, ensure};
use nix::errno::Errno;

use super::branch_hardware::can_sample;
use super::{
    BranchHardware, BranchRequest, CallGraph, Cpu, EventSpec, Machine, Pmu, Rate, Request, Trials,
    hardware_plan, lookahead_plan, registers,
};
use crate::abi::attr::{Attr, AttrFlags, SampleType};
use crate::model::{EventInfo, Selection, Source, StackKind};

/// A prime, so that samples do not fall in step with periodic work.
const DEFAULT_FREQUENCY: u64 = 997;

/// How a request will be met.
#[derive(Clone, Debug)]
pub struct Plan {
    /// What to open, for each kind of core.
    pub groups: Vec<Group>,
    /// What the samples have in common.
    pub info: EventInfo,
    /// The event as a recording describes it.
    pub recorded: Attr,
    /// The most branches in a sample.
    pub depth: u32,
    /// Why branches come from where they do.
    pub reason: Option<String>,
    /// The filters that hardware does not apply. eBPF does what it can, and user space the rest.
    pub software: Selection,
    /// Each filter, and where it acts.
    pub filters: Vec<(String, Stage)>,
    /// eBPF cannot reach all that is asked for, so the kernel's own samples are let through.
    pub pass_through: bool,
    /// Look-ahead preempts a thread whose vector registers it needs, and traces it again.
    pub retraces: bool,
}

/// The events for the CPUs of one PMU.
#[derive(Clone, Debug)]
pub struct Group {
    /// The PMU's name.
    pub pmu: String,
    /// Its CPUs, if not all of them.
    pub cpus: Option<BTreeSet<Cpu>>,
    /// The event that takes samples.
    pub leader: Attr,
    /// The events that are counted between branches.
    pub members: Vec<Attr>,
}

/// Where a filter acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// In the PMU or its driver.
    Hardware,
    /// In tracer's eBPF program.
    Ebpf,
    /// After the sample has left the kernel.
    UserSpace,
}

impl Stage {
    /// The name in a printed plan.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Hardware => "hardware",
            Self::Ebpf => "eBPF",
            Self::UserSpace => "user space",
        }
    }
}

impl Plan {
    /// Meets the request in full, or says why this machine cannot.
    pub fn new(request: &Request, machine: &Machine, trials: &dyn Trials) -> Result<Self> {
        check_perf_events(machine, trials)?;
        let mut plan = match &request.branches {
            Some(branches) => with_branches(request, branches, machine, trials)?,
            None => {
                let cores = machine.core_pmus();
                let samples = |pmu: &&Pmu| can_sample(pmu, machine, trials);
                let counts_cycles = !cores.is_empty() && cores.iter().all(samples);
                let default = EventSpec::named(if counts_cycles { "cycles" } else { "cpu-clock" });
                Self::plain(
                    request.event.as_ref().unwrap_or(&default),
                    request.rate,
                    machine,
                    trials,
                )?
            }
        };
        plan.add_call_graph(request.call_graph);
        registers::add(&mut plan, request, machine, trials)?;
        plan.leave_call_stacks_to_ebpf();
        plan.check(machine, trials, |errno| {
            anyhow!("these options together are refused ({errno})")
        })?;
        Ok(plan)
    }

    /// Samples on `event`, and takes nothing but the task and its place.
    pub(super) fn plain(
        event: &EventSpec,
        rate: Option<Rate>,
        machine: &Machine,
        trials: &dyn Trials,
    ) -> Result<Self> {
        let most = machine.max_frequency;
        let (sample_period, mode) =
            match rate.unwrap_or(Rate::Frequency(DEFAULT_FREQUENCY.min(most))) {
                Rate::Period(period) => (period, AttrFlags::empty()),
                Rate::Frequency(frequency) => {
                    ensure!(
                        frequency <= most,
                        "the kernel allows {most} samples a second: lower -F, or raise the sysctl \
                     kernel.perf_event_max_sample_rate"
                    );
                    (frequency, AttrFlags::FREQ)
                }
            };
        let group = |pmu: Option<&Pmu>| {
            let mut leader = event.attr(pmu, machine)?;
            leader.flags |= mode | AttrFlags::DISABLED | AttrFlags::USE_CLOCKID;
            // A timer also fires on an idle CPU, and a guest's samples would carry our registers.
            leader.flags |= pmu.map_or(AttrFlags::EXCLUDE_IDLE, |_| AttrFlags::EXCLUDE_GUEST);
            leader.clockid = libc::CLOCK_MONOTONIC;
            leader.sample_period = sample_period;
            leader.sample_type = SampleType::IP
                | SampleType::TID
                | SampleType::TIME
                | SampleType::CPU
                | SampleType::PERIOD;
            // Without this, Intel batches precise samples, and all but the last bypass eBPF.
            leader.wakeup_events = 1;
            let (pmu, cpus) = pmu.map_or(("software".into(), None), |it| {
                (it.name.clone(), it.cpus.clone())
            });
            Ok(Group {
                pmu,
                cpus,
                leader,
                members: Vec::new(),
            })
        };
        let groups = event
            .pmus(machine)?
            .into_iter()
            .map(group)
            .collect::<Result<Vec<_>>>()?;
        let plan = Self {
            recorded: groups[0].leader,
            groups,
            info: EventInfo {
                name: event.to_string(),
                arch: machine.arch,
                source: None,
                stack: StackKind::Consecutive,
                counters: None,
            },
            depth: 0,
            reason: None,
            software: Selection::default(),
            filters: Vec::new(),
            pass_through: false,
            retraces: false,
        };
        let is_precise = plan.recorded.precise_ip() > 0;
        ensure!(
            !is_precise || !event.is_software(),
            "a software event cannot be precise: drop `:p`"
        );
        plan.check(machine, trials, |errno| match errno {
            Errno::ENOENT => anyhow!("it has no event `{event}`"),
            _ if is_precise => anyhow!("it cannot sample `{event}` that precisely: use fewer `p`s"),
            Errno::EOPNOTSUPP => anyhow!("it can count `{event}`, but not take samples on it"),
            Errno::EBUSY => anyhow!("another program has it for itself"),
            _ => anyhow!("it does not take `{event}` at this rate ({})", errno.desc()),
        })?;
        Ok(plan)
    }

    /// Changes the sampling event of every PMU, and the recording's description of it.
    pub(super) fn change(&mut self, change: impl Fn(&mut Attr)) {
        self.groups
            .iter_mut()
            .for_each(|group| change(&mut group.leader));
        change(&mut self.recorded);
    }

    /// Tries the plan so far. It is built up in steps, so a refusal is about the last of them.
    pub(super) fn check(
        &self,
        machine: &Machine,
        trials: &dyn Trials,
        explain: impl Fn(Errno) -> anyhow::Error,
    ) -> Result<()> {
        self.groups.iter().try_for_each(|group| {
            let Some(&cpu) = machine.cpus.iter().find(|cpu| group.serves(**cpu)) else {
                return Ok(());
            };
            trials
                .open(&group.leader, &group.members, cpu)
                .map_err(|errno| explain(errno).context(format!("PMU {}", group.pmu)))
        })
    }

    /// Learns which PMU serves a CPU that has come online: sysfs lists no offline ones.
    pub fn follow_cpus(&mut self, machine: &Machine) {
        for group in &mut self.groups {
            if let Some(pmu) = machine.pmus.iter().find(|pmu| pmu.name == group.pmu) {
                group.cpus.clone_from(&pmu.cpus);
            }
        }
    }

    /// Lists the filters other than `-j`. No hardware applies them.
    pub(super) fn list_own_filters(&mut self) {
        let Selection {
            filter,
            dsos,
            symbols,
        } = &self.software;
        let mispredicted = filter.conditions & tracer_common::filter::BranchFilter::MISPREDICTED;
        let flags = [
            ("--mispredicted", mispredicted != 0),
            ("--min-cycles", filter.min_cycles != 0),
            ("--range", filter.range_end.0 != 0),
            ("--dso", !dsos.is_empty()),
            ("--symbol", !symbols.is_empty()),
        ];
        let given = flags.into_iter().filter(|(_, given)| *given);
        self.filters
            .extend(given.map(|(flag, _)| (flag.to_owned(), Stage::Ebpf)));
    }

    /// The kernel would walk the stack of every task on the CPU, and eBPF only those that are wanted.
    /// A precise event alone needs the kernel's walk, and in full, or no program may ask for a stack.
    fn leave_call_stacks_to_ebpf(&mut self) {
        for Group { leader, .. } in self.groups.iter_mut().filter(|_| !self.pass_through) {
            leader.flags -= AttrFlags::EXCLUDE_CALLCHAIN_USER;
            if leader.precise_ip() == 0 {
                leader.sample_type -= SampleType::CALLCHAIN;
            }
        }
    }

    fn add_call_graph(&mut self, call_graph: Option<CallGraph>) {
        let Some(call_graph) = call_graph else { return };
        self.change(|attr| {
            attr.sample_type |= SampleType::CALLCHAIN;
            attr.flags.set(
                AttrFlags::EXCLUDE_CALLCHAIN_USER,
                call_graph != CallGraph::FramePointers,
            );
            if let CallGraph::Dwarf(bytes) = call_graph {
                attr.sample_type |= SampleType::STACK_USER;
                attr.sample_stack_user = bytes;
            }
        });
    }
}

impl Group {
    /// Whether these are the events for `cpu`.
    pub fn serves(&self, cpu: Cpu) -> bool {
        self.cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu))
    }
}

/// A refusal of the simplest event is about permission, and says nothing of the hardware.
fn check_perf_events(machine: &Machine, trials: &dyn Trials) -> Result<()> {
    let mut clock = EventSpec::named("cpu-clock").attr(None, machine)?;
    clock.flags |= AttrFlags::DISABLED;
    trials.open(&clock, &[], machine.first_cpu(None).unwrap_or_default()).map_err(|errno| match errno {
        Errno::EACCES if machine.paranoid > 2 => anyhow!(
            "kernel.perf_event_paranoid is {}, which allows only root: use sudo, or set it to 2",
            machine.paranoid
        ),
        _ => anyhow!(
            "perf_event_open is refused ({}): in a container, run it privileged; otherwise a \
             security policy forbids it",
            errno.desc()
        ),
    })
}

fn with_branches(
    request: &Request,
    branches: &BranchRequest,
    machine: &Machine,
    trials: &dyn Trials,
) -> Result<Plan> {
    let lookahead = |reason| lookahead_plan::plan(request, branches, reason, machine, trials);
    if branches.source == Some(Source::Lookahead) {
        return lookahead("--source asks for it".into());
    }
    let hardware = match (BranchHardware::probe_all(machine, trials), &request.event) {
        (Err(missing), _) => Err(missing.to_string()),
        (_, Some(event)) if event.is_software() => {
            Err(format!("the software event `{event}` has no branch stack"))
        }
        (Ok(hardware), _) => Ok(hardware),
    };
    match (hardware, branches.source) {
        (Ok(hardware), _) => hardware_plan::plan(request, branches, &hardware, machine, trials),
        (Err(reason), None) => lookahead(reason),
        (Err(reason), Some(_)) => Err(anyhow!("{reason}: use --source lookahead")),
    }
}
