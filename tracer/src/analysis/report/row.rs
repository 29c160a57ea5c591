//! One row of a report, with its symbols. The fields are the keys of its JSON, and what is not known
//! is left out.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Serialize, Serializer};

use super::Report;
use super::subject::{Subject, is_indirect};
use crate::analysis::{Hex, Location};
use crate::model::{BranchKind, CUT_NAME, Mode, Speculation};
use crate::process::Symbolizer;
use crate::profile::{Block, Edge, Site, Tally};

/// A row of any view.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Row {
    /// Executions or, in a flat profile, samples.
    pub count: u64,
    /// Its part of all rows, from 0 to 1.
    pub share: f64,
    /// An estimate of its part of all executions, corrected for sampling by time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_share: Option<f64>,
    /// In a flat profile with call stacks, the part of the stacks that it is on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_share: Option<f64>,
    /// Where the samples of a flat profile landed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip: Option<End>,
    /// The source of the branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<End>,
    /// Its target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<End>,
    /// The first instruction of the block.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<End>,
    /// Its last instruction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
    /// The kind of branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<&'static str>,
    /// The event of a flat profile's samples. Untrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<String>,
    /// Their privilege mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<&'static str>,
    /// How often the branch was mispredicted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mispredicts: Option<u64>,
    /// The share of mispredictions among the executions whose prediction was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mispredict_rate: Option<f64>,
    /// The cycles since the branch before, summed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cycles: Option<u64>,
    /// Their mean.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_cycles: Option<f64>,
    /// Their part of the cycles of all rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cycles_share: Option<f64>,
    /// How often a conditional branch was taken, out of the times that it ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_rate: Option<f64>,
    /// How often it ran inside a transaction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_tx: Option<u64>,
    /// How often it aborted one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aborts: Option<u64>,
    /// How many entries had each outcome of speculation.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub spec: BTreeMap<&'static str, u64>,
    /// A block's branch counters, by event. The names are untrusted.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) counters: BTreeMap<String, Counter>,
    /// Where an indirect branch went, most often first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Target>,
}

/// What a branch counter counted in a block.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Counter {
    /// Over all runs.
    pub total: u64,
    /// For one run.
    pub mean: f64,
    /// The runs in which the counter was full. If there are any, the figures are lower bounds.
    pub saturated: u64,
}

/// One target of an indirect branch.
#[derive(Clone, Debug, Serialize)]
pub struct Target {
    /// Where.
    pub to: End,
    /// How often.
    pub count: u64,
    /// Its part of that branch's count.
    pub share: f64,
}

/// A site, described. It displays as text that is safe for a terminal.
#[derive(Clone, Debug, Serialize)]
pub struct End {
    /// The site itself. JSON shows it only as the name of [`Site::CUT`].
    #[serde(
        rename = "sym",
        skip_serializing_if = "is_address",
        serialize_with = "cut_name"
    )]
    pub site: Site,
    /// What is there, if it is in a binary.
    #[serde(flatten)]
    pub location: Option<Location>,
    /// The runtime address, if no file offset stands for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub addr: Option<Hex>,
    /// `guest` or `hypervisor`, if the address is not the host's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub space: Option<&'static str>,
}

fn is_address(site: &Site) -> bool {
    *site != Site::CUT
}

fn cut_name<S: Serializer>(_: &Site, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(CUT_NAME)
}

impl End {
    /// Describes a site, with its source if `lines`.
    pub fn of(symbolizer: &Symbolizer, site: Site, lines: bool) -> Self {
        let location = site
            .place()
            .map(|place| Location::of(symbolizer, place, lines));
        let in_file = location.as_ref().is_some_and(|it| it.file_offset.is_some());
        let (addr, space) = match site {
            Site::Code(_, offset) => (offset.0, None),
            Site::Unmapped(addr) => (addr.0, None),
            Site::Guest(addr) => (addr.0, Some("guest")),
            Site::Hypervisor(addr) => (addr.0, Some("hypervisor")),
        };
        Self {
            site,
            location,
            addr: (!in_file && is_address(&site)).then_some(Hex(addr)),
            space,
        }
    }

    /// Marks its names where they are shared, for people to read: `app@1f0c93ab` is one of several
    /// builds, and `fib#2` one of several compilations by a JIT.
    pub(crate) fn mark_namesakes(&mut self, symbolizer: &Symbolizer) {
        if let (Some(location), Some(place)) = (&mut self.location, self.site.place()) {
            location.mark_namesakes(symbolizer, place);
        }
    }

    /// Like [`Self::of`] without the source, and with its [namesakes marked](Self::mark_namesakes).
    pub(crate) fn marked(symbolizer: &Symbolizer, site: Site) -> Self {
        let mut end = Self::of(symbolizer, site, false);
        end.mark_namesakes(symbolizer);
        end
    }

