//! What the user's filters apply to: each branch, or the place where a sample landed.

use tracer_common::filter::BranchFilter;

use crate::model::{Mode, Sample};

/// What the filters that name code (`--dso`, `--symbol`, `--range`, `-j u` and `-j k`) apply to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub(crate) enum FilterTarget {
    /// A branch stays if one of its ends is in that code. A sample stays if any branch does.
    #[default]
    Branches,
    /// A sample stays if it landed in that code. It keeps all of its branches.
    Samples,
    /// Branches are filtered as for `Branches`, and a sample stays by either rule. One that stays
    /// only for its branches is [marked](crate::model::Sample::landed_outside_filters).
    Both,
}

impl FilterTarget {
    /// Whether a sample needs branches to pass `filter`.
    pub(crate) fn needs_branches(self, filter: &BranchFilter) -> bool {
        match self {
            Self::Branches => !filter.is_empty(),
            Self::Samples | Self::Both => !branch_conditions(filter).is_empty(),
        }
    }
}

/// The part of a filter that only a branch can meet: its kind, cycles and flags.
pub(super) fn branch_conditions(filter: &BranchFilter) -> BranchFilter {
    BranchFilter {
        kinds: filter.kinds,
        min_cycles: filter.min_cycles,
        conditions: filter.conditions & !(BranchFilter::USER | BranchFilter::KERNEL),
        ..BranchFilter::default()
    }
}

/// Whether a sample landed in the filter's range of addresses, and at its privilege level.
pub(super) fn landed_within(filter: &BranchFilter, sample: &Sample) -> bool {
    let excluding_condition = match sample.mode {
        Some(Mode::User | Mode::GuestUser) => BranchFilter::KERNEL,
        Some(Mode::Kernel | Mode::GuestKernel | Mode::Hypervisor) => BranchFilter::USER,
        None => BranchFilter::USER | BranchFilter::KERNEL,
    };
    let range = filter.range_start..filter.range_end;
    filter.conditions & excluding_condition == 0
        && (range.end.0 == 0 || sample.ip.is_some_and(|ip| range.contains(&ip)))
}
