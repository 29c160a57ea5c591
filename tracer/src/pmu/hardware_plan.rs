//! Plans a capture from branch hardware: chooses the event, and where each filter acts.

use anyhow::{Context, Result, anyhow, bail, ensure};
use tracer_common::branch::MAX_DEPTH;
use tracer_common::filter::BranchFilter;

use super::branch_hardware::DEFAULT_PERIOD;
use super::{
    BranchHardware, BranchRequest, BranchTypes, EventSpec, Family, Machine, Plan, Quirk, Rate,
    Request, Stage, Trials,
};
use crate::abi::attr::{Attr, AttrFlags, BranchSampleType as Bits, SampleType};
use crate::model::{BranchCounters, Source, StackKind};

pub(super) fn plan(
    request: &Request,
    branches: &BranchRequest,
    all: &[BranchHardware],
    machine: &Machine,
    trials: &dyn Trials,
) -> Result<Plan> {
    // All cores of a hybrid CPU get the same request, so only the names that all take can be used.
    let accepted = all.iter().fold(Bits::all(), |bits, it| bits & it.accepts.0);
    let hardware = BranchHardware {
        accepts: BranchTypes(accepted),
        ..all[0].clone()
    };
    let name = hardware.family.name();
    check_recorded(branches, hardware.family)?;

    let event = request.event.as_ref().unwrap_or(&hardware.event);
    ensure!(
        !event.is_precise() || !matches!(hardware.family, Family::AmdLbrV2 | Family::AmdBrs),
        "{name} gives no branches with `{event}`, because AMD takes precise samples with IBS: \
         drop the `p`"
    );
    let user_only = trials.has_quirk(Quirk::LbrDoesNotFreeze);
    if user_only {
        refuse_kernel_branches(branches, event)?;
    }
    let mut plan = Plan::plain(event, rate(request.rate, &hardware)?, machine, trials)?;
    plan.info.source = Some(Source::Hardware);
    plan.reason = Some(hardware.to_string());
    plan.depth = depth(branches.depth, all)?;
    plan.info.stack = match branches.types.0.contains(Bits::CALL_STACK) {
        true => StackKind::CallStack,
        false if branches.selection.breaks_ranges() => StackKind::Filtered,
        false => StackKind::Consecutive,
    };

    plan.change(|attr| {
        attr.sample_type |= SampleType::BRANCH_STACK;
        attr.branch_sample_type = Bits::ANY;
    });
    plan.check(machine, trials, |_| match hardware.family {
        Family::AmdBrs => {
            anyhow!("{name} samples only on the event branch-brs: leave out -e {event}")
        }
        _ => anyhow!("{name} gives no branch stack with `{event}`: try -e cycles"),
    })?;
    place_filters(&mut plan, branches, &hardware)?;
    if user_only {
        plan.change(|attr| attr.branch_sample_type |= Bits::USER);
    }
    plan.check(machine, trials, |_| {
        anyhow!(
            "{name} takes each of -j {} alone, but not all together",
            branches.types
        )
    })?;
    add_counters(&mut plan, branches, event, all, machine, trials)?;
    Ok(plan)
}

/// Refuses a request for kernel branches on a CPU with [`Quirk::LbrDoesNotFreeze`].
fn refuse_kernel_branches(branches: &BranchRequest, event: &EventSpec) -> Result<()> {
    let cause = "this CPU does not freeze its LBR on an interrupt, so its kernel branches would \
                 be the interrupt handler's";
    let asked = BranchTypes(branches.types.0 & (Bits::KERNEL | Bits::HV));
    ensure!(asked.0.is_empty(), "{cause}: drop `{asked}` from -j");
    ensure!(
        !event.is_kernel_only() || branches.types.0.contains(Bits::USER),
        "{cause}: drop the `k` from -e {event}"
    );
    Ok(())
}

/// Refuses a filter on data that this design never records, which would leave nothing.
fn check_recorded(branches: &BranchRequest, family: Family) -> Result<()> {
    let (filter, name) = (branches.selection.filter, family.name());
    let lacks_cycles = matches!(family, Family::AmdLbrV2 | Family::AmdBrs);
    ensure!(
        filter.min_cycles == 0 || !lacks_cycles,
        "{name} records no cycles: drop --min-cycles"
    );
    let no_cycles = branches.types.0.contains(Bits::NO_CYCLES);
    ensure!(
        filter.min_cycles == 0 || !no_cycles,
        "--min-cycles needs cycles: drop -j no_cycles"
    );
    if filter.conditions & BranchFilter::MISPREDICTED != 0 {
        ensure!(
            family != Family::AmdBrs,
            "{name} records no predictions: drop --mispredicted"
        );
        let no_flags = branches.types.0.contains(Bits::NO_FLAGS);
        ensure!(
            !no_flags,
            "--mispredicted needs the flags: drop -j no_flags"
        );
    }
    Ok(())
}

fn rate(asked: Option<Rate>, hardware: &BranchHardware) -> Result<Option<Rate>> {
    if hardware.family != Family::AmdBrs {
        return Ok(asked);
    }
    let depth = hardware.pmu.depth.unwrap_or(0);
    match asked.unwrap_or(Rate::Period(DEFAULT_PERIOD)) {
        Rate::Frequency(_) => bail!(
            "AMD BRS has no frequency mode, only a fixed period in taken branches: use -c \
             {DEFAULT_PERIOD} in place of -F"
        ),
        Rate::Period(period) if period <= depth.into() => {
            bail!("AMD BRS needs a period above its depth of {depth}: raise -c")
        }
        rate => Ok(Some(rate)),
    }
}

