//! Loads recordings and stores into one profile, for every command that works on a profile.

use std::path::PathBuf;

use anyhow::Result;

use super::filters::FilterArgs;
use super::progress::Progress;
use super::selection::SampleArgs;
use super::{json_notice, limits, notice, stores};
use crate::analysis::Trust;
use crate::analysis::report::Summary;
use crate::binary::Search;
use crate::model::Event;
use crate::process::Symbolizer;
use crate::profile::{Aggregator, OwnedProfile, Profile, TrustCounts};
use crate::refine::FilterTarget;
use crate::session::{OpenSession, Session};
use crate::store::{Repeats, StoredProfile};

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

    fn observe(&mut self, event: &Event, symbolizer: &Symbolizer);

    /// The events since the last call came from the recording that `session` is reading.
    fn end_batch(&mut self, _session: &OpenSession) {}

    /// A store has no events, only what they added up to.
    fn observe_store(&mut self, _stored: &StoredProfile, _symbolizer: &Symbolizer) {}
}

impl Observer for () {
    fn observe(&mut self, _: &Event, _: &Symbolizer) {}
}

impl Loading {
    /// These samples, with all of their branches.
    pub fn of_samples(samples: SampleArgs) -> Self {
        let filters = FilterArgs::default();
        Self { samples, filters }
    }

    /// Reads the inputs in one pass. A profile without samples is an error.
    /// Each event is shown to `observer` as well.
    pub fn load_observed<O: Observer>(
        &self,
        inputs: &[PathBuf],
        search: Search,
        aggregator: Aggregator,
        target: FilterTarget,
        observer: &mut O,
    ) -> Result<Loaded> {
        limits::raise_open_files()?;
        let mut filter = self.filters.filter();
        filter.target = target;
        self.samples.narrow(&mut filter);
        let (stores, files) = stores::split(inputs)?;
        let repeats = match aggregator.drops_repeats() {
            true => Repeats::Drop,
            false => Repeats::Keep,
        };
        let mut counted = match files.is_empty() {
            true => Counted::nothing(search),
            false => {
                let session = Session::recordings(&files, filter.clone()).search(search);
                read_recordings(session, &files, aggregator, observer, stores.is_empty())?
            }
        };
        let mut is_weighted = false;
        if !stores.is_empty() {
            let (stored, filtered) =
                stores::load(&stores, &filter, repeats, &mut counted.symbolizer)?;
            observer.observe_store(&stored, &counted.symbolizer);
            if !files.is_empty() {
                notice("any estimated misses and memory accesses come from the recordings alone");
            }
            is_weighted = stored.is_weighted;
            counted.add(stored, filtered);
        }
        let (profile, symbolizer) = (counted.profile, counted.symbolizer);
        let mut trust = Trust::new(&counted.trust_counts, profile.totals.lost(), &symbolizer);
        trust.rates_weighted = is_weighted;
        let summary = Summary::new(&profile.totals, counted.filtered).with_trust(trust);
        summary.dropped_ranges().inspect(|line| notice(line));
        Ok(Loaded {
            profile,
            symbolizer,
            summary,
        })
    }
}

/// What the inputs so far add up to.
struct Counted {
    profile: Profile,
    symbolizer: Symbolizer,
    trust_counts: TrustCounts,
    filtered: u64,
}

impl Counted {
    fn nothing(search: Search) -> Self {
        Self {
            profile: Profile::default(),
            symbolizer: Symbolizer::new(search),
            trust_counts: TrustCounts::default(),
            filtered: 0,
        }
    }

    fn add(&mut self, stored: StoredProfile, filtered: u64) {
        self.trust_counts.merge(&stored.trust_counts);
        self.filtered += filtered;
        let recorded = std::mem::replace(&mut self.profile, stored.profile);
        if recorded.totals.samples() != 0 {
            let own = |profile| OwnedProfile::new(profile, &self.symbolizer);
            let mut all = own(recorded);
            all.merge(own(std::mem::take(&mut self.profile)));
            self.profile = all.to_profile(&mut self.symbolizer);
        }
    }
}

fn read_recordings<O: Observer>(
    session: Session,
    files: &[PathBuf],
    mut aggregator: Aggregator,
    observer: &mut O,
    needs_samples: bool,
) -> Result<Counted> {
    let progress = Progress::new(files)?;
    let mut session = session.bulk(!O::NEEDS_KINDS).open()?;
    while session.pump(|item, symbolizer| {
        aggregator.add(item.event, symbolizer);
        observer.observe(item.event, symbolizer);
        anyhow::Ok(())
    })? {
        observer.end_batch(&session);
        progress.advance_to(session.bytes_read());
        progress.tell(&session.take_notices());
    }
    let finished = session.finish()?;
    progress.tell(&finished.notices);
    if needs_samples {
        finished.require_samples()?;
    }
    Ok(Counted {
        profile: aggregator.into_profile(&finished.symbolizer),
        symbolizer: finished.symbolizer,
        trust_counts: finished.trust_counts,
        filtered: finished.counts.filtered,
    })
}
