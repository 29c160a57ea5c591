//! Turns a request into the events to open, and the work that is left for eBPF and user space.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, ensure};
use nix::errno::Errno;

use super::branch_hardware::can_sample;
use super::{
    BranchHardware, BranchRequest, CallGraph, Cpu, EventSpec, Machine, Missing, Pmu, Quirk, Rate,
    Request, Trials, hardware_plan, lookahead_plan, registers,
};
use crate::abi::attr::{Attr, AttrFlags, SampleType};
use crate::model::{Arch, EventInfo, Selection, Source, StackKind};

/// A prime, so that samples do not fall in step with periodic work.
const DEFAULT_FREQUENCY: u64 = 997;

/// Frame pointers skip the caller of a function that has no frame. This much of the stack has it.
const TOP_OF_STACK: u32 = 512;
/// The kernel's own samples have the same size however little of the stack is in use.
const MOST_COPIED_BY_KERNEL: u32 = 24 << 10;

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
    /// Whether the kernel writes the samples, because eBPF cannot read all that is asked for.
    pub pass_through: bool,
    /// Whether look-ahead preempts a thread whose vector registers it needs, and traces it again.
    pub retraces: bool,
    /// The most bytes of a user stack that are copied for unwinding.
    pub user_stack: u32,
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
    pub(crate) fn new(request: &Request, machine: &Machine, trials: &dyn Trials) -> Result<Self> {
        check_perf_events(machine, trials)?;
        let mut plan = match &request.branches {
            Some(branches) => with_branches(request, branches, machine, trials)?,
            None => without_branches(request, machine, trials)?,
        };
        registers::add(&mut plan, request, machine, trials)?;
        if let Some(call_graph) = request.call_graph {
            plan.add_call_graph(call_graph, machine.arch);
        }
        plan.check(machine, trials, |errno| {
            anyhow!("these options together are refused ({errno})")
        })?;
        Ok(plan)
    }

    /// A plan that samples on `event`, and takes only the task, the time and the address.
    pub(super) fn plain(
        event: &EventSpec,
        rate: Option<Rate>,
        machine: &Machine,
        trials: &dyn Trials,
    ) -> Result<Self> {
        let plan = Self::untried(event, rate, machine)?;
        plan.check_event(event, machine, trials)?;
        Ok(plan)
    }

    /// Like [`Self::plain`], but does not try whether the events open.
    fn untried(event: &EventSpec, rate: Option<Rate>, machine: &Machine) -> Result<Self> {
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
            // A timer would also fire on an idle CPU. A PMU would also sample a virtual machine's
            // code, and give those samples the host's registers.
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
        Ok(Self {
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
            user_stack: 0,
        })
    }

    /// Checks that the PMUs can sample `event`, before anything else is asked of it.
    fn check_event(&self, event: &EventSpec, machine: &Machine, trials: &dyn Trials) -> Result<()> {
        ensure!(
            !event.is_precise() || !event.is_software(),
            "a software event cannot be precise: drop `:p`"
        );
        let has_levels = self.recorded.flags.contains(AttrFlags::EXCLUDE_HV);
        self.check(machine, trials, |errno| match errno {
            Errno::ENOENT => anyhow!("it has no event `{event}`"),
            Errno::EINVAL if event.is_precise() && has_levels => anyhow!(
                "it cannot sample `{event}` that precisely at one privilege level: drop `u` or \
                 `k`, or use fewer `p`s"
            ),
            _ if event.is_precise() => {
                anyhow!("it cannot sample `{event}` that precisely: use fewer `p`s")
            }
            Errno::EOPNOTSUPP => anyhow!("it can count `{event}`, but not take samples on it"),
            Errno::EBUSY => anyhow!("another program has it for itself"),
            _ => anyhow!("it does not take `{event}` at this rate ({})", errno.desc()),
        })
    }

    /// What the capture will lack because of this machine's [quirks](Quirk), as sentences.
    pub(crate) fn caveats(&self, trials: &dyn Trials) -> Vec<&'static str> {
        let samples_kernel = !self.recorded.flags.contains(AttrFlags::EXCLUDE_KERNEL);
        let caveats = [(
            self.info.source == Some(Source::Hardware) && samples_kernel,
            Quirk::LbrDoesNotFreeze,
            "only user branches are recorded, because this CPU does not freeze its LBR on an \
                 interrupt",
        )];
        caveats
            .into_iter()
            .filter(|(matters, quirk, _)| *matters && trials.has_quirk(*quirk))
            .map(|(.., caveat)| caveat)
            .collect()
    }

    /// Changes the sampling event of every PMU, and the recording's description of it.
    pub(super) fn change(&mut self, change: impl Fn(&mut Attr)) {
        self.groups
            .iter_mut()
            .for_each(|group| change(&mut group.leader));
        change(&mut self.recorded);
    }

    /// Tries to open the plan's events. A plan is built in steps and tried after each, so `explain`
    /// can blame a refusal on the last step.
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

    /// Updates each group's CPUs after one has come online. sysfs lists only a PMU's online CPUs.
    pub(crate) fn follow_cpus(&mut self, machine: &Machine) {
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

    /// A recording gets the call stack alone, and never the copy that it was worked out from.
    fn add_call_graph(&mut self, call_graph: CallGraph, arch: Arch) {
        self.user_stack = match call_graph {
            CallGraph::FramePointers => TOP_OF_STACK,
            CallGraph::Dwarf(bytes) => bytes,
            CallGraph::Lbr => 0,
        };
        self.recorded.sample_type |= SampleType::CALLCHAIN;
        let from_hardware = call_graph == CallGraph::Lbr;
        (self.recorded.flags).set(AttrFlags::EXCLUDE_CALLCHAIN_USER, from_hardware);
        for Group { leader, .. } in &mut self.groups {
            // eBPF reads stacks for the wanted samples only, so the kernel is not asked to. But it
            // refuses such a program on a precise event, unless that has the whole call chain.
            if self.pass_through || leader.precise_ip() != 0 {
                leader.sample_type |= SampleType::CALLCHAIN;
            }
            leader
                .flags
                .set(AttrFlags::EXCLUDE_CALLCHAIN_USER, self.pass_through);
            if self.pass_through && !from_hardware {
                leader.sample_type |= SampleType::STACK_USER;
                leader.sample_stack_user = self.user_stack.min(MOST_COPIED_BY_KERNEL);
            }
        }
        if self.pass_through && !from_hardware {
            registers::add_general(self, arch);
        }
    }
}

