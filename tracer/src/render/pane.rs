//! The tables that `top` and the HTML report offer, with the code that each row leads to.

use crate::analysis::annotate::rank_functions;
use crate::analysis::predictability::{EstimateRow, Predictability};
use crate::analysis::report::{End, Options, Report, Row, Sort, View};
use crate::process::Symbolizer;
use crate::profile::{Profile, Site};
use crate::render::Table;
use crate::render::ranking_table;

/// One way to rank a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pane {
    /// Whole functions, by the branches taken from them.
    Functions,
    /// One of `report`'s views.
    Report(View),
}

/// The order of a pane's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Hottest first.
    By(Sort),
    /// The most frequent rows, in order of symbol and offset. This order holds still in a live view.
    Name,
}

/// Which rows are wanted.
#[derive(Clone, Copy, Debug)]
pub struct Query<'a> {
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
pub struct Subject {
    /// The code that the row leads to, and the other end of its branch. Together they identify the
    /// row.
    pub ends: [Option<Site>; 2],
    /// How many lines of the table it takes.
    pub lines: usize,
}

/// A pane's rows.
#[derive(Debug, Default)]
pub struct Rows {
    /// Their text.
    pub table: Table,
    /// One for each row.
    pub subjects: Vec<Subject>,
    /// How many rows there are with no search and no limit.
    pub total: usize,
}

impl Pane {
    /// Every pane, with its title.
    pub const ALL: [(Self, &str); 5] = [
        (Self::Report(View::Branch), "Branches"),
        (Self::Functions, "Functions"),
        (Self::Report(View::Function), "Function pairs"),
        (Self::Report(View::Block), "Blocks"),
        (Self::Report(View::Target), "Indirect targets"),
    ];

    /// Whether its rows are about single instructions, and not about whole functions.
    pub fn names_instructions(self) -> bool {
        !matches!(self, Self::Functions | Self::Report(View::Function))
    }

    /// Ranks a profile. It is an error to ask for what it has no data on.
    pub fn rank(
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
        let search = query.search.trim().to_lowercase();
        let matches = |text: &str| text.to_lowercase().contains(&search);
        let is_named = |end: &End| matches(&end.to_string()) || matches(end.binary());
        let Self::Report(view) = self else {
            let ranking = rank_functions(profile, symbolizer, sort);
            let found = ranking.iter().copied();
            let found = found.filter(|it| is_named(&End::of(symbolizer, it.site, false)));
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
        let is_wanted = |row: &Row| ends(row).any(is_named) || row.kind.is_some_and(matches);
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
    pub fn of_estimates(estimates: &Predictability, symbolizer: &Symbolizer, query: Query) -> Self {
        let search = query.search.trim().to_lowercase();
        let is_wanted = |row: &EstimateRow| {
            let texts = [
                &row.from.to_string(),
                row.from.binary(),
                row.estimate.kind.unwrap_or(""),
            ];
            texts
                .iter()
                .any(|text| text.to_lowercase().contains(&search))
        };
        let rows = estimates.rows(symbolizer, query.lines);
        let total = rows.len();
        let found = Vec::from_iter(rows.filter(is_wanted).take(query.limit));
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
}

fn ends(row: &Row) -> impl Iterator<Item = &End> {
    let own = [&row.from, &row.to, &row.start, &row.end];
    let targets = row.targets.iter().map(|target| &target.to);
    own.into_iter().flatten().chain(targets)
}
