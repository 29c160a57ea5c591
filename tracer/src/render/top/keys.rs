//! What each key does in `top`.

use anyhow::{Context, Result, ensure};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::list::{Cursor, List, Ranked, Topic};
use super::view::{Page, View};
use crate::analysis::report::Sort;
use crate::profile::Site;
use crate::render::pane::Order;

const MAX_SEARCH: usize = 200;
const MAX_WAITING_KEYS: usize = 256;
const SHIFT_STEP: u16 = 8;

impl View {
    pub(super) fn press(&mut self, key: KeyEvent) {
        (self.message, self.has_changed) = (None, true);
        let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
        let will_type = self.typing || self.waiting_keys.contains(&KeyCode::Char('/'));
        match key.code {
            // In raw mode, Ctrl-C and Ctrl-\ arrive as keys and not as signals.
            KeyCode::Char('c' | '\\' | '4') if is_control => self.has_quit = true,
            KeyCode::Char('h') if is_control && self.typing => self.act(KeyCode::Backspace),
            _ if is_control => {}
            KeyCode::Char('q' | 'Q') if !will_type => self.has_quit = true,
            KeyCode::Esc => {
                self.waiting_keys.clear();
                self.act(KeyCode::Esc);
            }
            code if self.waiting_keys.len() < MAX_WAITING_KEYS => {
                self.waiting_keys.push_back(code);
                self.press_waiting_keys();
            }
            _ => {}
        }
    }

    pub(super) fn press_waiting_keys(&mut self) {
        while let Some(&key) = self.waiting_keys.front()
            && !self.must_wait(key)
        {
            self.waiting_keys.pop_front();
            self.act(key);
        }
    }

    /// Whether the key acts on rows or code that a worker has yet to give.
    fn must_wait(&self, key: KeyCode) -> bool {
        let needs_rows = matches!(key, KeyCode::Enter | KeyCode::Char('c' | 'C'))
            || Cursor::default().step(key, 0);
        matches!(self.pages.last(), Some(Page::Opening { .. }))
            || self.is_behind_keys && !self.typing && needs_rows
    }

    fn act(&mut self, key: KeyCode) {
        self.has_changed = true;
        let outcome = match key {
            _ if self.typing => return self.type_key(key),
            KeyCode::Char(letter) => self.command(KeyCode::Char(letter.to_ascii_lowercase())),
            _ => self.command(key),
        };
        if let Err(error) = outcome {
            self.tell(format!("{error:#}"));
        }
    }

    fn type_key(&mut self, key: KeyCode) {
        self.typing = matches!(key, KeyCode::Char(_) | KeyCode::Backspace);
        self.edit_search(|text| match key {
            KeyCode::Char(c) if text.len() < MAX_SEARCH => text.push(c),
            KeyCode::Backspace => drop(text.pop()),
            KeyCode::Esc => text.clear(),
            _ => {}
        });
    }

    /// Changes the search that is in view: the code's or the table's.
    fn edit_search(&mut self, edit: impl FnOnce(&mut String)) {
        if let Some(code) = self.code() {
            edit(&mut code.search);
            code.find(0);
        } else if let Some(list) = self.list() {
            edit(&mut list.search);
            self.start_over();
        }
    }

    fn command(&mut self, key: KeyCode) -> Result<()> {
        let has_search = self.list().is_some_and(|list| !list.search.is_empty());
        match key {
            KeyCode::Char('q') => self.has_quit = true,
            KeyCode::Char('/') => {
                self.typing = true;
                self.edit_search(String::clear);
            }
            KeyCode::Char('p' | ' ') => self.set_paused(!self.paused),
            KeyCode::Char('z') if !self.ended => {
                self.wants_zero = true;
                self.set_paused(false);
            }
            KeyCode::Esc if has_search => self.edit_search(String::clear),
            KeyCode::Esc | KeyCode::Backspace if !self.pages.is_empty() => self.go_back(),
            KeyCode::Tab | KeyCode::BackTab | KeyCode::Left | KeyCode::Right
                if self.pages.is_empty() =>
            {
                let (tab, tabs) = (self.ranking.topic.tab().unwrap_or(0), Topic::tabs().len());
                let is_forward = matches!(key, KeyCode::Tab | KeyCode::Right);
                self.choose_tab((tab + if is_forward { 1 } else { tabs - 1 }) % tabs);
            }
            KeyCode::Char(digit @ '1'..='9') => self.choose_tab(digit as usize - '1' as usize),
            KeyCode::Char('s') if self.pages.is_empty() => {
                self.settings.order = self.next_order();
                self.start_over();
            }
            _ if self.code().is_some() => return self.code_command(key),
            _ => self.list_command(key),
        }
        Ok(())
    }

