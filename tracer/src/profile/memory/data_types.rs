//! Adds a profile's samples up by the data that their instructions load or store.

use std::collections::BTreeMap;

use crate::datatypes::{Access, DataTypes, Unknown};
use crate::process::Symbolizer;
use crate::profile::{Hit, Profile, Weight};

/// A sample of these events names the instruction that caused it, although the kernel does not flag
/// it as exact.
const FAULT_EVENTS: [&str; 6] = [
    "faults",
    "page-faults",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
];

/// The samples of a profile, by the data that they touched or by the reason why that is unknown.
#[derive(Clone, Debug, Default)]
pub(crate) struct TypeProfile {
    /// The samples whose data is known, by their index into
    /// [`Totals::events`](crate::profile::Totals::events) and by that data.
    pub touched: BTreeMap<(usize, Access), Weight>,
    /// How many samples have each reason for unknown data.
    pub unknown: BTreeMap<Unknown, u64>,
    /// How many samples were charged to the instruction that they name.
    pub precise: u64,
    /// How many were charged to the instruction that ran before the one that they name.
    pub imprecise: u64,
}

impl TypeProfile {
    /// Analyses the functions that the samples landed in.
    pub(crate) fn new(profile: &Profile, symbolizer: &Symbolizer) -> Self {
        let (mut sums, mut types) = (Self::default(), DataTypes::default());
        for hit in &profile.hits {
            let (count, look_up): (_, fn(&mut _, &_, _) -> _) = match is_precise(hit, profile) {
                true => (&mut sums.precise, DataTypes::at),
                false => (&mut sums.imprecise, DataTypes::before),
            };
            *count += hit.weight.samples;
            let place = hit.site.place().ok_or(Unknown::NoCode);
            match place.and_then(|it| look_up(&mut types, symbolizer.binary(it.binary), it.offset))
            {
                Ok(access) => *sums.touched.entry((hit.event, access)).or_default() += hit.weight,
                Err(why) => *sums.unknown.entry(why).or_default() += hit.weight.samples,
            }
        }
        let without_ip = profile.totals.samples() - sums.precise - sums.imprecise;
        if without_ip != 0 {
            *sums.unknown.entry(Unknown::NoCode).or_default() += without_ip;
        }
        sums
    }
}

fn is_precise(hit: &Hit, profile: &Profile) -> bool {
    let mut words = profile.totals.events[hit.event].info.name.split([':', '/']);
    hit.exact
        || words
            .next()
            .is_some_and(|name| FAULT_EVENTS.contains(&name))
}
