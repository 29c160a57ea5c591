//! The page's tables, one to a tab.

use maud::{Markup, html};

use super::{Page, Shown};
use crate::analysis::report::{TypeRow, TypeSummary};
use crate::profile::TypeProfile;
use crate::render::Align;
use crate::render::pane::{Order, Pane, Query, Rows, Subject};

pub fn render(page: &Page, shown: &Shown) -> Markup {
    let query = Query {
        order: Order::By(page.sort),
        search: "",
        limit: page.limit,
        lines: page.lines,
    };
    // A pane that the profile has no data for gets no tab.
    let mut tabs = Vec::from_iter(Pane::ALL.into_iter().filter_map(|(pane, title)| {
        let rows = pane.rank(page.profile, page.symbolizer, query);
        Some((title, rows.ok().filter(|rows| rows.total != 0)?, Vec::new()))
    }));
    tabs.extend(data_types(page));
    html! {
        section #tables {
            nav role="tablist" {
                @for (number, (title, ..)) in tabs.iter().enumerate() {
                    button role="tab" aria-selected=(number == 0) { (title) }
                }
                input type="search" placeholder="Filter rows" aria-label="Filter rows";
            }
            @for (number, (title, rows, notes)) in tabs.iter().enumerate() {
                div role="tabpanel" aria-label=(title) hidden[number != 0] {
                    (table(rows, shown))
                    @for note in notes { p.more { (note) } }
                }
            }
        }
    }
}

/// The tab of data types, if any sample has one, with the lines that say how many do.
fn data_types(page: &Page) -> Option<(&'static str, Rows, Vec<String>)> {
    let (types, totals) = (
        TypeProfile::new(page.profile, page.symbolizer),
        &page.profile.totals,
    );
    let all = TypeRow::all(&types, totals);
    let hottest = &all[..all.len().min(page.limit)];
    let subject = Subject {
        ends: [None; 2],
        lines: 1,
    };
    let rows = Rows {
        table: TypeRow::table(hottest, totals),
        subjects: vec![subject; hottest.len()],
        total: all.len(),
    };
    (rows.total != 0).then(|| ("Data types", rows, TypeSummary::new(&types).lines()))
}

fn table(rows: &Rows, shown: &Shown) -> Markup {
    let columns = Vec::from_iter(rows.table.columns());
    let class = |index: usize| (columns[index].align == Align::Right).then_some("n");
    let leads_to_code =
        |index: usize| ["Source", "Start", "Function"].contains(&columns[index].title);
    let mut lines = rows.table.rows();
    html! {
        table {
            thead { tr {
                @for (index, column) in columns.iter().enumerate() {
                    th class=[class(index)] { button { (column.title) } }
                }
            } }
            // The lines of one row are sorted and filtered together.
            @for subject in &rows.subjects {
                @let link = subject.ends[0].and_then(|site| shown.link(site));
                tbody { @for line in lines.by_ref().take(subject.lines) { tr {
                    @for (index, cell) in line.iter().enumerate() {
                        @let is_share = index == 0 && class(0).is_some() && cell.ends_with('%');
                        td class=[class(index)] style=[is_share.then(|| format!("--share:{cell}"))] {
                            @match &link {
                                Some(link) if leads_to_code(index) && !cell.is_empty() => a href=(link) { (cell) },
                                _ => (cell),
                            }
                        }
                    }
                } } }
            }
        }
        @if rows.total > rows.subjects.len() {
            p.more { "The hottest " (rows.subjects.len()) " of " (rows.total) " rows; --limit sets how many" }
        }
    }
}
