//! `tracer top`: a live view of a stream of samples.
//!
//! [`Top`] holds the state and answers keys. It knows nothing of capture, and [`Screen`] alone
//! touches the terminal.

mod code;
mod draw;
mod keys;
mod recent;
mod screen;

use std::time::{Duration, Instant};

pub use screen::Screen;

use super::pane::{Order, Pane, Query, Rows};
use crate::analysis::annotate::Annotator;
use crate::model::Event;
use crate::process::Symbolizer;
use crate::render::Table;
use code::Code;
use recent::{Recent, Snapshot};

/// How many rows can be scrolled through. A search reaches the others.
const MAX_ROWS: usize = 1000;
/// How often the view is renewed: while it is empty, and after that.
const REFRESH: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
const MESSAGE_TIME: Duration = Duration::from_secs(5);
/// The time between two renewals of the view is at least this many times what the last one took.
const DUTY: u32 = 10;

/// How the view starts.
#[derive(Clone, Debug)]
pub struct Settings {
    /// What is traced, and how. Untrusted.
    pub title: String,
    /// The order of the rows.
    pub order: Order,
    /// How long a sample counts at most, or zero for ever.
    pub window: Duration,
    /// Add source lines to the tables.
    pub lines: bool,
}

/// The live view.
pub struct Top {
    settings: Settings,
    recent: Recent,
    snapshot: Snapshot,
    next_refresh: Instant,
    annotator: Annotator,
    /// An index into [`Pane::ALL`], or one past it for the unpredictable branches.
    pane: usize,
    rows: Rows,
    /// Why there are no rows.
    why_empty: String,
    cursor: Cursor,
    search: String,
    /// The annotated code, which covers the table while it is open.
    code: Option<Code>,
    /// Keys go to the search text.
    typing: bool,
    paused: bool,
    ended: bool,
    /// The samples that the capture has dropped since it began.
    lost: u64,
    /// What to tell the user, and since when. Untrusted.
    message: Option<(String, Instant)>,
}

/// A position in a list that scrolls.
#[derive(Clone, Copy, Debug, Default)]
struct Cursor {
    at: usize,
    /// The first line in view, and how many were in view when it was last drawn.
    top: usize,
    page: usize,
}

impl Top {
    /// An empty view. Without `branches` it starts on the functions.
    pub fn new(settings: Settings, annotator: Annotator, branches: bool) -> Self {
        Self {
            recent: Recent::new(settings.window),
            settings,
            snapshot: Snapshot::default(),
            next_refresh: Instant::now(),
            annotator,
            pane: usize::from(!branches),
            rows: Rows::default(),
            why_empty: String::new(),
            cursor: Cursor::default(),
            search: String::new(),
            code: None,
            typing: false,
            paused: false,
            ended: false,
            lost: 0,
            message: None,
        }
    }

    /// Counts the event that `symbolizer` has just observed. A pause does not stop this.
    pub fn add(&mut self, event: &Event, symbolizer: &Symbolizer) {
        self.recent.add(event, symbolizer);
    }

    /// Lets time pass, with `lost` samples dropped so far. Says whether the view has changed.
    pub fn tick(&mut self, symbolizer: &Symbolizer, lost: u64) -> bool {
        if self.ended {
            return false;
        }
        self.recent.age(symbolizer);
        self.message
            .take_if(|(_, since)| since.elapsed() > MESSAGE_TIME);
        let is_due = !self.paused && Instant::now() >= self.next_refresh;
        if is_due {
            self.lost = lost;
            self.refresh(symbolizer);
        }
        is_due
    }

    /// Shows a message for some seconds, or until the next key.
    pub fn tell(&mut self, message: String) {
        self.message = Some((message, Instant::now()));
    }

    /// Notes that no more events will come. Says whether the user is in the middle of reading.
    pub fn end(&mut self, symbolizer: &Symbolizer) -> bool {
        self.ended = true;
        if !self.paused {
            self.refresh(symbolizer);
        }
        self.paused || self.typing || self.code.is_some()
    }

    /// The hottest rows of the current pane.
    pub fn into_table(mut self, symbolizer: &Symbolizer, limit: usize) -> Table {
        self.query(symbolizer, limit).unwrap_or_default().table
    }

    fn refresh(&mut self, symbolizer: &Symbolizer) {
        let start = Instant::now();
        self.snapshot = self.recent.snapshot(symbolizer);
        self.rank(symbolizer);
        if let Some(code) = &mut self.code {
            code.renew(&mut self.annotator, &self.snapshot, symbolizer);
        }
        let interval = REFRESH[usize::from(self.snapshot.profile.totals.samples() != 0)];
        self.next_refresh = start + interval.max(start.elapsed() * DUTY);
    }

    fn query(&mut self, symbolizer: &Symbolizer, limit: usize) -> anyhow::Result<Rows> {
        let query = Query {
            order: self.settings.order,
            search: &self.search,
            limit,
            lines: self.settings.lines,
        };
        match self.ranked_pane() {
            Some(pane) => pane.rank(&self.snapshot.profile, symbolizer, query),
            None => Ok(Rows::of_estimates(
                &self.snapshot.estimates,
                symbolizer,
                query,
            )),
        }
    }

    /// The pane in view, or `None` if that is the one of unpredictable branches.
    fn ranked_pane(&self) -> Option<Pane> {
        Pane::ALL.get(self.pane).map(|(pane, _)| *pane)
    }

    /// Renews the rows. A cursor that has left the first row stays with its row.
    fn rank(&mut self, symbolizer: &Symbolizer) {
        let chosen = self.rows.subjects.get(self.cursor.at).copied();
        let rows = self.query(symbolizer, MAX_ROWS);
        self.why_empty = match &rows {
            _ if self.snapshot.profile.totals.samples() == 0 => "waiting for samples".into(),
            Err(error) => error.to_string(),
            Ok(rows) if rows.total != 0 => "no row matches the search".into(),
            Ok(_) => "nothing of this kind has been sampled".into(),
        };
        self.rows = rows.unwrap_or_default();
        let subjects = &self.rows.subjects;
        let chosen = chosen.filter(|_| self.cursor.at != 0);
        let moved = chosen.and_then(|old| subjects.iter().position(|new| new.ends == old.ends));
        let last = subjects.len().saturating_sub(1);
        self.cursor.at = moved.unwrap_or(self.cursor.at.min(last));
    }
}
