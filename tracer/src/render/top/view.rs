//! What `top` shows, and keeping that up to date by asking the workers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use ratatui::crossterm::event::KeyCode;

use super::code::{self, Annotated, Code};
use super::list::{self, List, Question, Ranked, Topic};
use super::recent::Snapshot;
use super::worker::{Answer, Letter, Worker};
use super::{DUTY, Settings};
use crate::analysis::annotate::Sources;
use crate::analysis::report;
use crate::profile::Site;
use crate::render::pane::Pane;

const MESSAGE_TIME: Duration = Duration::from_secs(5);
/// A worker that takes longer than this is said to be at work.
const LATE: Duration = Duration::from_millis(700);
/// How many pages can be gone back over.
const MAX_PAGES: usize = 32;
/// Notices that nobody takes are not kept past this many.
const MAX_NOTICES: usize = 256;
/// How often rows that show addresses are ranked again, in case their names have come.
const NAMES_POLL: Duration = Duration::from_millis(250);

/// What covers the ranking.
pub(super) enum Page {
    Callers(Box<List>),
    /// Code that has been asked for. The cursor will be on `site` if `is_exact`, and else on the
    /// hottest line.
    Opening {
        site: Site,
        is_exact: bool,
    },
    Code(Box<Code>),
}

pub(super) struct View {
    pub settings: Settings,
    pub snapshot: Arc<Snapshot>,
    /// The table with the tabs.
    pub ranking: List,
    /// The last of these is in view.
    pub pages: Vec<Page>,
    /// Keys go to the search text.
    pub typing: bool,
    /// Keys that were typed ahead of the rows or the code that they act on.
    pub waiting_keys: VecDeque<KeyCode>,
    pub paused: bool,
    pub ended: bool,
    pub wants_zero: bool,
    pub has_quit: bool,
    /// The samples that the capture has dropped since it began.
    pub lost: u64,
    /// What to tell the user, and since when. Untrusted.
    pub message: Option<(String, Instant)>,
    pub notices: Vec<String>,
    /// The width of the screen, and whether the view has changed, since it was last drawn.
    pub width: usize,
    pub has_changed: bool,
    /// What is in view is not yet what the user's last key asked for.
    pub is_behind_keys: bool,
    /// The snapshot that the rows or the code in view are of.
    shown: Arc<Snapshot>,
    /// A snapshot that came during a pause.
    held_back: Option<Arc<Snapshot>>,
    asking: Asking,
    list_worker: Worker<Question, Ranked>,
    code_worker: Worker<Site, Result<Annotated>>,
}

/// When to ask a worker. One question is open at a time.
struct Asking {
    serial: u64,
    open_since: Option<Instant>,
    is_outdated: bool,
    not_before: Instant,
    last_took: Duration,
}

impl View {
    pub(super) fn new(settings: Settings, sources: Sources, branches: bool) -> Self {
        let pane = match branches {
            true => Pane::Report(report::View::Branch),
            false => Pane::Functions,
        };
        Self {
            settings,
            snapshot: Arc::default(),
            ranking: List::new(Topic::Pane(pane)),
            pages: Vec::new(),
            typing: false,
            waiting_keys: VecDeque::new(),
            paused: false,
            ended: false,
            wants_zero: false,
            has_quit: false,
            lost: 0,
            message: None,
            notices: Vec::new(),
            width: 80,
            has_changed: true,
            is_behind_keys: false,
            shown: Arc::default(),
            held_back: None,
            asking: Asking {
                serial: 0,
                open_since: None,
                is_outdated: false,
                not_before: Instant::now(),
                last_took: Duration::ZERO,
            },
            list_worker: list::worker(),
            code_worker: code::worker(sources),
        }
    }

    pub(super) fn take_snapshot(&mut self, snapshot: Snapshot) {
        self.held_back = Some(Arc::new(snapshot));
        self.catch_up();
    }

    fn catch_up(&mut self) {
        self.has_changed = true;
        if let Some(snapshot) = self.held_back.take_if(|_| !self.paused) {
            (self.snapshot, self.asking.is_outdated) = (snapshot, true);
        }
    }

    pub(super) fn set_paused(&mut self, paused: bool) {
        self.paused = paused;
        // The pause is to hold what the user sees, and not what a worker is about to answer.
        if paused && !Arc::ptr_eq(&self.snapshot, &self.shown) {
            self.held_back = Some(std::mem::replace(&mut self.snapshot, self.shown.clone()));
            self.ask_again();
        }
        self.catch_up();
    }

    pub(super) fn tell(&mut self, message: String) {
        (self.message, self.has_changed) = (Some((message, Instant::now())), true);
    }

    pub(super) fn is_being_read(&self) -> bool {
        self.paused || self.typing || !self.pages.is_empty()
    }

    /// Whether a worker has kept the user waiting.
    pub(super) fn is_late(&self) -> bool {
        self.asking.open_since.is_some_and(|it| it.elapsed() > LATE)
    }