    /// The short name of its binary, or what stands in for one. Untrusted.
    pub fn binary(&self) -> &str {
        match (&self.location, self.site) {
            (Some(location), _) => location.short_dso(),
            (_, Site::CUT) => CUT_NAME,
            (_, Site::Guest(_)) => "[guest]",
            (_, Site::Hypervisor(_)) => "[hypervisor]",
            _ => "[unknown]",
        }
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.location, self.addr) {
            _ if self.site == Site::CUT => f.write_str(CUT_NAME),
            (None | Some(Location { sym: None, .. }), Some(Hex(addr))) => write!(f, "{addr:#x}"),
            (location, _) => location.iter().try_for_each(|location| location.fmt(f)),
        }
    }
}

impl Row {
    /// [Marks the namesakes](End::mark_namesakes) in all of its ends.
    pub(crate) fn mark_namesakes(&mut self, symbolizer: &Symbolizer) {
        let own = [
            &mut self.ip,
            &mut self.from,
            &mut self.to,
            &mut self.start,
            &mut self.end,
        ];
        let targets = self.targets.iter_mut().map(|target| &mut target.to);
        for end in own.into_iter().flatten().chain(targets) {
            end.mark_namesakes(symbolizer);
        }
    }
}

impl Report<'_> {
    pub(crate) fn describe(&self, subject: &Subject) -> Row {
        // A row is large, so it is filled in where it stands.
        let mut row = self.figures(subject.tally());
        match subject {
            Subject::Branch(edge, taken_rate) => {
                self.edge(edge, &mut row);
                row.taken_rate = *taken_rate;
            }
            Subject::Functions(edge) => self.edge(edge, &mut row),
            Subject::Block(block) => self.block(block, &mut row),
            Subject::Targets(edges) => self.targets(edges, &mut row),
            Subject::Flat(spot) => {
                (row.share, row.total_share) = (spot.share, spot.total_share);
                row.ip = Some(self.end(spot.site));
                row.event = Some(self.profile.totals.events[spot.event].info.name.clone());
                row.mode = spot.mode.map(Mode::name);
            }
        }
        row
    }

    fn end(&self, site: Site) -> End {
        End::of(self.symbolizer, site, self.options.lines)
    }

    fn figures(&self, tally: Tally) -> Row {
        let some = |count: u64| (count != 0).then_some(count);
        let spec = [
            (Speculation::WrongPath, tally.wrong_path),
            (Speculation::CorrectPath, tally.speculative),
            (Speculation::NonSpeculative, tally.non_speculative),
        ];
        let spec = spec
            .into_iter()
            .filter_map(|(outcome, count)| Some((outcome.name(), some(count)?)));
        Row {
            count: tally.count,
            share: tally.count as f64 / self.all.count as f64,
            estimated_share: tally.estimated.share_of(self.all.estimated),
            mispredicts: tally.mispredict_rate().map(|_| tally.mispredicted),
            mispredict_rate: tally.mispredict_rate(),
            cycles: some(tally.cycles),
            mean_cycles: tally.mean_cycles(),
            cycles_share: some(tally.cycles).map(|cycles| cycles as f64 / self.all.cycles as f64),
            in_tx: some(tally.in_transaction),
            aborts: some(tally.aborts),
            spec: spec.collect(),
            ..Row::default()
        }
    }

    fn edge(&self, edge: &Edge, row: &mut Row) {
        row.from = Some(self.end(edge.from));
        row.to = Some(self.end(edge.to));
        row.kind = edge.kind.map(BranchKind::name);
    }

    fn block(&self, block: &Block, row: &mut Row) {
        let counters = block.counters.iter().map(|sum| {
            let mean = sum.total as f64 / sum.runs as f64;
            let name = self.profile.totals.counters[sum.counter].clone();
            (
                name,
                Counter {
                    total: sum.total,
                    mean,
                    saturated: sum.saturated,
                },
            )
        });
        row.start = Some(self.end(block.first().into()));
        row.end = Some(self.end(block.last().into()));
        row.counters.extend(counters);
    }

    fn targets(&self, edges: &[Edge], row: &mut Row) {
        let target = |edge: &Edge| Target {
            to: self.end(edge.to),
            count: edge.tally.count,
            share: edge.tally.count as f64 / row.count as f64,
        };
        let mut targets: Vec<_> = edges.iter().map(target).collect();
        targets.sort_by_key(|target| Reverse(target.count));
        let indirect = edges.iter().find(|edge| is_indirect(edge));
        row.from = indirect.map(|edge| self.end(edge.from));
        row.kind = indirect.and_then(|edge| edge.kind).map(BranchKind::name);
        row.targets = targets;
    }
}
