//! Loads recordings into one profile, for every command that works on a profile.

use std::path::PathBuf;

use anyhow::Result;

use super::filters::FilterArgs;
use super::progress::Progress;
use super::selection::SampleArgs;
use super::{json_notice, limits, notice};
use crate::analysis::Trust;
use crate::analysis::report::Summary;
use crate::binary::Search;
use crate::model::Item;
use crate::process::Symbolizer;
use crate::profile::{Aggregator, Profile};
use crate::refine::FilterTarget;
use crate::session::{OpenSession, Session};

/// The flags that say which samples and branches count.
#[derive(Debug, clap::Args)]
pub struct Loading {
    #[command(flatten)]
    samples: SampleArgs,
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

    /// Ends a report: tells of the binaries, of how far to trust it, and of its totals.
    pub fn tell_summary(&self, json: bool) -> Result<()> {
        self.tell_of_binaries();
        if json {
            return Ok(json_notice(&self.summary)?);
        }
        self.tell_of_trust();
        notice(&self.summary);
        Ok(())
    }

    /// Tells of the files that could not be used. Symbols are looked up late, so call this last.
    pub fn tell_of_binaries(&self) {
        self.symbolizer.take_notices().iter().for_each(notice);
    }
}

/// Counts what a profile does not hold, in the same pass over the recordings.
pub trait Observer {
    /// Whether each branch must already have its kind, which makes the pass slower.
    const NEEDS_KINDS: bool = false;

    fn observe(&mut self, item: &Item, symbolizer: &Symbolizer);

    /// The items since the last call came from the recording that `session` is reading.
    fn end_batch(&mut self, _session: &OpenSession) {}
}

impl Observer for () {
    fn observe(&mut self, _: &Item, _: &Symbolizer) {}
}

impl Loading {
    /// These samples, with all of their branches.
    pub fn of_samples(samples: SampleArgs) -> Self {
        let filters = FilterArgs::default();
        Self { samples, filters }
    }

    /// Reads the files in one pass. A profile without samples is an error.
    /// Each item is shown to `observer` as well.
    pub fn load_observed<O: Observer>(
        &self,
        files: &[PathBuf],
        search: Search,
        mut aggregator: Aggregator,
        target: FilterTarget,
        observer: &mut O,
    ) -> Result<Loaded> {
        limits::raise_open_files()?;
        let mut filter = self.filters.filter();
        filter.target = target;
        self.samples.narrow(&mut filter);
        let progress = Progress::new(files)?;
        let session = Session::recordings(files, filter).search(search);
        let mut session = session.bulk(!O::NEEDS_KINDS).open()?;
        while session.pump(|item, symbolizer| {
            aggregator.add_item(item, symbolizer);
            observer.observe(item, symbolizer);
            anyhow::Ok(())
        })? {
            observer.end_batch(&session);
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