    fn choose_tab(&mut self, index: usize) {
        let tabs = Topic::tabs();
        self.pages.clear();
        self.ranking.topic = tabs[index.min(tabs.len() - 1)].0;
        self.ranking.ranked = Ranked::default();
        self.start_over();
    }

    fn list_command(&mut self, key: KeyCode) {
        let Some(list) = self.list() else { return };
        let is_exact = !matches!(list.topic, Topic::Pane(pane) if !pane.names_instructions());
        match (key, list.site()) {
            (KeyCode::Enter, Some(site)) => self.open(Page::Opening { site, is_exact }),
            (KeyCode::Char('c'), Some(site)) => self.open_callers(site),
            _ => drop(list.cursor.step(key, list.ranked.rows.subjects.len())),
        }
    }

    fn open_callers(&mut self, site: Site) {
        self.open(Page::Callers(Box::new(List::new(Topic::Callers(site)))));
    }

    fn start_over(&mut self) {
        if let Some(list) = self.list() {
            list.cursor.at = 0;
        }
        self.ask_for_user();
    }

    /// The next order that the profile has data for.
    fn next_order(&self) -> Order {
        let branches = self.snapshot.profile.totals.branches;
        let orders = [
            (Order::By(Sort::Count), true),
            (
                Order::By(Sort::Mispredicts),
                branches.mispredict_rate().is_some(),
            ),
            (Order::By(Sort::Cycles), branches.mean_cycles().is_some()),
            (Order::Name, true),
        ];
        let later = orders.iter().skip_while(|it| it.0 != self.settings.order);
        let next = later.skip(1).find(|it| it.1);
        next.unwrap_or(&orders[0]).0
    }

    fn code_command(&mut self, key: KeyCode) -> Result<()> {
        let Some(code) = self.code() else {
            return Ok(());
        };
        match key {
            KeyCode::Enter => {
                let site = code.target().context("this line has no target to follow")?;
                let is_exact = true;
                self.open(Page::Opening { site, is_exact });
            }
            KeyCode::Char('c') => {
                let site = code.site();
                self.open_callers(site);
            }
            KeyCode::Char('a') => code.toggle_folding(),
            KeyCode::Char('h') => {
                code.cursor.at = code.sheet.line_of(code.annotated.listing.hottest());
            }
            KeyCode::Char('n') => ensure!(code.find(1), "no line has {}", code.search),
            KeyCode::Left => code.shift = code.shift.saturating_sub(SHIFT_STEP),
            KeyCode::Right => code.shift = code.shift.saturating_add(SHIFT_STEP).min(1000),
            _ => drop(code.cursor.step(key, code.sheet.lines.len())),
        }
        Ok(())
    }
}

impl Cursor {
    /// Returns whether the key is one that moves.
    fn step(&mut self, key: KeyCode, len: usize) -> bool {
        let at = match key {
            KeyCode::Up | KeyCode::Char('k') => self.at.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => self.at + 1,
            KeyCode::PageUp => self.at.saturating_sub(self.page),
            KeyCode::PageDown => self.at + self.page,
            KeyCode::Home => 0,
            KeyCode::End => len,
            _ => return false,
        };
        self.at = at.min(len.saturating_sub(1));
        true
    }
}
