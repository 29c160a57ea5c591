//! A profile as one HTML page that needs no network.
//!
//! Other people's text reaches the page only through maud, which escapes it. The script holds no
//! data and writes no markup.

mod canvas;
mod flame;
mod function;
mod graph;
mod tables;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::analysis::annotate::{Annotator, Function, Listing, Ranked, caveat, rank_functions};
use crate::analysis::report::{Options, Report, Sort, Summary};
use crate::model::Printable;
use crate::process::Symbolizer;
use crate::profile::{Profile, Site};

/// How many functions get their code shown.
const MAX_FUNCTIONS: usize = 20;
/// The browser is told to fetch nothing, whatever the page may hold.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

/// What a page is made from.
#[derive(Clone, Copy)]
pub struct Page<'a> {
    /// The heading. Untrusted.
    pub title: &'a str,
    /// The profile, with its call stacks.
    pub profile: &'a Profile,
    /// Its binaries.
    pub symbolizer: &'a Symbolizer,
    /// Its totals.
    pub summary: &'a Summary,
    /// What makes a row or a function hot.
    pub sort: Sort,
    /// How many rows a table holds.
    pub limit: usize,
    /// Add source lines to the tables.
    pub lines: bool,
}

/// The functions whose code is on the page.
struct Shown(Vec<Listing>);

impl Shown {
    /// The link to the code at `site`, if the page has it.
    fn link(&self, site: Site) -> Option<String> {
        let place = site.place()?;
        let mut listings = self.0.iter().enumerate();
        listings.find_map(|(number, listing)| {
            let block = listing.instructions[listing.index_of(place)?].block;
            Some(format!("#{}", function::anchor(number, block)))
        })
    }
}

impl Page<'_> {
    /// The page's text. It is an error to sort by what the profile has no data on.
    pub fn render(&self, annotator: &mut Annotator) -> anyhow::Result<String> {
        let by_branch = Options {
            sort: self.sort,
            ..Options::default()
        };
        Report::new(self.profile, self.symbolizer, by_branch)?;
        let ranking = rank_functions(self.profile, self.symbolizer, self.sort);
        let (shown, missing) = self.annotate(&ranking, annotator);
        let tables = tables::render(self, &shown);
        let flames = flame::render(self);
        let notices = self.summary.trust_lines().into_iter();
        let notices = notices
            .chain(self.summary.dropped_ranges())
            .chain(caveat(self.profile).map(String::from))
            .chain(missing);
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    link rel="icon" href="data:,";
                    title { (Printable(self.title)) " · tracer" }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    (self.header())
                    @for notice in notices { p.notice { (Printable(&notice)) } }
                    (tables)
                    (flames)
                    @if !shown.0.is_empty() {
                        section #code {
                            h2 { "Hot functions" }
                            @for (number, listing) in shown.0.iter().enumerate() {
                                (function::render(number, listing))
                            }
                        }
                    }
                    script { (PreEscaped(include_str!("page.js"))) }
                }
            }
        };
        Ok(page.into_string())
    }

    /// The listings of the hottest functions, and why some have none.
    fn annotate(&self, ranking: &[Ranked], annotator: &mut Annotator) -> (Shown, Option<String>) {
        let places = ranking.iter().filter_map(|it| it.site.place());
        let hottest = places.filter_map(|place| Function::at(self.symbolizer, place));
        let (mut listings, mut failures) = (Vec::new(), Vec::new());
        for function in hottest.take(MAX_FUNCTIONS) {
            match annotator.listing(self.profile, self.symbolizer, function) {
                Ok(listing) => listings.push(listing),
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        let missing = match &failures[..] {
            [] if listings.is_empty() => {
                Some("no code is shown: the binaries that ran were not found".into())
            }
            [] => None,
            [only] => Some(only.clone()),
            [first, rest @ ..] => Some(format!("{first}; nor that of {} more", rest.len())),
        };
        (Shown(listings), missing)
    }

    fn header(&self) -> Markup {
        let (totals, distinct) = (&self.profile.totals, self.profile.edges.len() as u64);
        let count = |count: u64| (count != 0).then(|| count.to_string());
        let (missed, cycles) = (
            totals.branches.mispredict_rate(),
            totals.branches.mean_cycles(),
        );
        let figures = [
            ("samples", count(totals.samples())),
            ("taken branches", count(totals.branches.count)),
            ("distinct branches", count(distinct)),
            (
                "mispredicted",
                missed.map(|it| format!("{:.2}%", 100.0 * it)),
            ),
            ("cycles a branch", cycles.map(|it| format!("{it:.1}"))),
            ("lost", Some(totals.lost().to_string())),
        ];
        html! {
            header {
                div {
                    h1 { span { "tracer " } (Printable(self.title)) }
                    p #summary { (self.summary) }
                }
                dl {
                    @for (name, figure) in figures {
                        @if let Some(figure) = figure { div { dt { (name) } dd { (figure) } } }
                    }
                }
            }
        }
    }
}