fn depth(asked: Option<u32>, all: &[BranchHardware]) -> Result<u32> {
    let most = all
        .iter()
        .filter_map(|it| it.pmu.depth)
        .max()
        .unwrap_or(u32::MAX);
    let depth = asked.unwrap_or(most.min(MAX_DEPTH as u32));
    ensure!(
        depth <= most,
        "{} holds {most} branches: lower --depth, or use --source lookahead",
        all[0].family.name()
    );
    Ok(depth)
}

/// Decides where each group of `-j` names acts: kinds, privilege levels and transactions. The
/// hardware gets a group only if it takes every name in it, and otherwise software gets the group.
fn place_filters(
    plan: &mut Plan,
    branches: &BranchRequest,
    hardware: &BranchHardware,
) -> Result<()> {
    let (mut asked, accepted) = (branches.types.0 - Bits::COUNTERS, hardware.accepts.0);
    if asked.contains(Bits::ANY) {
        asked -= BranchTypes::KINDS;
    }
    // Software can tell kinds from the code and user from kernel by address, but nothing else.
    let replaceable = (BranchTypes::KINDS - Bits::ABORT_TX) | Bits::USER | Bits::KERNEL;
    let refused = asked - accepted - replaceable - Bits::TYPE_SAVE;
    if !refused.is_empty() {
        let lack = match refused {
            _ if refused.contains(Bits::CALL_STACK) => "has no call-stack mode",
            _ if refused.intersects(BranchTypes::TRANSACTIONS) => "knows no transactions",
            _ => "has no such option",
        };
        let (name, refused) = (hardware.family.name(), BranchTypes(refused));
        bail!(
            "{name} {lack}: drop `{refused}`; it takes -j {}",
            hardware.accepts
        );
    }

    let (mut given, mut left) = (asked & accepted, Bits::empty());
    let transactions = Bits::IN_TX | Bits::NO_TX;
    for group in [BranchTypes::KINDS, BranchTypes::PRIVILEGE, transactions] {
        let names = asked & group;
        let stage = if accepted.contains(names) {
            Stage::Hardware
        } else {
            (given, left) = (given - names, left | names);
            match group == BranchTypes::KINDS {
                true if !accepted.contains(Bits::TYPE_SAVE) => Stage::UserSpace,
                needs_types => {
                    given.set(
                        Bits::TYPE_SAVE,
                        needs_types || given.contains(Bits::TYPE_SAVE),
                    );
                    Stage::Ebpf
                }
            }
        };
        if !names.is_empty() {
            plan.filters
                .push((format!("-j {}", BranchTypes(names)), stage));
        }
    }
    plan.change(|attr| attr.branch_sample_type = BranchTypes(given).completed());

    let (all, left) = (branches.selection.filter, BranchTypes(left).filter());
    let conditions = all.conditions & BranchFilter::MISPREDICTED | left.conditions;
    plan.software = branches.selection.clone();
    plan.software.filter = BranchFilter {
        kinds: left.kinds,
        conditions,
        ..all
    };
    plan.list_own_filters();
    Ok(())
}

fn add_counters(
    plan: &mut Plan,
    branches: &BranchRequest,
    sampled: &EventSpec,
    all: &[BranchHardware],
    machine: &Machine,
    trials: &dyn Trials,
) -> Result<()> {
    // As in perf, `-j counter` counts the sampled event itself.
    let counts_itself = branches.types.0.contains(Bits::COUNTERS);
    let counted = counts_itself
        .then_some(sampled)
        .into_iter()
        .chain(&branches.counters);
    let events: Vec<_> = counted.map(EventSpec::to_string).collect();
    if events.is_empty() {
        return Ok(());
    }
    ensure!(
        plan.info.stack != StackKind::CallStack,
        "call-stack mode has no branch counters"
    );
    if counts_itself {
        plan.change(|attr| attr.branch_sample_type |= Bits::COUNTERS);
    }
    plan.recorded.branch_sample_type |= Bits::COUNTERS;
    for (group, hardware) in plan.groups.iter_mut().filter_map(|group| {
        all.iter()
            .find(|it| it.pmu.name == group.pmu)
            .map(|hardware| (group, hardware))
    }) {
        let name = hardware.family.name();
        let fields = hardware.pmu.counters.with_context(|| {
            format!("this {name} has no branch counters, which need Intel Sierra Forest or later and Linux 6.8")
        })?;
        let (asked, most) = (events.len(), fields.count);
        ensure!(
            asked <= most as usize,
            "this {name} counts {most} events for each branch, not {asked}"
        );
        plan.info.counters = Some(BranchCounters {
            events: events.clone(),
            width: fields.width,
        });
        for event in &branches.counters {
            ensure!(
                !event.is_software(),
                "branch counters count hardware events, not `{event}`"
            );
            event.pmus(machine)?;
            let counting = event.attr(Some(hardware.pmu), machine)?;
            group.members.push(Attr {
                flags: counting.flags | AttrFlags::USE_CLOCKID | AttrFlags::EXCLUDE_GUEST,
                clockid: group.leader.clockid,
                sample_type: SampleType::BRANCH_STACK,
                // Intel allows a group one LBR configuration. A member that asks for anything
                // besides counters brings its own, which may differ from the leader's.
                branch_sample_type: Bits::COUNTERS,
                ..counting
            });
        }
    }
    plan.check(machine, trials, |_| {
        anyhow!(
            "it cannot count {} for each branch: try fewer or other events",
            events.join(", ")
        )
    })
}
