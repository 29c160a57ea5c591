//! Loads recordings into one profile, for every command that works on a profile.

use std::path::PathBuf;

use anyhow::Result;

use super::filters::FilterArgs;
use super::progress::Progress;
use super::{limits, notice};
use crate::analysis::Trust;
use crate::analysis::report::Summary;
use crate::binary::Search;
use crate::process::Symbolizer;
use crate::profile::{Aggregator, Profile};
use crate::refine::FilterTarget;
use crate::session::Session;

/// The flags that say which samples and branches count.
#[derive(Debug, clap::Args)]
pub struct Loading {
    /// Count only the samples of these events
    #[arg(short, long, value_name = "NAME", help_heading = "Filters")]
    event: Vec<String>,
    #[command(flatten)]
    filters: FilterArgs,
}

/// A profile, and the binaries that it refers to.
pub struct Loaded {
    pub profile: Profile,
    pub symbolizer: Symbolizer,
    pub summary: Summary,
}

impl Loaded {
    /// Tells how far the profile can be trusted.
    pub fn tell_of_trust(&self) {
        self.summary.trust_lines().iter().for_each(notice);
    }

    /// Tells of the files that could not be used. Symbols are looked up late, so call this last.
    pub fn tell_of_binaries(&self) {
        self.symbolizer.take_notices().iter().for_each(notice);
    }
}

impl Loading {
    /// All samples of these events, or of any if there are none.
    pub fn of_events(event: Vec<String>) -> Self {
        let filters = FilterArgs::default();
        Self { event, filters }
    }

    /// Reads the files in one pass. A profile without samples is an error.
    pub fn load(
        &self,
        files: &[PathBuf],
        search: Search,
        mut aggregator: Aggregator,
        target: FilterTarget,
    ) -> Result<Loaded> {
        limits::raise_open_files()?;
        let mut filter = self.filters.filter();
        filter.target = target;
        filter.events.clone_from(&self.event);
        let progress = Progress::new(files)?;
        let session = Session::recordings(files, filter).search(search).bulk(true);
        let mut session = session.open()?;
        while session.pump(|item, symbolizer| {
            aggregator.add_item(item, symbolizer);
            anyhow::Ok(())
        })? {
            progress.advance_to(session.bytes_read());
            progress.tell(&session.take_notices());
        }
        let finished = session.finish()?;
        progress.tell(&finished.notices);
        finished.require_samples()?;
        let profile = aggregator.into_profile(&finished.symbolizer);
        drop(progress);
        let trust = Trust::new(
            &finished.trust_counts,
            profile.totals.lost(),
            &finished.symbolizer,
        );
        let summary = Summary::new(&profile.totals, finished.counts.filtered).with_trust(trust);
        summary.dropped_ranges().inspect(|line| notice(line));
        Ok(Loaded {
            profile,
            symbolizer: finished.symbolizer,
            summary,
        })
    }
}
