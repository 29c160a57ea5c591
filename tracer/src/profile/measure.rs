//! Decides how the samples of several events or recordings can be added up.

use super::Weight;
use crate::model::{EventInfo, Unit};

/// Which part of a [`Weight`] to add up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub(crate) enum Measure {
    /// Every sample counts the same.
    Samples,
    /// A sample counts as much as its period, so that recordings of different rates can be merged.
    Period,
}

impl Measure {
    /// The measure for the samples of these events. Periods are used if they all have one unit.
    pub(crate) fn for_events<'a>(events: impl IntoIterator<Item = &'a EventInfo>) -> Self {
        let mut units = events.into_iter().map(Unit::of);
        let first = units.next();
        match units.all(|unit| Some(unit) == first) {
            true => Self::Period,
            false => Self::Samples,
        }
    }

    /// The part of `weight` that this measure takes.
    pub(crate) fn of(self, weight: Weight) -> u64 {
        match self {
            Self::Samples => weight.samples,
            Self::Period => weight.period,
        }
    }
}
