//! The released way to look functions up. Each binary now keeps the bounds of its own functions.

use crate::analysis::annotate::{Function, Ranked, rank_functions};
use crate::analysis::report::Sort;
use crate::process::{Place, Symbolizer};
use crate::profile::{Profile, Site};
use crate::render::pane::{Pane, Query, Rows};

/// Looks functions up.
#[derive(Debug, Default)]
pub struct Functions(());

impl Functions {
    /// Now [`Function::at`].
    pub fn at(&mut self, symbolizer: &Symbolizer, place: Place) -> Option<Function> {
        Function::at(symbolizer, place)
    }

    /// Now [`Site::function`].
    pub fn start_of(&mut self, symbolizer: &Symbolizer, site: Site) -> Site {
        site.function(symbolizer)
    }

    /// Now [`rank_functions`].
    pub fn rank(&mut self, profile: &Profile, symbolizer: &Symbolizer, sort: Sort) -> Vec<Ranked> {
        rank_functions(profile, symbolizer, sort)
    }
}

impl Pane {
    /// Now [`Self::rank`].
    pub fn rows(
        self,
        profile: &Profile,
        symbolizer: &Symbolizer,
        _: &mut Functions,
        query: Query,
    ) -> anyhow::Result<Rows> {
        self.rank(profile, symbolizer, query)
    }
}
