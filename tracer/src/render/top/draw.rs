//! Draws `top`'s state.

use std::ops::Range;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Tabs, Wrap};
use unicode_width::UnicodeWidthStr;

use super::code::Code;
use super::columns::{self, GAP};
use super::list::{Cursor, List, Topic};
use super::view::{Page, View};
use crate::analysis::report::Sort;
use crate::model::{Printable, Quantity};
use crate::render::fit::fit_name;
use crate::render::listing::Role;
use crate::render::pane::Order;

/// How many lines stay in view beyond the cursor.
const CONTEXT: usize = 3;
/// How many lines below a table spell out the row at the cursor.
const DETAIL_LINES: u16 = 2;
/// Those lines are left out if they would leave fewer rows than this.
const LEAST_ROWS: u16 = 8;
/// The name in a title is not cut to less than this.
const LEAST_TITLE: usize = 24;

const TABLE_KEYS: &str =
    "q quit  Enter code  c callers  Tab view  s sort  / search  p pause  z zero";
const CALLERS_KEYS: &str = "q quit  Esc back  Enter code  c its callers  / search  p pause";
const OPENING_KEYS: &str = "q quit  Esc cancel";
const CODE_KEYS: &str =
    "q quit  Esc back  Enter follow  c callers  a all  h hottest  / search  n next";

impl View {
    pub(super) fn draw(&mut self, frame: &mut Frame) {
        (self.width, self.has_changed) = (frame.area().width.into(), false);
        let line = Constraint::Length(1);
        let rows = Layout::vertical([line, line, line, Constraint::Fill(1), line]);
        let [status, title, heading, body, footer] = frame.area().layout(&rows);
        frame.render_widget(self.status(), status);
        frame.render_widget(self.footer(), footer);
        let areas = [title, heading, body];
        match self.pages.last_mut() {
            None => draw_list(frame, &mut self.ranking, areas),
            Some(Page::Callers(list)) => draw_list(frame, list, areas),
            Some(Page::Opening { .. }) => {
                frame.render_widget("reading the code and its debug information…".dim(), title);
            }
            Some(Page::Code(code)) => draw_code(frame, code, areas),
        }
    }

    fn status(&self) -> Line<'_> {
        let totals = &self.snapshot.profile.totals;
        let state = match (self.paused, self.ended) {
            (true, _) => " PAUSED ".black().on_yellow(),
            (_, true) => " ENDED ".black().on_yellow(),
            _ => " tracer top ".black().on_cyan(),
        };
        let order = match self.settings.order {
            _ if !self.pages.is_empty() => "",
            _ if self.ranking.topic == Topic::Unpredictable => ", by estimated misses",
            Order::By(Sort::Count | Sort::Total) => ", by count",
            Order::By(Sort::Mispredicts) => ", by mispredicts",
            Order::By(Sort::Cycles) => ", by cycles",
            Order::Name => ", by name",
        };
        let (samples, branches) = (
            Quantity(totals.samples(), "sample"),
            Quantity(totals.branches.count, "branch"),
        );
        let seconds = self.snapshot.span.as_secs();
        let counts = format!(" {samples}, {branches} in {seconds} s{order} ");
        let lost = (self.lost != 0).then(|| format!("{} lost ", self.lost).red());
        let title = format!("· {}", Printable(&self.settings.title)).dim();
        Line::from_iter(
            [state, counts.into()]
                .into_iter()
                .chain(lost)
                .chain([title]),
        )
    }

    fn footer(&self) -> Line<'_> {
        let (search, keys) = match self.pages.last() {
            None => (self.ranking.search.as_str(), TABLE_KEYS),
            Some(Page::Callers(list)) => (list.search.as_str(), CALLERS_KEYS),
            Some(Page::Opening { .. }) => ("", OPENING_KEYS),
            Some(Page::Code(code)) => (code.search.as_str(), CODE_KEYS),
        };
        let search = Printable(search).to_string();
        match &self.message {
            _ if self.typing => Line::from_iter([format!("/{search}").into(), " ".reversed()]),
            Some((message, _)) => Printable(message).to_string().yellow().into(),
            None if self.is_late() && self.settings.lines && self.pages.is_empty() => {
                "reading debug information for --lines…".yellow().into()
            }
            None if search.is_empty() => keys.dim().into(),
            None => Line::from_iter([format!("/{search}  ").yellow(), keys.dim()]),
        }
    }
}

