//! Finds who calls a function, from the recorded branches and from call stacks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::Function;
use crate::analysis::CallGraph;
use crate::model::BranchKind::{Call, Cond, CondCall, IndCall, IndJump, Jump};
use crate::process::Symbolizer;
use crate::profile::{Edge, Profile, Site};

/// One function that calls another.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub(crate) struct Caller {
    /// Its start, or an address that is in no known function.
    pub function: Site,
    /// A place in the call instruction that it used most.
    pub call_site: Site,
    /// Its recorded calls, with tail calls and those through a PLT stub.
    pub calls: Portion,
    /// The samples whose call stacks show it calling the function.
    pub samples: Portion,
}

/// A count, and its part of all calls to the function or of all samples that have it on the stack.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Portion {
    /// How many.
    pub count: u64,
    /// From 0 to 1.
    pub share: f64,
}

/// Samples first, so that those decide the order where there are any.
type Counts = (u64, u64);

/// The callers of `function`, hottest first.
pub(crate) fn callers(
    profile: &Profile,
    symbolizer: &Symbolizer,
    function: Function,
) -> Vec<Caller> {
    let mut sites = BTreeMap::<Site, Counts>::new();
    for edge in calls_to(profile, function) {
        // A stub leads to one function only, so all calls to it are calls to that function.
        let stub = stub_at(symbolizer, edge.from).filter(|&stub| stub != function);
        for edge in stub.map_or(vec![edge], |stub| calls_to(profile, stub).collect()) {
            sites.entry(edge.from).or_default().1 += edge.tally.count;
        }
    }
    let callee = Site::from(function.start);
    let graph = CallGraph::new(&profile.stacks, |site| [site.function(symbolizer)]);
    let incoming = graph.calls.iter().filter(|(ends, _)| ends[1] == callee);
    for (&site, samples) in incoming.flat_map(|(_, call)| &call.sites) {
        sites.entry(site).or_default().0 += samples;
    }

    let all_samples = graph.total(&callee).samples;
    let all_calls: u64 = sites.values().map(|counts| counts.1).sum();
    let portion = |count: u64, all: u64| Portion {
        count,
        share: count as f64 / all.max(1) as f64,
    };
    let mut by_function = BTreeMap::<Site, BTreeSet<(Counts, Site)>>::new();
    for (site, counts) in sites {
        let of_function = by_function.entry(site.function(symbolizer)).or_default();
        of_function.insert((counts, site));
    }
    let mut callers = Vec::from_iter(by_function.into_iter().map(|(function, sites)| Caller {
        function,
        call_site: sites.last().map_or(function, |hottest| hottest.1),
        samples: portion(sites.iter().map(|(counts, _)| counts.0).sum(), all_samples),
        calls: portion(sites.iter().map(|(counts, _)| counts.1).sum(), all_calls),
    }));
    callers.sort_by_key(|it| Reverse((it.samples.count, it.calls.count)));
    callers
}

fn calls_to(profile: &Profile, function: Function) -> impl Iterator<Item = &Edge> {
    let to_start = move |edge: &&Edge| edge.to == function.start.into();
    let edges = profile.edges.iter().filter(to_start);
    edges.filter(move |edge| match edge.kind {
        Some(Call | IndCall | CondCall) => true,
        // A jump from the function itself is a loop.
        Some(Jump | IndJump | Cond) | None => {
            !edge.from.place().is_some_and(|it| function.contains(it))
        }
        Some(_) => false,
    })
}

fn stub_at(symbolizer: &Symbolizer, site: Site) -> Option<Function> {
    let place = site.place()?;
    let symbol = symbolizer.binary(place.binary).symbol(place.offset).ok()?;
    let is_stub = symbol.name.ends_with("@plt");
    is_stub.then(|| Function::new(place.binary, symbol.range.clone()))
}