impl Group {
    /// Whether these are the events for `cpu`.
    pub(crate) fn serves(&self, cpu: Cpu) -> bool {
        self.cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu))
    }
}

/// Opens the simplest event. If even that is refused, the cause is permission and not the hardware.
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

fn without_branches(request: &Request, machine: &Machine, trials: &dyn Trials) -> Result<Plan> {
    let cores = machine.core_pmus();
    let samples = |pmu: &&Pmu| can_sample(pmu, machine, trials);
    let counts_cycles = !cores.is_empty() && cores.iter().all(samples);
    let default = EventSpec::named(if counts_cycles { "cycles" } else { "cpu-clock" });
    let event = request.event.as_ref().unwrap_or(&default);
    let mut plan = Plan::untried(event, request.rate, machine)?;
    // AMD gives precise events to IBS, which refuses `exclude_guest`. A plan with branches must not
    // retry like this: IBS records none, and Linux 6.1 opens the event all the same.
    if event.is_precise() && plan.check(machine, trials, Into::into).is_err() {
        plan.change(|attr| attr.flags -= AttrFlags::EXCLUDE_GUEST);
    }
    plan.check_event(event, machine, trials)?;
    Ok(plan)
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
        (Err(Missing::BranchStack), _) if trials.has_quirk(Quirk::BrsHasNoDriver) => Err(
            "this kernel lacks the driver for the CPU's branch sampling \
                 (CONFIG_PERF_EVENTS_AMD_BRS)"
                .into(),
        ),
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
