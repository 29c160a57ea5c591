//! Folded stacks, which flame graph tools read: `thread;outermost;...;innermost VALUE`.
//!
//! A stripped function is `BINARY+0xADDRESS`, and other code without a symbol is `[BINARY]`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::analysis::{Label, StackNamer};
use crate::model::Printable;
use crate::profile::{Measure, Profile};

/// Writes one line for each distinct series of names, in order, with its value in `measure`.
pub(crate) fn write(
    profile: &Profile,
    namer: &mut StackNamer,
    measure: Measure,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut lines = BTreeMap::<String, u64>::new();
    for stack in namer.fold(profile) {
        let names = Vec::from_iter(stack.labels.iter().map(escape)).join(";");
        let value = lines.entry(names).or_default();
        *value = value.saturating_add(measure.of(stack.weight));
    }
    (lines.iter()).try_for_each(|(names, value)| writeln!(out, "{names} {value}"))
}

/// The measure for a profile that was merged from several recordings. Counts of samples compare
/// only if all samples have one period. Otherwise the periods are added, if they have one unit.
pub(crate) fn measure_for_merged(profile: &Profile) -> Measure {
    let mut periods = profile.stacks.iter().map(|stack| {
        let weight = stack.weight;
        weight.period as f64 / weight.samples as f64
    });
    let first = periods.next();
    match periods.all(|period| Some(period) == first) {
        true => Measure::Samples,
        false => Measure::for_events(profile.totals.events.iter().map(|event| &*event.info)),
    }
}

/// The format has no quoting, so a name must hold no line break and no semicolon (`[u8; 4]`).
fn escape(label: &Label) -> String {
    Printable(&label.name).to_string().replace(';', ":")
}
