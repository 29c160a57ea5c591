//! The annotated code in `top`, moving about in it, and the worker that reads it.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::list::{Cursor, function_at};
use super::recent::Snapshot;
use super::worker::{Mirror, Worker};
use crate::analysis::annotate::{Annotator, Listing, OwnLines, Sources};
use crate::process::Place;
use crate::profile::Site;
use crate::render::listing::{Detail, Layout, Sheet};

/// A function's code, with the figures of one snapshot.
pub(super) struct Annotated {
    pub listing: Listing,
    own_lines: OwnLines,
    snapshot: Arc<Snapshot>,
}

/// A function's code, and where the user is in it.
pub(super) struct Code {
    pub annotated: Annotated,
    pub sheet: Sheet,
    pub cursor: Cursor,
    /// How many columns are scrolled out to the left.
    pub shift: u16,
    pub search: String,
    detail: Detail,
    /// The columns that the sheet was made for.
    width: usize,
}

/// A worker that annotates the function that holds a site.
pub(super) fn worker(sources: Sources) -> Worker<Site, Result<Annotated>> {
    Worker::spawn(|| {
        let (mut annotator, mut last_binary) = (Annotator::new(sources), None);
        move |mirror: &Mirror, site| {
            let symbolizer = &mirror.symbolizer;
            let function = function_at(symbolizer, site).context("cannot show the code")?;
            // Holding the binary keeps its code available after its process has ended.
            let binary = symbolizer.binary(function.start.binary);
            let before = last_binary.replace(binary.clone());
            if before.is_some_and(|before| before.id() != binary.id()) {
                annotator.forget_types();
            }
            let mut listing = annotator.listing(&mirror.snapshot.profile, symbolizer, function)?;
            listing.name.mark_namesakes(symbolizer, function.start);
            Ok(Annotated {
                own_lines: annotator.own_lines(&listing),
                listing,
                snapshot: mirror.snapshot.clone(),
            })
        }
    })
}

impl Annotated {
    fn sheet(&self, detail: Detail, width: usize) -> Sheet {
        let mut layout = Layout::new(detail);
        layout.width = Some(width);
        layout.estimates = Some(&self.snapshot.estimates);
        layout.own_lines = Some(&self.own_lines);
        Sheet::new(&self.listing, layout)
    }
}

impl Code {
    /// Opens a function at `place`, or at its hottest instruction.
    pub(super) fn open(annotated: Annotated, place: Option<Place>, width: usize) -> Self {
        let listing = &annotated.listing;
        let index = place.and_then(|place| listing.index_of(place));
        let index = index.unwrap_or_else(|| listing.hottest());
        let detail = match listing.instructions[index].ran() {
            true => Detail::Hot,
            false => Detail::All,
        };
        let sheet = annotated.sheet(detail, width);
        Self {
            cursor: Cursor {
                at: sheet.line_of(index),
                ..Cursor::default()
            },
            annotated,
            sheet,
            shift: 0,
            search: String::new(),
            detail,
            width,
        }
    }

    /// The start of the function.
    pub(super) fn site(&self) -> Site {
        self.annotated.listing.function.start.into()
    }

    /// Takes a newer profile's figures.
    pub(super) fn renew(&mut self, annotated: Annotated) {
        self.annotated = annotated;
        self.lay_out();
    }

    /// Fits the sheet to a screen. Scrolling sideways makes room for more of each line.
    pub(super) fn fit(&mut self, screen_width: usize) {
        let width = screen_width + usize::from(self.shift);
        if std::mem::replace(&mut self.width, width) != width {
            self.lay_out();
        }
    }

    pub(super) fn toggle_folding(&mut self) {
        self.detail = match self.detail {
            Detail::All => Detail::Hot,
            Detail::Hot => Detail::All,
        };
        self.lay_out();
    }

    /// Makes a new sheet, on which the cursor keeps its instruction and its row of the screen.
    fn lay_out(&mut self) {
        let (index, below) = self.instruction().unwrap_or((0, self.cursor.at));
        let row = self.cursor.at.saturating_sub(self.cursor.top);
        self.sheet = self.annotated.sheet(self.detail, self.width);
        self.cursor.at = (self.sheet.line_of(index) + below).min(self.sheet.lines.len() - 1);
        self.cursor.top = self.cursor.at.saturating_sub(row);
    }

    /// The nearest instruction at or above the cursor, and how many lines above.
    fn instruction(&self) -> Option<(usize, usize)> {
        let lines = self.sheet.lines[..=self.cursor.at].iter().rev();
        lines
            .zip(0..)
            .find_map(|(line, below)| Some((line.instruction?, below)))
    }

    /// The target of the branch at the cursor: for an indirect one, that of the cursor's line.
    pub(super) fn target(&self) -> Option<Site> {
        let (index, below) = self.instruction()?;
        let instruction = self.annotated.listing.instructions.get(index)?;
        let branch = instruction.branch.as_ref()?;
        let target = branch.targets.get(below.saturating_sub(1));
        let direct = branch.to.as_ref().filter(|_| below == 0);
        Some(direct.or(target.map(|target| &target.to))?.site)
    }

    /// Moves to the next line with the search text, `skip` lines on or later. Says if there is one.
    pub(super) fn find(&mut self, skip: usize) -> bool {
        let (lines, wanted) = (&self.sheet.lines, self.search.trim().to_lowercase());
        let has_it = |text: &str| text.to_lowercase().contains(&wanted);
        // A line may have no room for the functions that were inlined there.
        let is_inlined_at = |index: usize| {
            let inlined = &self.annotated.listing.instructions[index].location.inlined;
            inlined
                .iter()
                .any(|it| it.sym.as_deref().is_some_and(has_it))
        };
        let mut order = (0..lines.len()).map(|step| (self.cursor.at + skip + step) % lines.len());
        let found = order.find(|&number| {
            let text = String::from_iter(lines[number].spans.iter().map(|span| span.1.as_str()));
            has_it(&text) || lines[number].instruction.is_some_and(is_inlined_at)
        });
        self.cursor.at = found.unwrap_or(self.cursor.at);
        found.is_some()
    }
}
