//! The flags, the progress and the closing summary of every command that loads a profile.

use std::path::PathBuf;

use anyhow::Result;

use super::args::filters::FilterArgs;
use super::args::selection::SampleArgs;
use super::output::progress::Progress;
use super::{json_notice, limits, notice};
use crate::analysis::Trust;
use crate::analysis::report::Summary;
use crate::binary::Search;
use crate::process::Symbolizer;
use crate::profile::{Aggregator, Profile};
use crate::refine::FilterTarget;
use crate::session::{self, Observer, Session};
use crate::store::Store;

/// Chooses what is counted.
pub(super) type NewAggregator = fn() -> Aggregator;

/// The flags that say which samples and branches count.
#[derive(Debug, clap::Args)]
pub(super) struct Loading {
    #[command(flatten)]
    samples: SampleArgs,
    #[command(flatten)]
    filters: FilterArgs,
}

/// A profile, and the binaries that it refers to.
pub(super) struct Loaded {
    pub profile: Profile,
    pub symbolizer: Symbolizer,
    pub summary: Summary,
}

impl Loaded {
    pub(super) fn new(loaded: session::Loaded) -> Self {
        let session::Loaded {
            profile, finished, ..
        } = loaded;
        let symbolizer = finished.symbolizer;
        let mut trust = Trust::new(&finished.trust_counts, profile.totals.lost(), &symbolizer);
        trust.rates_weighted = loaded.is_weighted;
        let summary = Summary::new(&profile.totals, profile.filtered).with_trust(trust);
        Self {
            profile,
            symbolizer,
            summary,
        }
    }

    /// Tells how far the profile can be trusted.
    pub(super) fn tell_of_trust(&self) {
        self.summary.trust_lines().iter().for_each(notice);
    }

    /// Ends a report: tells of the binaries, of how far to trust it, and of its totals.
    pub(super) fn tell_summary(&self, json: bool) -> Result<()> {
        self.tell_of_binaries();
        if json {
            return Ok(json_notice(&self.summary)?);
        }
        self.tell_of_trust();
        notice(&self.summary);
        Ok(())
    }

    /// Tells of the files that could not be used. Symbols are looked up late, so call this last.
    pub(super) fn tell_of_binaries(&self) {
        self.symbolizer.take_notices().iter().for_each(notice);
    }
}

impl Loading {
    /// These samples, with all of their branches.
    pub(super) fn of_samples(samples: SampleArgs) -> Self {
        let filters = FilterArgs::default();
        Self { samples, filters }
    }

    /// Takes out what `--dso` and `--symbol` named, for a view that gives them another meaning.
    pub(super) fn take_names(&mut self) -> (Vec<String>, Vec<String>) {
        self.filters.take_names()
    }

    /// Reads the inputs in one pass, and shows them to `observer` as well. A profile without samples
    /// is an error.
    pub(super) fn load(
        &self,
        inputs: &[PathBuf],
        search: Search,
        new_aggregator: NewAggregator,
        target: FilterTarget,
        observer: &mut impl Observer,
    ) -> Result<Loaded> {
        limits::raise_open_files()?;
        let mut filter = self.filters.filter();
        filter.target = target;
        self.samples.narrow(&mut filter);
        let recordings = Vec::from_iter(inputs.iter().filter(|it| !Store::is_at(it)));
        let session = Session::recordings(inputs, filter).search(search);
        let loaded = session.load(new_aggregator, observer, &Progress::new(&recordings)?)?;
        if !loaded.has_stores {
            loaded.finished.require_samples()?;
        } else if !recordings.is_empty() {
            notice("any estimated misses and memory accesses come from the recordings alone");
        }
        let loaded = Loaded::new(loaded);
        loaded.summary.dropped_ranges().inspect(|line| notice(line));
        Ok(loaded)
    }
}
