//! The loop that selects, refines and counts, for live and recorded sources alike.

use std::ops::RangeInclusive;
use std::slice;
use std::sync::Arc;

use super::live::Live;
use super::recordings::{ReadingAhead, Recordings};
use super::{Counts, Filter, Finished, Session, Source, StopHandle};
use crate::binary::digest_of_mapped;
use crate::capture::CodeFilter;
use crate::model::{Event, EventInfo, Sample, Timestamp};
use crate::perfdata::ClockReference;
use crate::process::Symbolizer;
use crate::profile::TrustCounts;
use crate::refine::Refiner;
use crate::{Error, Notice};

/// A session whose source is open. Dropping it ends a capture and its command.
pub struct OpenSession {
    source: OpenSource,
    stages: Stages,
    stop: StopHandle,
    notices: Vec<Notice>,
}

/// What [`OpenSession::pump`] hands to its sink.
#[derive(Debug)]
#[non_exhaustive]
pub struct Item<'a> {
    /// The next event of the stream.
    pub event: &'a Event,
}

enum OpenSource {
    Live(Box<Live>),
    Recordings(Box<Recordings>),
}

/// What each event goes through on its way to the sink.
struct Stages {
    filter: Filter,
    /// The filter's times, as they fall in the recording that is being read.
    wanted_times: Option<Vec<RangeInclusive<Timestamp>>>,
    refiner: Refiner,
    limit: Option<u64>,
    counts: Counts,
    trust_counts: TrustCounts,
    /// Samples that came after the limit was reached.
    surplus: u64,
    passed_over: u64,
    other_events: Vec<String>,
    has_wanted_event: bool,
}

impl OpenSession {
    pub(super) fn new(session: Session) -> Result<Self, Error> {
        let (filter, stop, mut notices) = (session.filter, session.stop, Vec::new());
        let source = match session.source {
            Source::Live(settings) => {
                OpenSource::Live(Box::new(Live::open(*settings, stop.clone(), &mut notices)?))
            }
            Source::Recordings(paths) => {
                let ahead = match (session.limit, session.is_bulk) {
                    (Some(_), _) => ReadingAhead::Never,
                    (None, false) => ReadingAhead::OfFiles,
                    (None, true) => ReadingAhead::Always,
                };
                OpenSource::Recordings(Box::new(Recordings::open(paths, ahead, &filter)?))
            }
        };
        let mut symbolizer = Symbolizer::new(session.search);
        let mut wanted_times = None;
        if let OpenSource::Recordings(recordings) = &source {
            wanted_times.clone_from(&recordings.wanted_times);
            symbolizer.start_recording(recordings.modified);
        }
        let refiner = Refiner::new(symbolizer, filter.branches.clone()).filtering(filter.target);
        let stages = Stages {
            filter,
            wanted_times,
            refiner: match session.is_bulk {
                true => refiner.deferring_kinds(),
                false => refiner,
            },
            limit: session.limit,
            counts: Counts::default(),
            trust_counts: TrustCounts::default(),
            surplus: 0,
            passed_over: 0,
            other_events: Vec::new(),
            has_wanted_event: false,
        };
        Ok(Self {
            source,
            stages,
            stop,
            notices,
        })
    }

    /// The event of the capture, or those of the recording that is being read.
    pub fn events(&self) -> &[Arc<EventInfo>] {
        match &self.source {
            OpenSource::Live(live) => slice::from_ref(live.event()),
            OpenSource::Recordings(recordings) => &recordings.events,
        }
    }

    /// What messages call the recording that is being read.
    pub(crate) fn recording_name(&self) -> Option<&str> {
        match &self.source {
            OpenSource::Live(_) => None,
            OpenSource::Recordings(recordings) => Some(&recordings.name),
        }
    }

    /// How the times of the recording that is being read relate to the wall clock, if it says.
    pub(crate) fn recording_clock(&self) -> Option<ClockReference> {
        match &self.source {
            OpenSource::Live(_) => None,
            OpenSource::Recordings(recordings) => recordings.clock,
        }
    }

    /// How much of the recordings has been read.
    pub(crate) fn bytes_read(&self) -> u64 {
        match &self.source {
            OpenSource::Live(_) => 0,
            OpenSource::Recordings(recordings) => recordings.bytes_read(),
        }
    }

    /// What is known of the traced processes and their binaries.
    pub fn symbolizer(&self) -> &Symbolizer {
        self.stages.refiner.symbolizer()
    }

    /// The counts so far, without the samples that the kernel filtered.
    pub fn counts(&self) -> Counts {
        self.stages.counts
    }

    /// Starts a capture's command now. Otherwise the first [`Self::pump`] starts it.
    pub fn start(&mut self) -> Result<(), Error> {
        match &mut self.source {
            OpenSource::Live(live) => live.start(),
            OpenSource::Recordings(_) => Ok(()),
        }
    }

