//! Gathers all that the page holds of one profile, and chooses whose code is among it.

use std::cmp::Reverse;

use foldhash::HashSet;
use serde::Serialize;

use super::code::Code;
use super::flame::{self, Flame};
use super::functions::{Activity, Directory, Entry};
use super::table::{Table, some};
use super::{Page, SampleCounts, tables};
use crate::analysis::annotate::{Annotator, caveat};
use crate::analysis::predictability::Predictability;
use crate::analysis::report::Summary;
use crate::model::Quantity;
use crate::profile::{Profile, Site, Unit, Weight};

/// The page holds the code of this many functions,
const MAX_LISTINGS: usize = 100;
/// or of fewer once they come to this many instructions.
const MAX_INSTRUCTIONS: usize = 100_000;

#[derive(Serialize)]
pub(super) struct Run<'a> {
    title: &'a str,
    /// The totals in one line, and as in `report --json`.
    summary: String,
    totals: &'a Summary,
    time: Time,
    /// How far the profile can be trusted, in words.
    trust: Vec<String>,
    /// What the profile lacks.
    notices: Vec<String>,
    functions: Vec<Entry>,
    tables: Vec<Table>,
    flames: Vec<Flame>,
}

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
    is_counted: Vec<bool>,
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
    wanted: Vec<Vec<usize>>,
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

    pub(super) fn finish(mut self, annotator: &mut Annotator) -> Run<'a> {
        let tables = tables::all(&mut self);
        let flames = flame::all(self.page.profile, &mut self.directory);
        self.add_code(annotator);
        let Page { summary, title, .. } = self.page;
        Run {
            title,
            summary: summary.to_string(),
            totals: summary,
            trust: summary.trust_lines(),
            notices: self.notices(),
            time: self.time,
            functions: self.directory.entries,
            tables,
            flames,
        }
    }

    /// The rankings take turns, so that the top of every table leads to code.
    fn add_code(&mut self, annotator: &mut Annotator) {
        // The annotator knows binaries by IDs, which mean others on the other side of a diff.
        annotator.forget_types();
        let mut rankings = Vec::from_iter(self.wanted.drain(..).map(Vec::into_iter));
        let (mut tried, mut listings, mut instructions) = (HashSet::default(), 0, 0);
        let mut turn = 0;
        while listings < MAX_LISTINGS && instructions < MAX_INSTRUCTIONS && !rankings.is_empty() {
            turn %= rankings.len();
            let Some(index) = rankings[turn].find(|&it| tried.insert(it)) else {
                drop(rankings.remove(turn));
                continue;
            };
            turn += 1;
            let Some(function) = self.directory.entries[index].function else {
                continue;
            };
            match annotator.listing(self.page.profile, self.page.symbolizer, function) {
                Ok(listing) => {
                    let code = Code::new(&listing, &annotator.own_lines(&listing), self);
                    (listings, instructions) = (listings + 1, instructions + code.instructions());
                    self.directory.entries[index].code = Some(code);
                }
                Err(error) => self.directory.entries[index].failure = Some(format!("{error:#}")),
            }
        }
    }

    fn notices(&self) -> Vec<String> {
        let (profile, entries) = (self.page.profile, &self.directory.entries);
        let other_events = self.time.is_counted.contains(&false).then(|| {
            "the events count different things, so functions are ranked by one kind; -e chooses"
                .into()
        });
        let sources = profile.totals.events.iter().filter_map(|it| it.info.source);
        let call_stacks = some(profile.totals.call_stack_mode).map(|count| {
            let samples = Quantity(count, "sample").with_verb("holds", "hold");
            format!("{samples} a call stack in place of executed branches")
        });
        let no_code = entries.iter().all(|it| it.code.is_none()).then(|| {
            let failure = entries.iter().find_map(|it| it.failure.as_deref());
            let why = failure.unwrap_or("the binaries that ran were not found");
            format!("no code is shown: {why}")
        });
        let notices = [
            self.page.summary.dropped_ranges(),
            caveat(profile).map(String::from),
            call_stacks,
            other_events,
            (sources.count() > 1).then(|| "the branches of several events are added up".into()),
            no_code,
        ];
        notices.into_iter().flatten().collect()
    }
}
