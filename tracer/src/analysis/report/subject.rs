//! Groups a profile into the things that the rows of a view stand for.

use std::collections::{BTreeMap, BTreeSet};

use super::{Options, Sort, View};
use crate::analysis::CallGraph;
use crate::model::{BranchKind, Mode};
use crate::process::Symbolizer;
use crate::profile::{Block, Coverage, Edge, Profile, Site, Tally, Weight};

/// What one row stands for.
pub(crate) enum Subject<'a> {
    /// With its taken rate.
    Branch(&'a Edge, Option<f64>),
    /// The sites are the starts of functions.
    Functions(Box<Edge>),
    Block(&'a Block),
    /// All edges from one indirect branch.
    Targets(&'a [Edge]),
    Flat(Box<SampleGroup>),
}

/// The samples of one event in one function, or at one address.
pub(crate) struct SampleGroup {
    pub site: Site,
    pub event: usize,
    pub mode: Option<Mode>,
    pub weight: Weight,
    /// Its share of the event's total period, which is how perf weighs samples.
    pub share: f64,
    /// The same for the call stacks that it is on, if there are call stacks.
    pub total_share: Option<f64>,
}

impl Subject<'_> {
    pub(crate) fn tally(&self) -> Tally {
        match self {
            Self::Branch(edge, _) => edge.tally,
            Self::Functions(edge) => edge.tally,
            Self::Block(block) => block.tally,
            Self::Targets(edges) => edges.iter().map(|edge| edge.tally).sum(),
            Self::Flat(group) => Tally {
                count: group.weight.samples,
                ..Tally::default()
            },
        }
    }

    pub(crate) fn event(&self) -> Option<usize> {
        match self {
            Self::Flat(group) => Some(group.event),
            _ => None,
        }
    }

    pub(crate) fn heat(&self, sort: Sort) -> (u64, u64) {
        let Self::Flat(group) = self else {
            let tally = self.tally();
            return (sort.heat(&tally), tally.count);
        };
        // Positive floats sort in the same order as their bits do.
        let own = group.share.to_bits();
        match (sort, group.total_share.map(f64::to_bits)) {
            (Sort::Total, Some(total)) => (total, own),
            (_, Some(total)) => (own, total),
            (_, None) => (own, group.weight.samples),
        }
    }
}

/// The subjects of a view, in order of address.
pub(super) fn all<'a>(
    profile: &'a Profile,
    symbolizer: &Symbolizer,
    options: Options,
) -> Vec<Subject<'a>> {
    match options.view {
        View::Branch => branches(profile),
        View::Block => profile.blocks.iter().map(Subject::Block).collect(),
        View::Function => functions(profile, symbolizer),
        View::Target => {
            let sources = profile.edges.chunk_by(|a, b| a.from == b.from);

            sources
                .filter(|edges| edges.iter().any(is_indirect))
                .map(Subject::Targets)
                .collect()
        }
        View::Flat if options.lines => sample_groups(profile, symbolizer, |site| site),
        View::Flat => sample_groups(profile, symbolizer, |site| site.function(symbolizer)),
    }
}

fn branches(profile: &Profile) -> Vec<Subject<'_>> {
    use BranchKind::{Cond, CondCall, CondRet};
    let coverage = Coverage::new(&profile.blocks);
    let taken_rate = |edge: &Edge| {
        let is_conditional = matches!(edge.kind, Some(Cond | CondCall | CondRet));
        coverage.taken_rate(edge.from.place().filter(|_| is_conditional)?)
    };
    let edges = profile.edges.iter();
    edges
        .map(|it| Subject::Branch(it, taken_rate(it)))
        .collect()
}

pub(super) fn is_indirect(edge: &Edge) -> bool {
    matches!(edge.kind, Some(BranchKind::IndCall | BranchKind::IndJump))
}

fn functions<'a>(profile: &Profile, symbolizer: &Symbolizer) -> Vec<Subject<'a>> {
    let mut pairs = BTreeMap::new();
    for edge in &profile.edges {
        let [from, to] = [edge.from, edge.to].map(|site| site.function(symbolizer));
        let new = || {
            Box::new(Edge {
                from,
                to,
                kind: None,
                tally: Tally::default(),
            })
        };
        pairs.entry((from, to)).or_insert_with(new).tally += edge.tally;
    }
    pairs.into_values().map(Subject::Functions).collect()
}

fn sample_groups<'a>(
    profile: &Profile,
    symbolizer: &Symbolizer,
    group_of: impl Fn(Site) -> Site,
) -> Vec<Subject<'a>> {
    let new = |site, event, mode| {
        Box::new(SampleGroup {
            site,
            event,
            mode,
            weight: Weight::default(),
            share: 0.0,
            total_share: None,
        })
    };
    let mut groups = BTreeMap::new();
    let periods = profile.hit_periods();
    for hit in &profile.hits {
        let (site, event, mode) = (group_of(hit.site), hit.event, hit.mode);
        let group = groups
            .entry((site, event, mode.map(Mode::name)))
            .or_insert_with(|| new(site, event, mode));
        group.weight += hit.weight;
        group.share = group.weight.period as f64 / periods[event] as f64;
    }
    if profile.has_call_stacks() {
        let graphs = Vec::from_iter((0..periods.len()).map(|event| {
            let stacks = profile.stacks.iter().filter(|it| it.event == event);
            CallGraph::new(stacks, |site| [group_of(site)])
        }));
        let sampled = BTreeSet::from_iter(groups.values().map(|it| (it.site, it.event)));
        for (event, graph) in graphs.iter().enumerate() {
            let callers = graph.totals.keys().filter_map(|it| it.place());
            for place in callers.filter(|&it| !sampled.contains(&(it.into(), event))) {
                // A return address in no known function would only be a row of noise.
                let binary = symbolizer.binary(place.binary);
                if binary.function(place.offset).is_some() {
                    let mode = if binary.is_kernel() {
                        Mode::Kernel
                    } else {
                        Mode::User
                    };
                    let site = place.into();
                    groups.insert((site, event, None), new(site, event, Some(mode)));
                }
            }
        }
        for group in groups.values_mut() {
            // A precise sample can land in another function than its call stack starts in.
            let total = graphs[group.event]
                .total(&group.site)
                .period
                .max(group.weight.period);
            group.total_share = Some(total as f64 / periods[group.event].max(total).max(1) as f64);
        }
    }
    groups.into_values().map(Subject::Flat).collect()
}
