//! Gathers all that the page holds of one profile, and chooses whose code is among it.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::Serialize;

use super::builder::{Call, RunBuilder, Time};
use super::code::Code;
use super::flame::{self, Flame};
use super::functions::Entry;
use super::table::{Table, some};
use super::{Page, tables};
use crate::analysis::annotate::{Annotator, caveat};
use crate::analysis::report::Summary;
use crate::model::Quantity;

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
    functions: Vec<Listed>,
    tables: Vec<Table>,
    flames: Vec<Flame>,
    calls: Vec<Call>,
}

/// A function, with its code if the page holds that.
#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    entry: Entry,
    #[serde(flatten)]
    contents: Option<Contents>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Contents {
    Code(Code),
    /// Why the code could not be read.
    Failure(String),
}

impl<'a> RunBuilder<'a, '_> {
    pub(super) fn finish(mut self, annotator: &mut Annotator) -> Run<'a> {
        let tables = tables::all(&mut self);
        let flames = flame::all(self.page.profile, &mut self.directory);
        let mut code = self.read_code(annotator);
        let notices = self.notices(&code);
        let entries = self.directory.entries.into_iter().enumerate();
        let functions = entries.map(|(index, entry)| Listed {
            entry,
            contents: code.remove(&index),
        });
        let Page { summary, title, .. } = self.page;
        Run {
            title,
            summary: summary.to_string(),
            totals: summary,
            trust: summary.trust_lines(),
            notices,
            time: self.time,
            functions: functions.collect(),
            tables,
            flames,
            calls: self.calls,
        }
    }

    /// The rankings take turns, so that the top of every table leads to code.
    fn read_code(&mut self, annotator: &mut Annotator) -> BTreeMap<usize, Contents> {
        // The annotator knows binaries by IDs, which mean others on the other side of a diff.
        annotator.forget_types();
        let mut rankings = Vec::from_iter(self.wanted.drain(..).map(Vec::into_iter));
        let (mut tried, mut listings, mut instructions) = (HashSet::default(), 0, 0);
        let (mut found, mut turn) = (BTreeMap::new(), 0);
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
            let contents =
                match annotator.listing(self.page.profile, self.page.symbolizer, function) {
                    Ok(listing) => {
                        let code = Code::new(&listing, &annotator.own_lines(&listing), self);
                        (listings, instructions) =
                            (listings + 1, instructions + code.instructions());
                        Contents::Code(code)
                    }
                    Err(error) => Contents::Failure(format!("{error:#}")),
                };
            found.insert(index, contents);
        }
        found
    }

    fn notices(&self, code: &BTreeMap<usize, Contents>) -> Vec<String> {
        let profile = self.page.profile;
        let other_events = self.time.is_counted.contains(&false).then(|| {
            "the events count different things, so functions are ranked by one kind; -e chooses"
                .into()
        });
        let sources = profile.totals.events.iter().filter_map(|it| it.info.source);
        let call_stacks = some(profile.totals.call_stack_mode).map(|count| {
            let samples = Quantity(count, "sample").with_verb("holds", "hold");
            format!("{samples} a call stack in place of executed branches")
        });
        let failures = code.values().map(|it| match it {
            Contents::Code(_) => None,
            Contents::Failure(why) => Some(why.as_str()),
        });
        let no_code = Option::<Vec<_>>::from_iter(failures).map(|failures| {
            let why = failures
                .first()
                .unwrap_or(&"the binaries that ran were not found");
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