fn draw_list(frame: &mut Frame, list: &mut List, [title, heading, body]: [Rect; 3]) {
    let ranked = &list.ranked;
    if let Some(tab) = list.topic.tab() {
        // Without padding, all tabs fit into 80 columns.
        let tabs = Tabs::new(Topic::tabs().into_iter().map(|(_, title)| title));
        let tabs = tabs.padding("", "").divider("  ").select(tab);
        frame.render_widget(tabs.highlight_style(Style::new().bold().reversed()), title);
    } else if let Some(callee) = &ranked.callee {
        frame.render_widget(title_line("Callers of ", callee, "", title), title);
    }

    let unnamed = ranked.unnamed.join(", ");
    let has_details = body.height >= LEAST_ROWS + DETAIL_LINES;
    let [body, details, progress] = body.layout(&Layout::vertical([
        Constraint::Fill(1),
        Constraint::Length(if has_details { DETAIL_LINES } else { 0 }),
        Constraint::Length((!unnamed.is_empty()).into()),
    ]));
    let reading = format!("reading the symbols of {}…", Printable(&unnamed));
    frame.render_widget(reading.yellow(), progress);
    if ranked.rows.subjects.is_empty() {
        let why = Paragraph::new(Printable(&ranked.why_empty).to_string());
        return frame.render_widget(why.wrap(Wrap { trim: true }).dim(), body);
    }
    draw_table(frame, list, [heading, body, details]);
}

fn draw_table(frame: &mut Frame, list: &mut List, [heading, body, details]: [Rect; 3]) {
    let (table, subjects) = (&list.ranked.rows.table, &list.ranked.rows.subjects);
    let first: usize = subjects[..list.cursor.at].iter().map(|it| it.lines).sum();
    let chosen = first..first + subjects[list.cursor.at].lines;
    let in_view = list.cursor.scroll_to(first, table.rows().len(), body);

    let columns = columns::fit(table, body.width.into());
    let line = |row: &[&str]| {
        let cells = columns::cells(&columns, row).into_iter();
        Line::from_iter(cells.map(|(column, text)| match Span::from(text + GAP) {
            text if column.has_names() => text.cyan(),
            text if column.is_aside() => text.dim(),
            text => text,
        }))
    };
    let titles = Vec::from_iter(columns.iter().map(|it| it.column.title));
    frame.render_widget(plain(line(&titles)).bold(), heading);
    let mut lines = Vec::new();
    for (row, number) in table.rows().skip(in_view.start).zip(in_view) {
        lines.push(match chosen.contains(&number) {
            true => plain(line(&row)).reversed(),
            false => line(&row),
        });
        if number == first {
            let text = Paragraph::new(columns::details(&columns, &row));
            frame.render_widget(text.wrap(Wrap { trim: true }).dim(), details);
        }
    }
    frame.render_widget(Paragraph::new(lines), body);
}

fn plain(line: Line) -> Line<'static> {
    line.to_string().into()
}

/// A function's name between other text, shortened so that all of it fits into `area`.
fn title_line<'a>(before: &'a str, name: &str, after: &'a str, area: Rect) -> Line<'a> {
    let room = usize::from(area.width).saturating_sub(before.width() + after.width());
    let name = fit_name(name, room.max(LEAST_TITLE));
    Line::from_iter([before.into(), name.cyan().bold(), after.into()])
}

fn draw_code(frame: &mut Frame, code: &mut Code, [title, heading, body]: [Rect; 3]) {
    code.fit(body.width.into());
    let (listing, sheet) = (&code.annotated.listing, &code.sheet);
    let binary = Printable(listing.name.short_dso());
    let about = format!(" in {binary}: {}", listing.shares());
    frame.render_widget(
        title_line("", &listing.name.to_string(), &about, title),
        title,
    );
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
