//! A profile, or the changes between two, as one HTML page that needs no network.
//!
//! The modules here turn a profile into JSON, and the page's script draws the view that the address
//! names. So tables sort by true values, and other people's text never becomes markup.
//!
//! ```text
//!   builder <-+- tables, changes (each a `table`) -+-> run -> document
//!             +- code (source, parts, graph)       |
//!             +- flame ----------------------------+
//! ```

mod builder;
mod canvas;
mod changes;
mod code;
mod document;
mod flame;
mod functions;
mod graph;
mod parts;
mod run;
mod source;
mod table;
mod tables;

use anyhow::Result;

use crate::analysis::annotate::Annotator;
use crate::analysis::diff::Diff;
use crate::analysis::report::{Options, Report, Sort, Summary};
use crate::process::Symbolizer;
use crate::profile::{AccessCounts, CacheLines, PathCounts, Profile};
use builder::RunBuilder;
use document::Document;

/// What a page is made from.
#[derive(Clone, Copy)]
pub(crate) struct Page<'a> {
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

/// What only single samples can tell, and a profile does not hold. The page has no view for the
/// counts that are empty.
#[derive(Debug, Default)]
#[non_exhaustive]
pub(crate) struct SampleCounts {
    /// For the view of unpredictable branches.
    pub paths: PathCounts,
    /// For the view of sharing.
    pub cache_lines: CacheLines,
    /// For the views of slow loads, of sharing and of data types.
    pub accesses: AccessCounts,
}

impl Page<'_> {
    /// The page's text. `counts` must have been given the same samples as the profile. It is an
    /// error to sort by what the profile has no data on.
    pub(crate) fn render(
        &self,
        counts: &SampleCounts,
        annotator: &mut Annotator,
    ) -> Result<String> {
        let by_branch = Options {
            sort: self.sort,
            ..Options::default()
        };
        Report::new(self.profile, self.symbolizer, by_branch)?;
        let run = RunBuilder::new(*self, counts).finish(annotator);
        let document = Document {
            title: self.title.into(),
            runs: vec![run],
            changes: None,
        };
        document.render()
    }

    /// The page of what changed from `old` to `new`, which are the two sides of `diff`. It holds
    /// the views of each side too, and shows `notices`.
    pub(crate) fn render_diff(
        [old, new]: [Self; 2],
        diff: &Diff,
        notices: &[String],
        annotator: &mut Annotator,
    ) -> Result<String> {
        let counts = SampleCounts::default();
        let mut runs = [old, new].map(|page| RunBuilder::new(page, &counts));
        let changes = changes::compare(diff, &mut runs, notices)?;
        let document = Document {
            title: format!("{} → {}", old.title, new.title),
            runs: runs.map(|run| run.finish(annotator)).into(),
            changes: Some(changes),
        };
        document.render()
    }
}
