//! What each key does in `top`.

use std::ops::ControlFlow;

use anyhow::{Context, Result};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::code::Code;
use super::recent::Recent;
use super::{Cursor, Top};
use crate::analysis::annotate::Function;
use crate::analysis::report::{End, Sort};
use crate::process::Symbolizer;
use crate::profile::Site;
use crate::render::pane::{Order, Pane};

const MAX_SEARCH: usize = 200;
const SHIFT_STEP: u16 = 8;

impl Top {
    /// Handles a key, and returns `Break` if the user wants to quit.
    pub fn press(&mut self, key: KeyEvent, symbolizer: &Symbolizer) -> ControlFlow<()> {
        self.message = None;
        let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
        match key.code {
            // In raw mode, Ctrl-C and Ctrl-\ arrive as keys and not as signals.
            KeyCode::Char('c' | '\\' | '4') if is_control => return ControlFlow::Break(()),
            KeyCode::Char('h') if is_control && self.typing => {
                self.type_key(KeyCode::Backspace, symbolizer);
            }
            _ if is_control => {}
            code if self.typing => self.type_key(code, symbolizer),
            KeyCode::Char('q' | 'Q') => return ControlFlow::Break(()),
            code => {
                let code = match code {
                    KeyCode::Char(c) => KeyCode::Char(c.to_ascii_lowercase()),
                    other => other,
                };
                if let Err(error) = self.command(code, symbolizer) {
                    self.tell(format!("{error:#}"));
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn type_key(&mut self, key: KeyCode, symbolizer: &Symbolizer) {
        let text = self.search_text();
        match key {
            KeyCode::Char(c) if text.len() < MAX_SEARCH => text.push(c),
            KeyCode::Backspace => drop(text.pop()),
            KeyCode::Esc => text.clear(),
            _ => {}
        }
        self.typing = matches!(key, KeyCode::Char(_) | KeyCode::Backspace);
        match &mut self.code {
            Some(code) => drop(code.find(0)),
            None => self.start_over(symbolizer),
        }
    }

    /// The search that is in view: the code's or the table's.
    pub(super) fn search_text(&mut self) -> &mut String {
        let of_code = self.code.as_mut().map(|code| &mut code.search);
        of_code.unwrap_or(&mut self.search)
    }

    fn command(&mut self, key: KeyCode, symbolizer: &Symbolizer) -> Result<()> {
        match key {
            KeyCode::Char('/') => {
                self.typing = true;
                self.search_text().clear();
                self.rank(symbolizer);
            }
            KeyCode::Char('p' | ' ') => {
                self.paused = !self.paused;
                if !self.paused {
                    self.refresh(symbolizer);
                }
            }
            KeyCode::Char('z') if !self.ended => {
                self.recent = Recent::new(self.settings.window);
                self.paused = false;
                self.refresh(symbolizer);
            }
            _ if self.code.is_some() => return self.code_command(key, symbolizer),
            _ => return self.table_command(key, symbolizer),
        }
        Ok(())
    }

    fn table_command(&mut self, key: KeyCode, symbolizer: &Symbolizer) -> Result<()> {
        let panes = Pane::ALL.len() + 1;
        match key {
            KeyCode::Tab | KeyCode::Right => self.pane = (self.pane + 1) % panes,
            KeyCode::BackTab | KeyCode::Left => self.pane = (self.pane + panes - 1) % panes,
            KeyCode::Char(digit @ '1'..='9') => {
                self.pane = (digit as usize - '1' as usize).min(panes - 1);
            }
            KeyCode::Char('s') => self.settings.order = self.next_order(),
            KeyCode::Esc => self.search.clear(),
            KeyCode::Enter => {
                let subject = self.rows.subjects.get(self.cursor.at);
                if let Some(site) = subject.and_then(|subject| subject.ends[0]) {
                    let is_exact = self.ranked_pane().is_none_or(Pane::names_instructions);
                    self.code = Some(self.open(site, is_exact, symbolizer)?);
                }
                return Ok(());
            }
            _ => {
                self.cursor.step(key, self.rows.subjects.len());
                return Ok(());
            }
        }
        self.start_over(symbolizer);
        Ok(())
    }

    fn start_over(&mut self, symbolizer: &Symbolizer) {
        self.cursor.at = 0;
        self.rank(symbolizer);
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

    fn code_command(&mut self, key: KeyCode, symbolizer: &Symbolizer) -> Result<()> {
        let Some(code) = &mut self.code else {
            return Ok(());
        };
        match key {
            KeyCode::Esc | KeyCode::Backspace => {
                let mut trail = std::mem::take(&mut code.trail);
                self.code = None;
                if let Some(from) = trail.pop() {
                    let code = self.open(from.into(), true, symbolizer)?;
                    self.code.insert(code).trail = trail;
                } else {
                    self.annotator.forget_types();
                }
            }
            KeyCode::Enter => {
                let (from, to) = code.branch().context("this line has no target to follow")?;
                let trail = code.trail.clone();
                let code = self.open(to, true, symbolizer)?;
                self.code.insert(code).come_from(trail, from);
            }
            KeyCode::Char('a') => code.toggle_folding(&self.snapshot.estimates),
            KeyCode::Char('h') => code.cursor.at = code.sheet.line_of(code.listing.hottest()),
            KeyCode::Char('n') => anyhow::ensure!(code.find(1), "no line has {}", code.search),
            KeyCode::Left => code.shift = code.shift.saturating_sub(SHIFT_STEP),
            KeyCode::Right => code.shift = code.shift.saturating_add(SHIFT_STEP).min(1000),
            _ => code.cursor.step(key, code.sheet.lines.len()),
        }
        Ok(())
    }

    /// The code around `site`, with the cursor on it if `is_exact` and else on the hottest line.
    fn open(&mut self, site: Site, is_exact: bool, symbolizer: &Symbolizer) -> Result<Code> {
        let place = site.place();
        let function = place.and_then(|place| Function::at(symbolizer, place));
        let function = function.with_context(|| {
            let name = End::of(symbolizer, site, false);
            format!("cannot show the code: {name} is in no known function")
        })?;
        let (snapshot, place) = (&self.snapshot, place.filter(|_| is_exact));
        Code::open(&mut self.annotator, snapshot, symbolizer, function, place)
    }
}

impl Cursor {
    fn step(&mut self, key: KeyCode, len: usize) {
        let at = match key {
            KeyCode::Up | KeyCode::Char('k') => self.at.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => self.at + 1,
            KeyCode::PageUp => self.at.saturating_sub(self.page),
            KeyCode::PageDown => self.at + self.page,
            KeyCode::Home => 0,
            KeyCode::End => len,
            _ => self.at,
        };
        self.at = at.min(len.saturating_sub(1));
    }
}
