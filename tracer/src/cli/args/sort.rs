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
        })
    }
}
