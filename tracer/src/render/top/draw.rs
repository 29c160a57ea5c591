//! Draws `top`'s state.

use std::ops::Range;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Tabs, Wrap};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::code::Code;
use super::{Cursor, Top};
use crate::analysis::report::Sort;
use crate::model::{Printable, Quantity};
use crate::render::Align;
use crate::render::listing::Role;
use crate::render::pane::{Order, Pane};

const GAP: &str = "  ";
/// A column of names is not cut to less than this to make a table fit.
const MIN_WIDTH: usize = 12;
/// How many lines stay in view beyond the cursor.
const CONTEXT: usize = 3;

const TABLE_KEYS: &str = "q quit  Enter code  Tab view  s sort  / search  p pause  z zero";
const CODE_KEYS: &str =
    "q quit  Esc back  Enter follow  a all  h hottest  / search  n next  p pause";

impl Top {
    /// Draws the whole screen.
    pub fn draw(&mut self, frame: &mut Frame) {
        let line = Constraint::Length(1);
        let rows = Layout::vertical([line, line, line, Constraint::Fill(1), line]);
        let [status, title, heading, body, footer] = frame.area().layout(&rows);
        frame.render_widget(self.status(), status);
        frame.render_widget(self.footer(), footer);
        if let Some(code) = &mut self.code {
            return draw_code(frame, code, [title, heading, body]);
        }
        let titles = Pane::ALL.map(|(_, title)| title).into_iter();
        // Without padding, all tabs fit into 80 columns.
        let tabs = Tabs::new(titles.chain(["Unpredictable"])).padding("", "");
        let tabs = tabs.divider("  ").select(self.pane);
        frame.render_widget(tabs.highlight_style(Style::new().bold().reversed()), title);
        if self.rows.subjects.is_empty() {
            let why = Paragraph::new(self.why_empty.as_str()).wrap(Wrap { trim: true });
            return frame.render_widget(why.dim(), body);
        }
        self.draw_table(frame, heading, body);
    }

    fn status(&self) -> Line<'_> {
        let totals = &self.snapshot.profile.totals;
        let state = match (self.paused, self.ended) {
            (true, _) => " PAUSED ".black().on_yellow(),
            (_, true) => " ENDED ".black().on_yellow(),
            _ => " tracer top ".black().on_cyan(),
        };
        let order = match self.settings.order {
            _ if self.ranked_pane().is_none() => "estimated misses",
            Order::By(Sort::Count) => "count",
            Order::By(Sort::Mispredicts) => "mispredicts",
            Order::By(Sort::Cycles) => "cycles",
            Order::Name => "name",
        };
        let (samples, branches) = (
            Quantity(totals.samples(), "sample"),
            Quantity(totals.branches.count, "branch"),
        );
        let seconds = self.snapshot.span.as_secs();
        let counts = format!(" {samples}, {branches} in {seconds} s, by {order} ");
        let lost = (self.lost != 0).then(|| format!("{} lost ", self.lost).red());
        let title = format!("· {}", Printable(&self.settings.title)).dim();
        Line::from_iter(
            [state, counts.into()]
                .into_iter()
                .chain(lost)
                .chain([title]),
        )
    }

    fn footer(&mut self) -> Line<'_> {
        let search = Printable(self.search_text()).to_string();
        let keys = if self.code.is_some() {
            CODE_KEYS
        } else {
            TABLE_KEYS
        };
        match &self.message {
            _ if self.typing => Line::from_iter([format!("/{search}").into(), " ".reversed()]),
            Some((message, _)) => Printable(message).to_string().yellow().into(),
            None if search.is_empty() => keys.dim().into(),
            None => Line::from_iter([format!("/{search}  ").yellow(), keys.dim()]),
        }
    }

    fn draw_table(&mut self, frame: &mut Frame, heading: Rect, body: Rect) {
        let (table, subjects) = (&self.rows.table, &self.rows.subjects);
        let columns = Vec::from_iter(table.columns());
        let first: usize = subjects[..self.cursor.at].iter().map(|it| it.lines).sum();
        let chosen = first..first + subjects[self.cursor.at].lines;
        let in_view = self.cursor.scroll_to(first, table.rows().len(), body);
        let lines = Vec::from_iter(table.rows().skip(in_view.start).take(in_view.len()));

        let mut widths = Vec::from_iter(columns.iter().enumerate().map(|(index, column)| {
            let cells = lines.iter().map(|line| line[index].width());
            cells.fold(column.title.width(), usize::max)
        }));
        let room = usize::from(body.width).saturating_sub(GAP.len() * (widths.len() - 1));
        widths
            .iter_mut()
            .for_each(|it| *it = room.max(MIN_WIDTH).min(*it));
        while widths.iter().sum::<usize>() > room
            && let Some(widest) = widths.iter_mut().filter(|it| **it > MIN_WIDTH).max()
        {
            *widest -= 1;
        }
        let line = |cells: &[&str]| {
            let cells = cells.iter().zip(&columns).zip(&widths);
            Line::from_iter(cells.map(|((cell, column), &width)| {
                let text = Span::from(fit(cell, width, column.align) + GAP);
                match (column.align, column.title) {
                    (Align::Right, _) | (_, "Kind") => text,
                    (_, "Binary" | "From line" | "To line") => text.dim(),
                    _ => text.cyan(),
                }
            }))
        };
        let titles = Vec::from_iter(columns.iter().map(|column| column.title));
        frame.render_widget(plain(line(&titles)).bold(), heading);
        let lines =
            lines
                .iter()
                .zip(in_view)
                .map(|(cells, number)| match chosen.contains(&number) {
                    true => plain(line(cells)).reversed(),
                    false => line(cells),
                });
        frame.render_widget(Paragraph::new(Vec::from_iter(lines)), body);
    }
}

