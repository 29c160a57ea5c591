//! Recordings as the source of a session. Only one is open at a time.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{slice, vec};

use super::Filter;
use crate::model::{Event, EventInfo, Timestamp};
use crate::perfdata::{ClockReference, ReadAhead, Reader};
use crate::profile::cover;
use crate::{Error, Notice};

/// When to read on a second thread. That is faster, but holds events back until a batch is full, and
/// reads on past the point where the session ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReadingAhead {
    Never,
    OfFiles,
    Always,
}

pub(super) struct Recordings {
    unopened: vec::IntoIter<PathBuf>,
    reading_ahead: ReadingAhead,
    current: Option<Current>,
    /// The name and the events of the latest recording to be opened.
    pub name: String,
    pub events: Vec<Arc<EventInfo>>,
    /// When the latest recording was last written, if it is a file.
    pub modified: Option<SystemTime>,
    /// The times of the latest recording that the filter wants, unless it wants all.
    pub wanted_times: Option<Vec<RangeInclusive<Timestamp>>>,
    /// How the latest recording's times relate to the wall clock, if it says.
    pub clock: Option<ClockReference>,
    /// The size of the recordings that are done.
    bytes_done: u64,
}

enum Current {
    InStep(Box<Reader>),
    Ahead(ReadAhead),
}

impl Recordings {
    /// Opens the first recording.
    pub(super) fn open(
        paths: Vec<PathBuf>,
        reading_ahead: ReadingAhead,
        filter: &Filter,
    ) -> Result<Self, Error> {
        if paths.iter().filter(|it| *it == Path::new("-")).count() > 1 {
            return Err(Error::StdinTwice);
        }
        let mut recordings = Self {
            unopened: paths.into_iter(),
            reading_ahead,
            current: None,
            name: String::new(),
            events: Vec::new(),
            modified: None,
            clock: None,
            wanted_times: None,
            bytes_done: 0,
        };
        recordings.open_next(filter)?;
        Ok(recordings)
    }

    /// Closes the current recording, and returns whether there is another.
    pub(super) fn open_next(&mut self, filter: &Filter) -> Result<bool, Error> {
        self.bytes_done = self.bytes_read();
        self.current = None;
        let Some(path) = self.unopened.next() else {
            return Ok(false);
        };
        let reader = Reader::open(&path)?;
        (self.name, self.events) = (reader.name().into(), reader.events());
        self.clock = reader.host().clock;
        let file = path.metadata().ok().filter(|it| it.is_file());
        self.modified = file.and_then(|it| it.modified().ok());
        filter.check(&self.name, &self.events)?;
        let times = filter.time.as_ref();
        let times = times.map(|it| it.resolve(|| sample_span(&path, &self.name)));
        self.wanted_times = times.transpose()?;
        if filter.since.is_some() || filter.until.is_some() {
            let recording = self.name.clone();
            let clock = self.clock.ok_or(Error::NoClock { recording })?;
            let all = vec![Timestamp(0)..=Timestamp(u64::MAX)];
            let times = self.wanted_times.take().unwrap_or(all);
            self.wanted_times = Some(within_time_of_day(times, filter, clock));
        }
        let is_file = reader.progress().1.is_some();
        self.current = Some(match (self.reading_ahead, is_file) {
            (ReadingAhead::Always, _) | (ReadingAhead::OfFiles, true) => {
                Current::Ahead(reader.read_ahead()?)
            }
            _ => Current::InStep(Box::new(reader)),
        });
        Ok(true)
    }

    /// The next events of the current recording, until it ends.
    pub(super) fn next_batch(&mut self) -> Result<Option<&mut [Event]>, Error> {
        match &mut self.current {
            Some(Current::InStep(reader)) => reader.next_event().map(|it| it.map(slice::from_mut)),
            Some(Current::Ahead(ahead)) => ahead.next_batch(),
            None => Ok(None),
        }
    }

    pub(super) fn bytes_read(&self) -> u64 {
        self.bytes_done
            + match &self.current {
                Some(Current::InStep(reader)) => reader.progress().0,
                Some(Current::Ahead(ahead)) => ahead.bytes_read(),
                None => 0,
            }
    }

    pub(super) fn take_notices(&mut self) -> impl Iterator<Item = Notice> + use<> {
        let notices = match &mut self.current {
            Some(Current::InStep(reader)) => reader.take_notices(),
            Some(Current::Ahead(ahead)) => ahead.take_notices(),
            None => Vec::new(),
        };
        notices.into_iter().map(Notice::Recording)
    }
}

/// The parts of `times` that lie between the filter's times of day.
fn within_time_of_day(
    times: Vec<RangeInclusive<Timestamp>>,
    filter: &Filter,
    clock: ClockReference,
) -> Vec<RangeInclusive<Timestamp>> {
    let on_clock = |time: SystemTime| {
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
        let sum = since_epoch.unwrap_or_default().as_nanos() + u128::from(clock.timestamp.0);
        let time = sum.saturating_sub(clock.since_epoch.as_nanos());
        u64::try_from(time).unwrap_or(u64::MAX)
    };
    let first = Timestamp(filter.since.map_or(0, on_clock));
    let last = Timestamp(filter.until.map_or(u64::MAX, on_clock).saturating_sub(1));
    let cut = |it: RangeInclusive<Timestamp>| first.max(*it.start())..=last.min(*it.end());
    times.into_iter().map(cut).collect()
}

/// The times of a recording's first and last samples. Finding them takes a pass of its own.
fn sample_span(path: &Path, name: &str) -> Result<Option<RangeInclusive<Timestamp>>, Error> {
    if path == Path::new("-") || !path.is_file() {
        let recording = name.to_owned();
        return Err(Error::PartOfPipe { recording });
    }
    let (mut reader, mut span) = (Reader::open(path)?, None);
    while let Some(event) = reader.next_event()? {
        if let Event::Sample(sample) = event
            && let Some(time) = sample.time
        {
            cover(&mut span, time);
        }
    }
    Ok(span)
}