    /// The table in view, unless code is.
    pub(super) fn list(&mut self) -> Option<&mut List> {
        match self.pages.last_mut() {
            None => Some(&mut self.ranking),
            Some(Page::Callers(list)) => Some(list),
            Some(Page::Opening { .. } | Page::Code(_)) => None,
        }
    }

    pub(super) fn code(&mut self) -> Option<&mut Code> {
        match self.pages.last_mut()? {
            Page::Code(code) => Some(code),
            Page::Callers(_) | Page::Opening { .. } => None,
        }
    }

    pub(super) fn open(&mut self, page: Page) {
        if self.pages.len() == MAX_PAGES {
            self.pages.remove(0);
        }
        self.pages.push(page);
        self.ask_for_user();
    }

    pub(super) fn go_back(&mut self) {
        self.pages.pop();
        self.is_behind_keys = false;
        self.ask_again();
    }

    /// Asks at once, because the user has changed the question.
    pub(super) fn ask_for_user(&mut self) {
        self.is_behind_keys = true;
        self.ask_again();
    }

    /// Drops the open question, and asks anew at the next poll.
    fn ask_again(&mut self) {
        self.asking = Asking {
            serial: self.asking.serial + 1,
            open_since: None,
            is_outdated: true,
            not_before: Instant::now(),
            last_took: Duration::ZERO,
        };
    }

    /// Takes the workers' answers and asks what is due. Says whether the view needs drawing.
    pub(super) fn poll(&mut self) -> bool {
        while let Some(answer) = self.list_worker.answer() {
            if let Some(ranked) = self.accept(answer) {
                self.take_rows(ranked);
            }
        }
        while let Some(answer) = self.code_worker.answer() {
            if let Some(annotated) = self.accept(answer) {
                self.take_code(annotated);
            }
        }
        self.press_waiting_keys();
        self.ask_if_due();
        let is_old = |(_, since): &mut (_, Instant)| since.elapsed() > MESSAGE_TIME;
        self.has_changed |= self.message.take_if(is_old).is_some();
        self.has_changed
    }

    /// The content of an answer, if it is to the open question.
    fn accept<T>(&mut self, answer: Answer<T>) -> Option<T> {
        for notice in answer.notices {
            self.tell(notice.clone());
            let has_room = self.notices.len() < MAX_NOTICES;
            self.notices.extend(has_room.then_some(notice));
        }
        if answer.letter.serial != self.asking.serial {
            return None;
        }
        // One slow answer has had to read files, which the next need not.
        let before = std::mem::replace(&mut self.asking.last_took, answer.took);
        self.asking.not_before = Instant::now() + before.min(answer.took) * DUTY;
        self.is_behind_keys = false;
        (self.asking.open_since, self.has_changed) = (None, true);
        self.shown = answer.letter.snapshot;
        Some(answer.letter.content)
    }

    fn take_rows(&mut self, ranked: Ranked) {
        if !ranked.unnamed.is_empty() {
            self.asking.is_outdated = true;
            self.asking.not_before = self.asking.not_before.max(Instant::now() + NAMES_POLL);
        }
        if let Some(list) = self.list() {
            list.renew(ranked);
        }
    }

    fn take_code(&mut self, annotated: Result<Annotated>) {
        match (self.pages.last_mut(), annotated) {
            (Some(Page::Code(code)), Ok(annotated)) => code.renew(annotated),
            (Some(&mut Page::Opening { site, is_exact }), Ok(annotated)) => {
                let code = Code::open(annotated, site.place().filter(|_| is_exact), self.width);
                self.pages.pop();
                self.pages.push(Page::Code(Box::new(code)));
            }
            (Some(Page::Opening { .. }), Err(error)) => {
                self.waiting_keys.clear();
                self.go_back();
                self.tell(format!("{error:#}"));
            }
            // Code that can no longer be read keeps its last figures.
            _ => {}
        }
    }

    fn ask_if_due(&mut self) {
        let asking = &mut self.asking;
        if asking.open_since.is_some() || !asking.is_outdated || Instant::now() < asking.not_before
        {
            return;
        }
        (asking.open_since, asking.is_outdated) = (Some(Instant::now()), false);
        let (lists, code) = (&self.list_worker, &self.code_worker);
        match self.pages.last() {
            None => lists.ask(self.letter(self.ranking.question(&self.settings))),
            Some(Page::Callers(list)) => lists.ask(self.letter(list.question(&self.settings))),
            Some(Page::Opening { site, .. }) => code.ask(self.letter(*site)),
            Some(Page::Code(shown)) => code.ask(self.letter(shown.site())),
        }
    }

    fn letter<T>(&self, content: T) -> Letter<T> {
        Letter {
            serial: self.asking.serial,
            snapshot: self.snapshot.clone(),
            content,
        }
    }
}
