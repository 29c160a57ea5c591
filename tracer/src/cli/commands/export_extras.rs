//! Gathers what some exports need besides a profile: the times of the samples, and their contexts.

use std::collections::BTreeMap;

use crate::export::firefox::Timeline;
use crate::export::llvm_context::Contexts;
use crate::export::pprof::Span;
use crate::model::{Event, Timestamp};
use crate::perfdata::{ClockReference, Host};
use crate::process::Symbolizer;
use crate::session::{Observer, OpenSession};
use crate::store::StoredProfile;

/// The times of the first and the last of some samples.
type Extremes = (Timestamp, Timestamp);

#[derive(Default)]
pub(crate) struct Extras {
    pub contexts: Contexts,
    wants_contexts: bool,
    /// It is filled only if it is there from the start.
    pub timeline: Option<Timeline>,
    batch: Option<Extremes>,
    /// By the name of the recording. A capture has none.
    sources: BTreeMap<String, (Extremes, Option<ClockReference>)>,
    of_stores: Span,
    /// Whether the hosts of a store sampled at different rates.
    pub is_weighted: bool,
}

impl Extras {
    pub(crate) fn new(wants_contexts: bool) -> Self {
        Self {
            wants_contexts,
            ..Self::default()
        }
    }

    pub(crate) fn span(&self) -> Span {
        let mut span = self.of_stores;
        for &((first, last), clock) in self.sources.values() {
            span.add(first, last, clock);
        }
        span
    }
}

impl Observer for Extras {
    fn observe(&mut self, event: &Event, symbolizer: &Symbolizer) {
        if self.wants_contexts {
            self.contexts.add(event, symbolizer);
        }
        if let Some(timeline) = &mut self.timeline {
            timeline.add(event, symbolizer);
        }
        if let Event::Sample(sample) = event
            && let Some(time) = sample.time
        {
            widen(self.batch.get_or_insert((time, time)), (time, time));
        }
    }

    fn observe_store(&mut self, stored: &StoredProfile, _: &Symbolizer) {
        (stored.span.iter()).for_each(|span| self.of_stores.add_times_of_day(span));
        self.is_weighted = stored.is_weighted;
    }

    fn end_batch(&mut self, session: &OpenSession) {
        let Some(batch) = self.batch.take() else {
            return;
        };
        let name = session.recording_name();
        if let Some(timeline) = &mut self.timeline {
            timeline.end_batch(name);
        }
        if let Some((known, _)) = self.sources.get_mut(name.unwrap_or_default()) {
            return widen(known, batch);
        }
        let clock = match name {
            Some(_) => session.recording_clock(),
            None => Host::current().clock,
        };
        let name = name.unwrap_or_default().into();
        self.sources.insert(name, (batch, clock));
    }
}

fn widen(known: &mut Extremes, (first, last): Extremes) {
    *known = (known.0.min(first), known.1.max(last));
}