fn plain(line: Line) -> Line<'static> {
    line.to_string().into()
}

/// Pads text to `width` columns, or cuts it in the middle: a name's end has its offset.
fn fit(text: &str, width: usize, align: Align) -> String {
    let mut text = text.to_owned();
    if text.width() > width {
        let within = |mut room: usize| {
            move |c: &char| {
                let left = room.checked_sub(c.width().unwrap_or(0));
                left.inspect(|left| room = *left).is_some()
            }
        };
        let tail = Vec::from_iter(text.chars().rev().take_while(within(width / 2)));
        let head = text.chars().take_while(within((width - 1) / 2));
        text = head.chain(['…']).chain(tail.into_iter().rev()).collect();
    }
    let padding = " ".repeat(width.saturating_sub(text.width()));
    match align {
        Align::Left => text + &padding,
        Align::Right => padding + &text,
    }
}

fn draw_code(frame: &mut Frame, code: &mut Code, [title, heading, body]: [Rect; 3]) {
    let (listing, sheet) = (&code.listing, &code.sheet);
    let binary = Printable(listing.name.short_dso());
    let about = format!(" in {binary}: {}", listing.shares());
    let name = Line::from_iter([listing.name.to_string().cyan().bold(), about.into()]);
    frame.render_widget(name, title);
    let titles = Paragraph::new(sheet.heading.as_str()).bold();
    frame.render_widget(titles.scroll((0, code.shift)), heading);

    let in_view = code
        .cursor
        .scroll_to(code.cursor.at, sheet.lines.len(), body);
    let lines = in_view.map(|number| {
        let spans = sheet.lines[number].spans.iter();
        let line = Line::from_iter(spans.map(|(role, text)| Span::styled(text, style(*role))));
        match number == code.cursor.at {
            true => plain(line).reversed(),
            false => line,
        }
    });
    let lines = Paragraph::new(Vec::from_iter(lines));
    frame.render_widget(lines.scroll((0, code.shift)), body);
}

fn style(role: Role) -> Style {
    let plain = Style::new();
    match role {
        Role::Hot => plain.red().bold(),
        Role::Warm => plain.yellow(),
        Role::Plain => plain,
        Role::Faint => plain.dim(),
        Role::Arrow => plain.blue(),
        Role::Name => plain.cyan(),
        Role::Source => plain.green(),
        Role::Type => plain.magenta(),
    }
}

impl Cursor {
    /// Scrolls `line` of `len` into `area`, to its middle the first time. Returns the lines in view.
    fn scroll_to(&mut self, line: usize, len: usize, area: Rect) -> Range<usize> {
        let height = usize::from(area.height).max(1);
        let context = match self.page {
            0 => (height - 1) / 2,
            _ => CONTEXT.min((height - 1) / 2),
        };
        self.page = height;
        self.top = self.top.min(line.saturating_sub(context));
        self.top = self.top.max((line + context + 1).saturating_sub(height));
        self.top = self.top.min(len.saturating_sub(height));
        self.top..len.min(self.top + height)
    }
}
