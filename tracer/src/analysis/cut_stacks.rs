//! How many call stacks were cut short, where, and what would make them whole.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::process::{Place, Symbolizer};
use crate::profile::TrustCounts;
use crate::unwind;

/// The text tells of cut stacks from this share on, if there are so many. Every program has a few,
/// from its start and its end.
const LEAST_SHARE: f64 = 0.05;
const LEAST_STACKS: u64 = 10;

/// The call stacks that do not reach their thread's entry.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct CutStacks {
    /// Their share of all call stacks, from 0 to 1.
    pub share: f64,
    /// Where most of them end, and the cure. It is given only if there are many. Untrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

impl CutStacks {
    pub(super) fn new(counts: &TrustCounts, symbolizer: &Symbolizer) -> Option<Self> {
        let cut: u64 = counts.cut_stacks.values().sum();
        let share = cut as f64 / counts.stacks as f64;
        let mut by_binary = BTreeMap::<_, (u64, Option<(u64, Place)>)>::new();
        for (site, &count) in &counts.cut_stacks {
            let (sum, commonest) = by_binary
                .entry(site.place().map(|it| it.binary))
                .or_default();
            (*sum, *commonest) = (
                *sum + count,
                site.place().map(|it| (count, it)).max(*commonest),
            );
        }
        let place = by_binary.into_values().max()?.1.map(|it| it.1);
        let are_many = share >= LEAST_SHARE && cut >= LEAST_STACKS;
        let advice = are_many.then(|| advice(place, symbolizer));
        (cut != 0).then_some(Self { share, advice })
    }
}

fn advice(place: Option<Place>, symbolizer: &Symbolizer) -> String {
    let Some(place) = place else {
        return "most end outside all known code".into();
    };
    let binary = symbolizer.binary(place.binary);
    let has = |name: &str| {
        symbolizer
            .binaries()
            .any(|it| it.short_name().starts_with(name))
    };
    let cure = if unwind::has_rule(symbolizer, place) {
        "record with tracer's -g, or with --call-graph dwarf,2M if the stacks are very large"
    } else if !binary.is_generated() && binary.arch().is_err() {
        "its file was not found; record with tracer's -g, which unwinds while the program runs"
    } else if !binary.is_generated() {
        "it has no unwind rules there; build it with -fasynchronous-unwind-tables"
    } else if has("libjvm") {
        "run the JVM with -XX:+PreserveFramePointer"
    } else if has("python") || has("libpython") {
        "run Python 3.13 or later with -X perf_jit, and not with -X perf"
    } else {
        "its runtime has to keep frame pointers, or write unwind rules to a jitdump"
    };
    match binary.is_generated() {
        true => format!("most end in generated code: {cure}"),
        false => format!("most end in {}: {cure}", binary.short_name()),
    }
}
