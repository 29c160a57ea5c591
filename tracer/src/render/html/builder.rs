//! What the parts of one profile's page share while they are made.

use std::cmp::Reverse;

use foldhash::HashSet;
use serde::Serialize;

use super::functions::{Activity, Directory};
use super::table::some;
use super::{Page, SampleCounts};
use crate::analysis::predictability::Predictability;
use crate::profile::{Profile, Site, Unit, Weight};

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

pub(super) struct RunBuilder<'a, 'c> {
    pub page: Page<'a>,
    pub counts: &'c SampleCounts,
    pub estimates: Predictability,
    pub directory: Directory<'a>,
    pub time: Time,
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
        let stacks = some(profile.totals.with_call_stack).map_or(&[][..], |_| &profile.stacks);
        for stack in stacks {
            // A recursive function counts once.
            let functions = HashSet::from_iter(stack.frames.iter().map(|&it| directory.index(it)));
            for index in functions {
                let activity = &mut directory.entries[index].activity;
                activity.ran = true;
                if self.time.is_counted[stack.event] {
                    activity.with_callees += stack.weight;
                }
            }
        }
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
