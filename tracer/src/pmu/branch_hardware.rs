//! Finds out by trial what a PMU's branch recorder can do.

use std::fmt;

use super::{BranchTypes, Cpu, EventSpec, Machine, Pmu, Quirk, Trials};
use crate::abi::attr::{Attr, AttrFlags, BranchSampleType as Bits, SampleType};
use crate::model::Arch;

/// AMD's BRS needs a period above its depth. This one is also a prime, so that samples do not fall
/// in step with a loop.
pub(super) const DEFAULT_PERIOD: u64 = 1_000_003;

const BRS_EVENT: &str = "branch-brs";

/// The designs that tracer knows the limits of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    /// Intel's LBR and architectural LBR.
    IntelLbr,
    /// AMD's LBR v2, from Zen 4 on.
    AmdLbrV2,
    /// AMD's branch sampling, in Zen 3.
    AmdBrs,
    /// Arm's branch record buffer.
    ArmBrbe,
    /// Any other.
    Unknown,
}

impl Family {
    /// The name that messages use.
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::IntelLbr => "Intel LBR",
            Self::AmdLbrV2 => "AMD LBR v2",
            Self::AmdBrs => "AMD BRS",
            Self::ArmBrbe => "Arm BRBE",
            Self::Unknown => "generic branch hardware",
        }
    }
}

/// Why a machine has no branch stacks to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Missing {
    /// There is no PMU.
    Pmu,
    /// The PMU counts, but does not interrupt.
    Sampling,
    /// The PMU samples, but without branches.
    BranchStack,
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pmu => "this machine has no PMU",
            Self::Sampling => "this machine's PMU cannot take samples",
            Self::BranchStack => "this machine's PMU records no branch stacks",
        })
    }
}

/// One core PMU's branch recorder.
#[derive(Clone, Debug)]
pub(crate) struct BranchHardware<'a> {
    /// The PMU.
    pub pmu: &'a Pmu,
    /// Its design.
    pub family: Family,
    /// The event to sample on, unless the user names another.
    pub event: EventSpec,
    /// The `-j` names that it takes.
    pub accepts: BranchTypes,
}

impl<'a> BranchHardware<'a> {
    /// The recorder of each core PMU, if they all have one.
    pub(crate) fn probe_all(
        machine: &'a Machine,
        trials: &dyn Trials,
    ) -> Result<Vec<Self>, Missing> {
        let pmus = machine.core_pmus();
        if pmus.is_empty() {
            return Err(Missing::Pmu);
        }
        pmus.into_iter()
            .map(|pmu| Self::probe(pmu, machine, trials))
            .collect()
    }

    /// The recorder of one core PMU.
    pub(crate) fn probe(
        pmu: &'a Pmu,
        machine: &Machine,
        trials: &dyn Trials,
    ) -> Result<Self, Missing> {
        let is_brs = pmu.events.contains_key(BRS_EVENT);
        let event = EventSpec::named(if is_brs { BRS_EVENT } else { "cycles" });
        let (plain, cpu) = trial_event(&event, pmu, machine).ok_or(Missing::Sampling)?;
        let takes = |branch_sample_type| {
            let attr = Attr {
                sample_type: SampleType::BRANCH_STACK,
                branch_sample_type,
                ..plain
            };
            trials.open(&attr, &[], cpu).is_ok()
        };
        if !takes(Bits::ANY) {
            let samples = can_sample(pmu, machine, trials);
            return Err(if samples {
                Missing::BranchStack
            } else {
                Missing::Sampling
            });
        }
        let names = BranchTypes(Bits::all()).names().map(|(_, bit)| bit);
        let mut accepted: Bits = names
            .filter(|bit| takes(BranchTypes(*bit).completed()))
            .collect();
        let filters = accepted.contains(Bits::COND);
        let family = match machine.arch {
            _ if is_brs => Family::AmdBrs,
            Arch::Arm64 if filters => Family::ArmBrbe,
            Arch::X86_64 if filters && accepted.contains(Bits::NO_CYCLES) => Family::IntelLbr,
            Arch::X86_64 if filters && !accepted.intersects(BranchTypes::TRANSACTIONS) => {
                Family::AmdLbrV2
            }
            _ => Family::Unknown,
        };
        if family == Family::AmdLbrV2 && trials.has_quirk(Quirk::LbrDoesNotFreeze) {
            accepted -= Bits::KERNEL | Bits::HV;
        }
        Ok(Self {
            pmu,
            family,
            event,
            accepts: BranchTypes(accepted),
        })
    }
}

/// Whether `pmu` can interrupt on `cycles`.
pub(super) fn can_sample(pmu: &Pmu, machine: &Machine, trials: &dyn Trials) -> bool {
    trial_event(&EventSpec::named("cycles"), pmu, machine)
        .is_some_and(|(attr, cpu)| trials.open(&attr, &[], cpu).is_ok())
}

fn trial_event(event: &EventSpec, pmu: &Pmu, machine: &Machine) -> Option<(Attr, Cpu)> {
    let mut attr = event.attr(Some(pmu), machine).ok()?;
    attr.flags |= AttrFlags::DISABLED | AttrFlags::EXCLUDE_GUEST;
    attr.sample_period = DEFAULT_PERIOD;
    Some((attr, machine.first_cpu(Some(pmu))?))
}

impl fmt::Display for BranchHardware<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.family.name())?;
        self.pmu
            .depth
            .map_or(Ok(()), |depth| write!(f, ", {depth} deep"))
    }
}
