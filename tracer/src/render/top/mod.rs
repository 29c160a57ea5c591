//! `tracer top`: a live view of a stream of samples.
//!
//! ```text
//! Top counts samples --snapshots--> View answers keys and draws --questions--> a worker for tables
//! on the capture's thread           on any thread               <--answers---  a worker for code
//! ```
//!
//! Only the workers read symbols and DWARF, so neither the counting nor the keys wait for those.
//! [`Screen`] alone touches the terminal.

mod code;
mod columns;
mod console;
mod draw;
mod keys;
mod list;
mod recent;
mod screen;
mod view;
mod worker;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub(crate) use console::Console;
pub(crate) use screen::Screen;

use super::pane::Order;
use crate::analysis::annotate::Annotator;
use crate::model::Event;
use crate::process::Symbolizer;
use crate::render::Table;
use recent::Recent;
use view::View;

/// How often the view is renewed: while it is empty, and after that.
const REFRESH: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
/// The time between two renewals is at least this many times what the last one took.
const DUTY: u32 = 10;

/// The rows that stay on the terminal are not squeezed into fewer columns than this.
const LEAST_WIDTH: usize = 80;

/// How the view starts.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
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
pub(crate) struct Top {
    recent: Recent,
    next_refresh: Instant,
    view: SharedView,
}

#[derive(Clone)]
struct SharedView(Arc<Mutex<View>>);

impl SharedView {
    fn lock(&self) -> MutexGuard<'_, View> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Top {
    /// An empty view. Without `branches` it starts on the functions.
    pub(crate) fn new(settings: Settings, annotator: Annotator, branches: bool) -> Self {
        let recent = Recent::new(settings.window);
        let view = View::new(settings, annotator.into_sources(), branches);
        Self {
            recent,
            next_refresh: Instant::now(),
            view: SharedView(Arc::new(Mutex::new(view))),
        }
    }

    /// Counts the event that `symbolizer` has just observed. A pause does not stop this.
    pub(crate) fn add(&mut self, event: &Event, symbolizer: &Symbolizer) {
        self.recent.add(event, symbolizer);
    }

    /// Lets time pass, with `lost` samples dropped so far. Says whether the view has changed since
    /// it was last drawn. Rows and code come some ticks after the key that asks for them.
    pub(crate) fn tick(&mut self, symbolizer: &Symbolizer, lost: u64) -> bool {
        let mut view = self.view.lock();
        let (paused, ended) = (view.paused, view.ended);
        if std::mem::take(&mut view.wants_zero) {
            self.recent.clear();
            self.next_refresh = Instant::now();
        }
        drop(view);
        if !ended {
            self.recent.age(symbolizer);
            if !paused && Instant::now() >= self.next_refresh {
                self.refresh(symbolizer);
                self.view.lock().lost = lost;
            }
        }
        self.view.lock().poll()
    }

    /// Shows a message for some seconds, or until the next key.
    pub(crate) fn tell(&mut self, message: String) {
        self.view.lock().tell(message);
    }

    /// What the view has told the user of files that could not be used, since the last call. Untrusted.
    pub(crate) fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.view.lock().notices)
    }

    /// Notes that no more events will come. Says whether the user is in the middle of reading.
    pub(crate) fn end(&mut self, symbolizer: &Symbolizer) -> bool {
        self.refresh(symbolizer);
        let mut view = self.view.lock();
        view.ended = true;
        view.is_being_read()
    }

    /// The hottest rows of the current pane, no wider than the screen was. This waits for their names.
    pub(crate) fn into_table(self, symbolizer: &Symbolizer, limit: usize) -> Table {
        let view = self.view.lock();
        let (snapshot, question) = (&view.snapshot, view.ranking.question(&view.settings));
        let rows = question.rows(&snapshot.profile, &snapshot.estimates, symbolizer, limit);
        columns::fitted_table(&rows.unwrap_or_default().table, view.width.max(LEAST_WIDTH))
    }

    fn refresh(&mut self, symbolizer: &Symbolizer) {
        let start = Instant::now();
        let snapshot = self.recent.snapshot(symbolizer);
        let interval = REFRESH[usize::from(snapshot.profile.totals.samples() != 0)];
        self.next_refresh = start + interval.max(start.elapsed() * DUTY);
        self.view.lock().take_snapshot(snapshot);
    }
}
