//! The tables in `top`, and the worker that ranks their rows.

use std::time::Duration;

use anyhow::{Context, Result};

use super::Settings;
use super::worker::{Mirror, Worker};
use crate::analysis::annotate::Function;
use crate::analysis::predictability::Predictability;
use crate::analysis::report::End;
use crate::binary::NameReader;
use crate::process::Symbolizer;
use crate::profile::{Profile, Site};
use crate::render::pane::{Order, Pane, Query, Rows};

/// How many rows can be scrolled through. A search reaches the others.
const MAX_ROWS: usize = 1000;
/// Most symbols are read within this time, so rows seldom show addresses first.
const PATIENCE: Duration = Duration::from_millis(100);

const NO_CALLS: &str = "no call to it has been sampled; for a function that is seldom called, \
                        start top with -g, which takes the callers from call stacks";

/// What the rows of a table stand for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Topic {
    Pane(Pane),
    Unpredictable,
    /// The callers of the function that holds this site.
    Callers(Site),
}

/// A table, and where the user is in it.
pub(super) struct List {
    pub topic: Topic,
    pub ranked: Ranked,
    pub cursor: Cursor,
    pub search: String,
}

pub(super) struct Question {
    topic: Topic,
    order: Order,
    search: String,
    lines: bool,
}

/// The answer to a [`Question`]. Its text is untrusted.
#[derive(Default)]
pub(super) struct Ranked {
    pub rows: Rows,
    /// The function whose callers these are.
    pub callee: Option<String>,
    /// Why there are no rows.
    pub why_empty: String,
    /// The binaries that show addresses, because their symbols are still being read.
    pub unnamed: Vec<String>,
}

impl Topic {
    /// The topics that have a tab, with its title.
    pub(super) fn tabs() -> Vec<(Self, &'static str)> {
        let panes = Pane::ALL.map(|(pane, title)| (Self::Pane(pane), title));
        [&panes[..], &[(Self::Unpredictable, "Unpredictable")]].concat()
    }

    /// The index of its tab.
    pub(super) fn tab(self) -> Option<usize> {
        Self::tabs().iter().position(|(topic, _)| *topic == self)
    }
}

impl List {
    pub(super) fn new(topic: Topic) -> Self {
        Self {
            topic,
            ranked: Ranked::default(),
            cursor: Cursor::default(),
            search: String::new(),
        }
    }

    pub(super) fn question(&self, settings: &Settings) -> Question {
        Question {
            topic: self.topic,
            order: settings.order,
            search: self.search.clone(),
            lines: settings.lines,
        }
    }

    /// The code that the row at the cursor leads to.
    pub(super) fn site(&self) -> Option<Site> {
        self.ranked.rows.subjects.get(self.cursor.at)?.ends[0]
    }

    /// Takes newer rows. A cursor that has left the first row stays with its row.
    pub(super) fn renew(&mut self, ranked: Ranked) {
        let chosen = self.ranked.rows.subjects.get(self.cursor.at);
        let chosen = chosen.filter(|_| self.cursor.at != 0);
        let subjects = &ranked.rows.subjects;
        let moved = chosen.and_then(|old| subjects.iter().position(|new| new.ends == old.ends));
        let last = subjects.len().saturating_sub(1);
        self.cursor.at = moved.unwrap_or(self.cursor.at.min(last));
        self.ranked = ranked;
    }
}

/// A worker that never waits long for a symbol table, but has other threads read those.
pub(super) fn worker() -> Worker<Question, Ranked> {
    Worker::spawn(|| {
        let mut reader = NameReader::default();
        move |mirror: &Mirror, question: Question| {
            let symbolizer = &mirror.symbolizer;
            let rank = || symbolizer.deferring_names(|| question.answer(mirror));
            reader.collect(Duration::ZERO);
            let ranked = rank();
            match reader.start(symbolizer.binaries()) && reader.collect(PATIENCE) {
                true => rank(),
                false => ranked,
            }
        }
    })
}

impl Question {
    pub(super) fn rows(
        &self,
        profile: &Profile,
        estimates: &Predictability,
        symbolizer: &Symbolizer,
        limit: usize,
    ) -> Result<Rows> {
        let query = Query {
            order: self.order,
            search: &self.search,
            limit,
            lines: self.lines,
        };
        match self.topic {
            Topic::Pane(pane) => pane.rank(profile, symbolizer, query),
            Topic::Unpredictable => Ok(Rows::of_estimates(estimates, symbolizer, query)),
            Topic::Callers(site) => {
                let function = function_at(symbolizer, site)?;
                Ok(Rows::of_callers(profile, symbolizer, function, query))
            }
        }
    }

    fn answer(&self, mirror: &Mirror) -> Ranked {
        let (profile, symbolizer) = (&mirror.snapshot.profile, &mirror.symbolizer);
        let rows = self.rows(profile, &mirror.snapshot.estimates, symbolizer, MAX_ROWS);
        let callee = match self.topic {
            Topic::Callers(site) => Some(End::marked(symbolizer, site.function(symbolizer))),
            _ => None,
        };
        let unnamed = symbolizer.binaries().filter(|it| it.awaits_names());
        Ranked {
            why_empty: match &rows {
                _ if profile.totals.samples() == 0 => "waiting for samples".into(),
                Err(error) => error.to_string(),
                Ok(rows) if rows.total != 0 => "no row matches the search".into(),
                Ok(_) if callee.is_some() => NO_CALLS.into(),
                Ok(_) => "nothing of this kind has been sampled".into(),
            },
            rows: rows.unwrap_or_default(),
            callee: callee.map(|it| it.to_string()),
            unnamed: unnamed.map(|it| it.short_name().to_owned()).collect(),
        }
    }
}

pub(super) fn function_at(symbolizer: &Symbolizer, site: Site) -> Result<Function> {
    let function = site.place().and_then(|it| Function::at(symbolizer, it));
    function.with_context(|| format!("{} is in no known function", End::marked(symbolizer, site)))
}

/// A position in a list that scrolls.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cursor {
    pub at: usize,
    /// The first line in view, and how many were in view when it was last drawn.
    pub top: usize,
    pub page: usize,
}
