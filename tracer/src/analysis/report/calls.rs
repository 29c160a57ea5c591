//! The reports of who calls a function, and of what it calls. `docs/json.md` lists the JSON's keys.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::NO_CALL_STACKS;
use crate::analysis::CallGraph;
use crate::model::RuntimeAddr;
use crate::process::{Mapped, Symbolizer};
use crate::profile::{Profile, Site, Weight};
use crate::refine::NameFilter;

/// How many names are suggested for one that matched nothing.
const MAX_SUGGESTIONS: usize = 5;

/// Which neighbours of a function are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    Caller,
    Callee,
}

/// The function that is asked about. If several have its name, they count as one.
#[derive(Clone, Copy)]
pub(crate) struct Asked<'a> {
    pub names: &'a [String],
    /// The binaries to look in, or none for all.
    pub dsos: &'a [String],
    pub relation: Relation,
    /// Give each call instruction of a caller a row of its own.
    pub by_call_site: bool,
}

/// A function's direct callers or callees, in the samples of one event.
pub(crate) struct Calls<'a> {
    /// The event's name. Untrusted.
    pub event: &'a str,
    /// The stacks that the function is on.
    pub total: Weight,
    /// Their part of the event's total period, from 0 to 1.
    pub total_share: f64,
    /// The part of `total` that landed in the function itself.
    pub own_share: f64,
    /// The largest first.
    pub rows: Vec<CallRow>,
}

/// One caller or callee.
#[derive(Clone, Copy)]
pub(crate) struct CallRow {
    /// Its start or its call instruction, or [`Site::CUT`].
    pub site: Site,
    /// The samples whose stacks hold the call.
    pub count: u64,
    /// Their part of the function's total, from 0 to 1.
    pub share: f64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    Asked,
    Other(Site),
}

impl<'a> Calls<'a> {
    /// The calls for each event that has the function on a stack. It is an error if none has.
    pub(crate) fn of(
        profile: &'a Profile,
        symbolizer: &Symbolizer,
        asked: Asked,
    ) -> Result<Vec<Self>> {
        ensure!(profile.has_call_stacks(), "{NO_CALL_STACKS}");
        let mut finder = Finder {
            names: NameFilter::new(asked.dsos, asked.names),
            asked,
            symbolizer,
        };
        let (periods, mut all) = (profile.hit_periods(), Vec::new());
        for (event, info) in profile.totals.events.iter().enumerate() {
            let stacks = profile.stacks.iter().filter(|it| it.event == event);
            let graph = CallGraph::new(stacks, |site| finder.nodes_at(site));
            let Some(&total) = graph.totals.get(&Node::Asked) else {
                continue;
            };
            let part = |period: u64| period as f64 / total.period.max(1) as f64;
            let hits = profile.hits.iter().filter(|it| it.event == event);
            let hits = hits.filter(|it| finder.nodes_at(it.site)[0] == Node::Asked);
            let own = hits.fold(0, |sum, it| it.weight.period.saturating_add(sum));
            let rows = graph.calls.iter().filter_map(|(ends, call)| {
                let site = match (asked.relation, *ends) {
                    (Relation::Caller, [Node::Other(site), Node::Asked])
                    | (Relation::Callee, [Node::Asked, Node::Other(site)]) => site,
                    (_, [Node::Asked, Node::Asked]) => finder.row_of(call.hottest_site()?),
                    _ => return None,
                };
                let (count, share) = (call.weight.samples, part(call.weight.period));
                Some(CallRow { site, count, share })
            });
            let mut rows = Vec::from_iter(rows);
            // Positive floats sort in the same order as their bits do.
            rows.sort_by_key(|it| Reverse((it.share.to_bits(), it.count)));
            all.push(Self {
                event: &info.info.name,
                total,
                total_share: total.period as f64 / periods[event].max(total.period).max(1) as f64,
                own_share: part(own).min(1.0),
                rows,
            });
        }
        if all.is_empty() {
            let names = asked.names.join(", ");
            let place = match asked.dsos {
                [] => String::new(),
                dsos => format!(" in {}", dsos.join(", ")),
            };
            let advice = match &similar_names(profile, symbolizer, asked.names)[..] {
                [] => "`report --by sample` lists those that ran".into(),
                similar => format!("give a whole name, such as {}", similar.join(" or ")),
            };
            bail!("no call stack holds a function called {names}{place}: {advice}");
        }
        Ok(all)
    }
}

/// Tells the function that was asked about from the others.
struct Finder<'a> {
    names: NameFilter,
    asked: Asked<'a>,
    symbolizer: &'a Symbolizer,
}

impl Finder<'_> {
    /// Where the function was inlined, the function that holds it is its caller.
    fn nodes_at(&mut self, site: Site) -> Vec<Node> {
        let other = Node::Other(self.row_of(site));
        let Some(place) = site.place() else {
            return vec![other];
        };
        let (binary, address) = (
            self.symbolizer.binary(place.binary),
            RuntimeAddr(place.offset.0),
        );
        let is_asked = self.names.wants(&Mapped::whole(binary.clone()), address);
        match binary.symbol(place.offset) {
            Ok(symbol) if is_asked && self.names.has_symbol(binary, &symbol) => vec![Node::Asked],
            _ if is_asked => vec![Node::Asked, other],
            // A function without a symbol goes by the name that reports give it.
            Err(_) if self.is_typed(binary.function_name(place.offset)) => vec![Node::Asked],
            _ => vec![other],
        }
    }

    fn is_typed(&self, name: Option<String>) -> bool {
        name.is_some_and(|name| {
            self.asked
                .names
                .iter()
                .any(|it| it.eq_ignore_ascii_case(&name))
        })
    }

    /// The site that stands for `site` in a row.
    fn row_of(&self, site: Site) -> Site {
        match self.asked.by_call_site && self.asked.relation == Relation::Caller {
            true => site,
            false => site.function(self.symbolizer),
        }
    }
}

/// The shortest names on the call stacks that hold one of `typed`, in any letter case.
fn similar_names(profile: &Profile, symbolizer: &Symbolizer, typed: &[String]) -> Vec<String> {
    let typed = Vec::from_iter(typed.iter().map(|it| it.to_lowercase()));
    let frames = profile.stacks.iter().flat_map(|it| it.frames.iter());
    let places = BTreeSet::from_iter(frames.filter_map(|it| it.place())).into_iter();
    let names = places.filter_map(|it| symbolizer.binary(it.binary).function_name(it.offset));
    let similar = names.filter(|name| typed.iter().any(|it| name.to_lowercase().contains(it)));
    let by_length = BTreeSet::from_iter(similar.map(|name| (name.len(), name))).into_iter();
    by_length.take(MAX_SUGGESTIONS).map(|it| it.1).collect()
}
