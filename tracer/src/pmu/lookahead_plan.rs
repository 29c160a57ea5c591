//! Plans a capture by look-ahead, and refuses the options that need branch hardware.

use anyhow::{Result, bail, ensure};
use tracer_common::filter::BranchFilter;
use tracer_common::lookahead::{
    DEFAULT_DEPTH, DEFAULT_FREQUENCY, MAX_INSTRUCTIONS_PER_SECOND, instruction_budget,
};

use super::{BranchRequest, BranchTypes, EventSpec, Machine, Plan, Rate, Request, Stage, Trials};
use crate::abi::attr::{AttrFlags, BranchSampleType as Bits, SampleType};
use crate::model::{Arch, Source, StackKind};

const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

pub(super) fn plan(
    request: &Request,
    branches: &BranchRequest,
    reason: String,
    machine: &Machine,
    trials: &dyn Trials,
) -> Result<Plan> {
    ensure!(
        matches!(machine.arch, Arch::X86_64 | Arch::Arm64),
        "{reason}, and look-ahead is for x86-64 and arm64 only"
    );
    if let Some((option, lack)) = needs_hardware(branches) {
        bail!("{option} needs branch hardware: look-ahead {lack}, and is in use because {reason}");
    }
    let event = request
        .event
        .clone()
        .unwrap_or_else(|| EventSpec::named("cpu-clock"));
    // A software event such as a page fault fires in the midst of the kernel's work for the thread.
    ensure!(
        event.is_clock() || !event.is_software(),
        "look-ahead samples on a clock or on an event of the PMU, and is in use because {reason}: leave out -e {event}"
    );
    ensure!(
        !event.is_precise(),
        "look-ahead needs the registers of the moment of the interrupt, which a precise event replaces, and is in use because {reason}: drop `:p`"
    );
    let depth = branches.depth.unwrap_or(DEFAULT_DEPTH);
    let default = Rate::Frequency(u64::from(DEFAULT_FREQUENCY).min(machine.max_frequency));
    let rate = request.rate.unwrap_or(default);
    match rate {
        Rate::Frequency(frequency) => check_cost(frequency, depth)?,
        Rate::Period(nanoseconds) if event.is_clock() => {
            check_cost(NANOSECONDS_PER_SECOND.div_ceil(nanoseconds.max(1)), depth)?;
        }
        // How often this fires is not known yet, so the eBPF program keeps to the cap by itself.
        Rate::Period(_) => {}
    }

    let mut plan = Plan::plain(&event, Some(rate), machine, trials)?;
    let levels = levels(branches.types, plan.recorded.flags, machine)?;
    // Traces of the kernel learn from samples in user code, so eBPF drops those instead.
    (plan.groups.iter_mut()).for_each(|it| it.leader.flags -= AttrFlags::EXCLUDE_USER);
    plan.recorded.sample_type |= SampleType::BRANCH_STACK;
    plan.recorded.branch_sample_type = Bits::ANY | levels | Bits::TYPE_SAVE;
    plan.info.source = Some(Source::Lookahead);
    if branches.selection.breaks_ranges() {
        plan.info.stack = StackKind::Filtered;
    }
    plan.depth = depth;
    // arm64 has no tracepoint at which a thread's vector registers are in memory.
    plan.retraces =
        !branches.no_retrace && machine.arch == Arch::X86_64 && levels.contains(Bits::USER);
    plan.reason = Some(reason);
    plan.software = branches.selection.clone();
    // A trace stays on its sample's side, so `-j u` or `-j k` as a filter would only drop the samples
    // that have no branches. They are kept, as with branch hardware, since they show how much time the
    // branches do not explain.
    plan.software.filter.conditions &= !(BranchFilter::USER | BranchFilter::KERNEL);
    let mut of_types = branches.types.filter();
    of_types.conditions &= !(BranchFilter::USER | BranchFilter::KERNEL);
    if !of_types.is_empty() {
        plan.filters
            .push((format!("-j {}", branches.types), Stage::Ebpf));
    }
    plan.list_own_filters();
    Ok(plan)
}

/// The privilege levels whose code is followed: those that `-j` names, or else those of the event.
fn levels(types: BranchTypes, event: AttrFlags, machine: &Machine) -> Result<Bits> {
    let mut sampled = Bits::USER | Bits::KERNEL;
    sampled.set(Bits::USER, !event.contains(AttrFlags::EXCLUDE_USER));
    sampled.set(Bits::KERNEL, !event.contains(AttrFlags::EXCLUDE_KERNEL));
    let asked = types.0 & (Bits::USER | Bits::KERNEL);
    let mut levels = if asked.is_empty() {
        sampled
    } else {
        asked & sampled
    };
    ensure!(
        !levels.is_empty(),
        "look-ahead follows the code that a sample lands in, and the event takes none there: \
         drop -j {}, or the event's `:u` or `:k`",
        BranchTypes(asked)
    );
    let obstacle = match machine.arch {
        Arch::X86_64 if machine.shows_kernel_addresses => return Ok(levels),
        Arch::X86_64 => {
            "the kernel's addresses are hidden, and seeing them needs root or CAP_SYSLOG, and \
             kernel.kptr_restrict below 2"
        }
        _ => "look-ahead follows user code only on this architecture",
    };
    levels -= Bits::KERNEL;
    ensure!(
        !levels.is_empty() && !asked.contains(Bits::KERNEL),
        "{obstacle}: drop the `k`"
    );
    Ok(levels)
}

/// The first option that look-ahead cannot serve, and the reason.
fn needs_hardware(branches: &BranchRequest) -> Option<(String, &'static str)> {
    let filter = branches.selection.filter;
    let flags = [
        (
            filter.conditions & BranchFilter::MISPREDICTED != 0,
            "--mispredicted",
            "sees no predictions",
        ),
        (filter.min_cycles != 0, "--min-cycles", "counts no cycles"),
        (
            !branches.counters.is_empty(),
            "--branch-counters",
            "counts no events",
        ),
    ];
    let types = [
        (
            Bits::HV | Bits::PRIV_SAVE,
            "follows user and kernel code only, and records no privilege level",
        ),
        (BranchTypes::TRANSACTIONS, "sees no transactions"),
        (
            Bits::CALL_STACK,
            "keeps no call stack (--call-graph fp and dwarf work)",
        ),
        (Bits::COUNTERS, "counts no events"),
        (Bits::HW_INDEX, "has no hardware index"),
    ];
    let flag = flags.into_iter().find(|(given, ..)| *given);
    flag.map(|(_, flag, lack)| (flag.to_owned(), lack))
        .or_else(|| {
            let (bits, lack) = types
                .into_iter()
                .find(|(bits, _)| branches.types.0.intersects(*bits))?;
            Some((format!("-j {}", BranchTypes(branches.types.0 & bits)), lack))
        })
}

fn check_cost(frequency: u64, depth: u32) -> Result<()> {
    let budget = instruction_budget(depth);
    let most = MAX_INSTRUCTIONS_PER_SECOND / u64::from(budget);
    ensure!(
        frequency <= most,
        "{frequency} samples a second of up to {budget} instructions each is past look-ahead's cap \
         of {MAX_INSTRUCTIONS_PER_SECOND} instructions a second: use -F {most} or less, or a \
         smaller --depth"
    );
    Ok(())
}
