//! The tables that `top` offers, with the code that each row leads to.

use super::report::callers_table;
use crate::analysis::annotate::{Function, callers, rank_functions};
use crate::analysis::predictability::{EstimateRow, Predictability};
use crate::analysis::report::{End, Options, Report, Row, Sort, View};
use crate::binary::plain_parts;
use crate::process::Symbolizer;
use crate::profile::{Profile, Site};
use crate::render::Table;
use crate::render::ranking_table;

/// One way to rank a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pane {
    /// Whole functions, by the branches taken from them.
    Functions,
    /// One of `report`'s views.
    Report(View),
}

/// The order of a pane's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// Hottest first.
    By(Sort),
    /// The most frequent rows, in order of symbol and offset. This order holds still in a live view.
    Name,
}

/// Which rows are wanted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Query<'a> {
    /// Their order.
    pub order: Order,
    /// Only those that have this in a name, a binary or their kind, in any letter case.
    pub search: &'a str,
    /// At most so many.
    pub limit: usize,
    /// With source lines.
    pub lines: bool,
}

/// What a row of a table is about.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Subject {
    /// The code that the row leads to, and the other end of its branch. Together they identify the
    /// row.
    pub ends: [Option<Site>; 2],
    /// How many lines of the table it takes.
    pub lines: usize,
}

/// A pane's rows.
#[derive(Debug, Default)]
pub(crate) struct Rows {
    /// Their text.
    pub table: Table,
    /// One for each row.
    pub subjects: Vec<Subject>,
    /// How many rows there are with no search and no limit.
    pub total: usize,
}

impl Pane {
    /// Every pane, with its title.
    pub(crate) const ALL: [(Self, &str); 5] = [
        (Self::Report(View::Branch), "Branches"),
        (Self::Functions, "Functions"),
        (Self::Report(View::Function), "Function pairs"),
        (Self::Report(View::Block), "Blocks"),
        (Self::Report(View::Target), "Indirect targets"),
    ];

    /// Whether its rows are about single instructions, and not about whole functions.
    pub(crate) fn names_instructions(self) -> bool {
        !matches!(self, Self::Functions | Self::Report(View::Function))
    }

    /// Ranks a profile. It is an error to ask for what it has no data on.
    pub(crate) fn rank(
        self,
        profile: &Profile,
        symbolizer: &Symbolizer,
        query: Query,
    ) -> anyhow::Result<Rows> {
        let sort = match query.order {
            Order::By(sort) => sort,
            Order::Name => Sort::Count,
        };
        let name = |site: Option<Site>| {
            let location = End::of(symbolizer, site?, false).location?;
            Some((location.sym?.to_lowercase(), location.off))
        };
        // Without a symbol, a row comes last.
        let alphabetical = |site| (name(site).ok_or(()), site);
        let search = Search::new(query.search);
        let is_named = |end: &End| search.finds_end(end);
        let Self::Report(view) = self else {
            let ranking = rank_functions(profile, symbolizer, sort);
            let found = ranking.iter().copied();
            let found = found.filter(|it| is_named(&End::marked(symbolizer, it.site)));
            let mut found = Vec::from_iter(found.take(query.limit));
            if query.order == Order::Name {
                found.sort_by_cached_key(|it| alphabetical(Some(it.site)));
            }
            let subjects = found.iter().map(|it| Subject {
                ends: [Some(it.site), None],
                lines: 1,
            });
            return Ok(Rows {
                table: ranking_table(&found, profile, symbolizer),
                subjects: subjects.collect(),
                total: ranking.len(),
            });
        };
        let lines = query.lines;
        let report = Report::new(profile, symbolizer, Options { view, sort, lines })?;
        let is_wanted = |row: &Row| ends(row).any(is_named) || search.finds_kind(row.kind);
        let mut found = Vec::from_iter(report.rows().filter(is_wanted).take(query.limit));
        if query.order == Order::Name {
            found.sort_by_cached_key(|row| alphabetical(ends(row).next().map(|end| end.site)));
        }
        let subjects = found.iter().map(|row| {
            let mut sites = ends(row).map(|end| end.site);
            Subject {
                ends: [
                    sites.next(),
                    sites.next().filter(|_| row.targets.is_empty()),
                ],
                lines: row.targets.len().max(1),
            }
        });
        Ok(Rows {
            subjects: subjects.collect(),
            total: report.rows().len(),
            table: report.table(found),
        })
    }
}

impl Rows {
    /// The branches with the most estimated misses. They have only this one order.
    pub(crate) fn of_estimates(
        estimates: &Predictability,
        symbolizer: &Symbolizer,
        query: Query,
    ) -> Self {
        let search = Search::new(query.search);
        let is_wanted =
            |row: &EstimateRow| search.finds_end(&row.from) || search.finds_kind(row.estimate.kind);
        let rows = estimates.rows(symbolizer, query.lines);
        let total = rows.len();
        let mut found = Vec::from_iter(rows.filter(is_wanted).take(query.limit));
        for row in &mut found {
            row.from.mark_namesakes(symbolizer);
        }
        let subjects = found.iter().map(|row| Subject {
            ends: [Some(row.from.site), None],
            lines: 1,
        });
        Self {
            table: EstimateRow::table(&found),
            subjects: subjects.collect(),
            total,
        }
    }

    /// The callers of a function, hottest first. Each row leads to a call instruction.
    pub(crate) fn of_callers(
        profile: &Profile,
        symbolizer: &Symbolizer,
        function: Function,
        query: Query,
    ) -> Self {
        let (all, search) = (
            callers(profile, symbolizer, function),
            Search::new(query.search),
        );
        let found = all.iter().copied();
        let found = found.filter(|it| search.finds_end(&End::marked(symbolizer, it.function)));
        let found = Vec::from_iter(found.take(query.limit));
        let subjects = found.iter().map(|it| Subject {
            ends: [Some(it.call_site), None],
            lines: 1,
        });
        Self {
            table: callers_table(&found, symbolizer),
            subjects: subjects.collect(),
            total: all.len(),
        }
    }
}

/// The text that rows are searched for, in lower case.
struct Search(String);

impl Search {
    fn new(text: &str) -> Self {
        Self(text.trim().to_lowercase())
    }

    fn finds(&self, text: &str) -> bool {
        text.to_lowercase().contains(&self.0)
    }

    fn finds_kind(&self, kind: Option<&str>) -> bool {
        kind.is_some_and(|kind| self.finds(kind))
    }

    /// A name is also found by its shortened form, as `Var::eval`.
    fn finds_name(&self, name: &str) -> bool {
        self.finds(name) || self.0.contains("::") && self.finds(&plain_parts(name).join("::"))
    }

    /// An end that has its source is also found by the functions that were inlined there.
    fn finds_end(&self, end: &End) -> bool {
        let inlined = end.location.iter().flat_map(|location| &location.inlined);
        let mut inlined = inlined.filter_map(|it| it.sym.as_deref());
        self.finds_name(&end.to_string())
            || self.finds(end.binary())
            || inlined.any(|name| self.finds_name(name))
    }
}

fn ends(row: &Row) -> impl Iterator<Item = &End> {
    let own = [&row.from, &row.to, &row.start, &row.end];
    let targets = row.targets.iter().map(|target| &target.to);
    own.into_iter().flatten().chain(targets)
}
