//! How the command line spells the orders of a report.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::analysis::report::Sort;

impl ValueEnum for Sort {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Count, Self::Mispredicts, Self::Cycles]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Count => PossibleValue::new("count").help("How often it ran"),
            Self::Mispredicts => PossibleValue::new("mispredicts")
                .aliases(["mispredicted", "mispredict"])
                .help("How often it was mispredicted"),
            Self::Cycles => PossibleValue::new("cycles").help("The cycles that it took in all"),
            Self::Total => PossibleValue::new("total").help("A function's time with its callees"),
        })
    }
}

/// The orders of `tracer report`, which has views that `top` does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReportOrder {
    By(Sort),
    /// It differs from the count only in `--by type`, which can count loads and stores.
    Samples,
}

impl ReportOrder {
    pub(crate) const DEFAULT: Self = Self::By(Sort::Count);

    pub(crate) fn is_total(self) -> bool {
        self == Self::By(Sort::Total)
    }

    /// The order of a view whose count is of samples, or that has no samples.
    pub(crate) fn sort(self) -> Sort {
        match self {
            Self::By(sort) => sort,
            Self::Samples => Sort::Count,
        }
    }
}

impl ValueEnum for ReportOrder {
    fn value_variants<'a>() -> &'a [Self] {
        &[
            Self::By(Sort::Count),
            Self::By(Sort::Total),
            Self::Samples,
            Self::By(Sort::Mispredicts),
            Self::By(Sort::Cycles),
        ]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Self::By(sort) => sort.to_possible_value(),
            Self::Samples => {
                let value = PossibleValue::new("samples").alias("sample");
                Some(value.help("The samples that landed in it, even where accesses are counted"))
            }
        }
    }
}
