//! The annotated code in `top`, and moving about in it.

use std::rc::Rc;

use anyhow::Result;

use super::Cursor;
use super::recent::Snapshot;
use crate::analysis::annotate::{Annotator, Function, Listing};
use crate::analysis::predictability::Predictability;
use crate::binary::Binary;
use crate::process::{Place, Symbolizer};
use crate::profile::Site;
use crate::render::listing::{Detail, Sheet};

/// How many followed branches can be gone back over.
const MAX_TRAIL: usize = 64;

pub struct Code {
    pub listing: Listing,
    pub sheet: Sheet,
    pub cursor: Cursor,
    /// How many columns are scrolled out to the left.
    pub shift: u16,
    pub search: String,
    /// The branches that were followed to get here.
    pub trail: Vec<Place>,
    detail: Detail,
    /// Holding the binary keeps its code available after its process has ended.
    _binary: Rc<Binary>,
}

impl Code {
    /// Opens a function at `place`, or at its hottest instruction.
    pub fn open(
        annotator: &mut Annotator,
        snapshot: &Snapshot,
        symbolizer: &Symbolizer,
        function: Function,
        place: Option<Place>,
    ) -> Result<Self> {
        let listing = annotator.listing(&snapshot.profile, symbolizer, function)?;
        let index = place.and_then(|place| listing.index_of(place));
        let index = index.unwrap_or_else(|| listing.hottest());
        let detail = match listing.instructions[index].ran() {
            true => Detail::Hot,
            false => Detail::All,
        };
        let sheet = Sheet::with_estimates(&listing, &snapshot.estimates, detail);
        Ok(Self {
            cursor: Cursor {
                at: sheet.line_of(index),
                ..Cursor::default()
            },
            listing,
            sheet,
            shift: 0,
            search: String::new(),
            trail: Vec::new(),
            detail,
            _binary: symbolizer.binary(function.start.binary).clone(),
        })
    }

    /// Takes a newer profile's figures.
    pub fn renew(
        &mut self,
        annotator: &mut Annotator,
        snapshot: &Snapshot,
        symbolizer: &Symbolizer,
    ) {
        if let Ok(listing) = annotator.listing(&snapshot.profile, symbolizer, self.listing.function)
        {
            self.listing = listing;
            self.lay_out(&snapshot.estimates);
        }
    }

    pub fn toggle_folding(&mut self, estimates: &Predictability) {
        self.detail = match self.detail {
            Detail::All => Detail::Hot,
            Detail::Hot => Detail::All,
        };
        self.lay_out(estimates);
    }

    /// Makes a new sheet, on which the cursor keeps its instruction and its row of the screen.
    fn lay_out(&mut self, estimates: &Predictability) {
        let (index, below) = self.instruction().unwrap_or((0, self.cursor.at));
        let row = self.cursor.at.saturating_sub(self.cursor.top);
        self.sheet = Sheet::with_estimates(&self.listing, estimates, self.detail);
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

    /// The branch at the cursor and its target: for an indirect one, that of the cursor's line.
    pub fn branch(&self) -> Option<(Place, Site)> {
        let (index, below) = self.instruction()?;
        let instruction = self.listing.instructions.get(index)?;
        let branch = instruction.branch.as_ref()?;
        let target = branch.targets.get(below.saturating_sub(1));
        let direct = branch.to.as_ref().filter(|_| below == 0);
        let to = direct.or(target.map(|target| &target.to))?;
        Some((instruction.place, to.site))
    }

    /// Takes over the history of the previous view, in which the user followed the branch at
    /// `from`.
    pub fn come_from(&mut self, mut trail: Vec<Place>, from: Place) {
        trail.drain(..(trail.len() + 1).saturating_sub(MAX_TRAIL));
        trail.push(from);
        self.trail = trail;
    }

    /// Moves to the next line with the search text, `skip` lines on or later. Says if there is one.
    pub fn find(&mut self, skip: usize) -> bool {
        let (lines, wanted) = (&self.sheet.lines, self.search.trim().to_lowercase());
        let mut order = (0..lines.len()).map(|step| (self.cursor.at + skip + step) % lines.len());
        let found = order.find(|&number| {
            let text = String::from_iter(lines[number].spans.iter().map(|span| span.1.as_str()));
            text.to_lowercase().contains(&wanted)
        });
        self.cursor.at = found.unwrap_or(self.cursor.at);
        found.is_some()
    }
}
