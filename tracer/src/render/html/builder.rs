//! What the parts of one profile's page share while they are made.

use std::cmp::Reverse;

use serde::Serialize;

use super::functions::{Activity, Directory};
use super::{Page, SampleCounts};
use crate::analysis::CallGraph;
use crate::analysis::predictability::Predictability;
use crate::model::Unit;
use crate::profile::{Profile, Site, Weight};

/// The samples that a function's share is taken of. Events that count different things cannot be
/// added up, so these are the events of one unit: of time if there is one.
#[derive(Serialize)]
pub(super) struct Time {
    /// `time`, or else what the events count.
    pub noun: String,
    samples: u64,
    #[serde(skip)]
    pub period: u64,
    /// The CPU time, if the event is a clock.
    seconds: Option<f64>,
    #[serde(skip)]
    pub is_counted: Vec<bool>,
}

impl Time {
    fn of(profile: &Profile) -> Self {
        let events = profile.totals.events.iter();
        let units = Vec::from_iter(events.map(|it| Unit::of(&it.info)));
        let unit = units.iter().find(|it| it.is_time()).or(units.first());
        let is_counted = Vec::from_iter(units.iter().map(|it| Some(it) == unit));
        let mut all = Weight::default();
        for hit in profile.hits.iter().filter(|it| is_counted[it.event]) {
            all += hit.weight;
        }
        Self {
            noun: match unit {
                Some(Unit::Other(name)) => format!("samples of {name}"),
                _ => "time".into(),
            },
            samples: all.samples,
            period: all.period,
            seconds: (unit == Some(&Unit::Nanoseconds)).then(|| all.period as f64 / 1e9),
            is_counted,
        }
    }
}

/// A caller and its direct callee, with the share of the time and the samples that hold the call.
#[derive(Serialize)]
pub(super) struct Call(usize, usize, f64, u64);

pub(super) struct RunBuilder<'a, 'c> {
    pub page: Page<'a>,
    pub counts: &'c SampleCounts,
    pub estimates: Predictability,
    pub directory: Directory<'a>,
    pub time: Time,
    pub calls: Vec<Call>,
    /// Rankings of the functions whose code a reader may want.
    pub wanted: Vec<Vec<usize>>,
}

impl<'a, 'c> RunBuilder<'a, 'c> {
    pub(super) fn new(page: Page<'a>, counts: &'c SampleCounts) -> Self {
        let mut run = Self {
            page,
            counts,
            estimates: Predictability::new(&counts.paths),
            directory: Directory::new(page.symbolizer),
            time: Time::of(page.profile),
            calls: Vec::new(),
            wanted: Vec::new(),
        };
        run.count_activity();
        run.want_by(|it| it.own.period);
        run.want_by(|it| page.sort.heat(&it.branches));
        run.want_by(|it| it.with_callees.period);
        run.want_by(|it| it.ran.into());
        run
    }

    fn count_activity(&mut self) {
        let (profile, directory) = (self.page.profile, &mut self.directory);
        for hit in &profile.hits {
            let activity = directory.activity(hit.site);
            if self.time.is_counted[hit.event] {
                activity.own += hit.weight;
            }
        }
        for edge in &profile.edges {
            directory.activity(edge.from).branches += edge.tally;
            directory.activity(edge.to);
        }
        if !profile.has_call_stacks() {
            return;
        }
        let frames = profile.stacks.iter().flat_map(|it| it.frames.iter());
        for &site in frames.filter(|&&it| it != Site::CUT) {
            directory.activity(site);
        }
        let stacks = profile.stacks.iter();
        let stacks = stacks.filter(|it| self.time.is_counted[it.event]);
        let graph = CallGraph::new(stacks, |site| [directory.index(site)]);
        for (index, total) in graph.totals {
            directory.entries[index].activity.with_callees = total;
        }
        let calls = graph.calls.into_iter().map(|([caller, callee], call)| {
            let share = call.weight.period as f64 / self.time.period.max(1) as f64;
            Call(caller, callee, share, call.weight.samples)
        });
        self.calls = calls.collect();
    }

    fn want_by(&mut self, heat: impl Fn(&Activity) -> u64) {
        let heat = |&index: &usize| heat(&self.directory.entries[index].activity);
        let all = 0..self.directory.entries.len();
        let mut ranking = Vec::from_iter(all.filter(|it| heat(it) != 0));
        ranking.sort_by_key(|it| Reverse(heat(it)));
        self.wanted.push(ranking);
    }

    /// Asks for the code at these sites, the most wanted first.
    pub(super) fn want(&mut self, sites: impl Iterator<Item = Site>) {
        let ranking = sites.map(|site| self.directory.index(site)).collect();
        self.wanted.push(ranking);
    }
}