    /// Hands the next batch of events to `sink`, and returns whether more will come. A capture
    /// returns many times a second, even with nothing to hand over.
    ///
    /// The symbolizer knows each process as it was at the time of the event.
    pub fn pump<E: From<Error>>(
        &mut self,
        mut sink: impl FnMut(&Item, &Symbolizer) -> Result<(), E>,
    ) -> Result<bool, E> {
        let stages = &mut self.stages;
        match &mut self.source {
            OpenSource::Live(live) => {
                let Some(mut batch) = live.next_batch()? else {
                    return Ok(false);
                };
                // This can read a large file, so the thread that empties the buffers does not do it.
                for event in &mut batch {
                    if let Event::Mapping(mapping) = event {
                        mapping.digest = digest_of_mapped(mapping);
                    }
                }
                stages.pass(&mut batch, live.code_filter(), &mut sink)?;
                stages.trust_counts.trim(stages.refiner.symbolizer());
                if !stages.has_wanted_event {
                    self.notices.extend(live.remark_on_silence());
                }
            }
            // A capture has samples in its buffers that still come, but a recording ends at once.
            OpenSource::Recordings(_) if self.stop.is_requested() => return Ok(false),
            OpenSource::Recordings(recordings) => {
                if let Some(batch) = recordings.next_batch()? {
                    stages.pass(batch, None, &mut sink)?;
                } else {
                    self.notices.extend(recordings.take_notices());
                    if !recordings.open_next(&stages.filter)? {
                        return Ok(false);
                    }
                    stages.wanted_times.clone_from(&recordings.wanted_times);
                    stages
                        .refiner
                        .symbolizer_mut()
                        .start_recording(recordings.modified);
                }
            }
        }
        if stages.is_at_limit() {
            self.stop.stop();
        }
        Ok(true)
    }

    /// What the user has not been told yet. Ask after an error too.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        match &mut self.source {
            OpenSource::Live(live) => self.notices.extend(live.take_notices()),
            OpenSource::Recordings(recordings) => self.notices.extend(recordings.take_notices()),
        }
        let of_symbols = self.symbolizer().take_notices();
        self.notices
            .extend(of_symbols.into_iter().map(Notice::Symbols));
        std::mem::take(&mut self.notices)
    }

    /// Ends a capture and its command, if they have not ended yet.
    pub fn finish(mut self) -> Result<Finished, Error> {
        let mut notices = self.take_notices();
        let stages = self.stages;
        let unmatched = stages.refiner.unmatched_names();
        notices.extend(unmatched.into_iter().map(Notice::UnmatchedName));
        if let lost @ 1.. = stages.trust_counts.lost_records() {
            notices.push(Notice::LostRecords(lost));
        }
        let capture = match self.source {
            OpenSource::Live(live) => Some(live.finish()?),
            OpenSource::Recordings(_) => None,
        };
        let counts = capture.as_ref().map_or(stages.counts, |outcome| {
            stages.counts.with_kernel(&outcome.counts, stages.surplus)
        });
        Ok(Finished {
            counts,
            trust_counts: stages.trust_counts,
            passed_over: stages.passed_over,
            capture,
            notices,
            symbolizer: stages.refiner.into_symbolizer(),
            wanted_events: stages.filter.events,
            other_events: stages.other_events,
            has_wanted_event: stages.has_wanted_event,
        })
    }
}

impl Stages {
    /// Leads a batch to the sink, and keeps a capture's in-kernel code filter up to date.
    fn pass<E>(
        &mut self,
        batch: &mut [Event],
        mut code_filter: Option<&mut CodeFilter>,
        sink: &mut impl FnMut(&Item, &Symbolizer) -> Result<(), E>,
    ) -> Result<(), E> {
        for event in batch {
            if self.admit(event) {
                if let Some(filter) = &mut code_filter {
                    filter.observe(event, |it| self.refiner.selected_ranges(it));
                }
                sink(&Item { event }, self.refiner.symbolizer())?;
            }
        }
        code_filter.into_iter().for_each(CodeFilter::publish);
        Ok(())
    }

    /// Refines and counts an event, and returns whether the sink gets it.
    fn admit(&mut self, event: &mut Event) -> bool {
        if let Event::Sample(sample) = event {
            if self.is_at_limit() {
                self.surplus += 1;
                return false;
            }
            if !self.selects(sample) {
                self.passed_over += 1;
                return false;
            }
        }
        self.trust_counts.add(event, self.refiner.symbolizer());
        let stays = self.refiner.refine(event);
        if let Event::Sample(sample) = event {
            self.trust_counts
                .add_stack(sample, self.refiner.symbolizer());
        }
        self.counts.add(event, stays);
        stays
    }

    fn selects(&mut self, sample: &Sample) -> bool {
        if !self.filter.has_event(&sample.event) {
            if !self.other_events.contains(&sample.event.name) {
                self.other_events.push(sample.event.name.clone());
            }
            return false;
        }
        self.has_wanted_event = true;
        let is_in_time = self.wanted_times.as_ref().is_none_or(|ranges| {
            let holds = |time| ranges.iter().any(|range| range.contains(&time));
            sample.time.is_some_and(holds)
        });
        is_in_time && self.filter.has_origin(sample, self.refiner.symbolizer())
    }

    fn is_at_limit(&self) -> bool {
        self.limit == Some(self.counts.samples)
    }
}
