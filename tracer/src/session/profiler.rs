//! The sink that adds a session up into profiles. Every command and every caller loads a profile
//! through it.

use std::ops::RangeInclusive;
use std::sync::Mutex;

use tokio::sync::oneshot;

use super::{Counts, Item, Listener, Loaded, Observer, OpenSession, Session, StopHandle};
use crate::capture::Outcome;
use crate::model::{Event, Timestamp};
use crate::profile::{Aggregator, Profile, cover};
use crate::{Error, Notice};

/// Counts a session's samples, and can hand out a profile for each stretch of time.
///
/// ```no_run
/// # use std::time::{Duration, Instant};
/// # use tracer::{profile::Aggregator, session::{Profiler, Session}};
/// # fn each_minute(session: Session) -> Result<(), tracer::Error> {
/// let mut profiler = Profiler::new(session.open()?, Aggregator::default);
/// let mut started = Instant::now();
/// while profiler.pump()? {
///     if started.elapsed() > Duration::from_secs(60) {
///         started = Instant::now();
///         println!("{} samples", profiler.rotate().totals.samples());
///     }
/// }
/// # Ok(())
/// # }
/// ```
pub struct Profiler {
    session: OpenSession,
    new_aggregator: fn() -> Aggregator,
    aggregator: Aggregator,
    time: Option<RangeInclusive<Timestamp>>,
    /// The filtered samples that earlier profiles have accounted for.
    filtered_before: u64,
}

/// A profile, and how its session went. It is `Send`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Profiled {
    /// What the samples since the last rotation add up to.
    pub profile: Profile,
    /// What became of the samples of the whole session.
    pub counts: Counts,
    /// How the capture ended, if the session was live.
    pub capture: Option<Outcome>,
    /// What the user has not been told yet.
    pub notices: Vec<Notice>,
}

impl Profiled {
    fn of(
        Loaded {
            profile, finished, ..
        }: Loaded,
    ) -> Self {
        Self {
            profile,
            counts: finished.counts,
            capture: finished.capture,
            notices: finished.notices,
        }
    }
}

impl Profiler {
    /// `new_aggregator` chooses what is counted, such as [`Aggregator::with_stacks`].
    pub fn new(session: OpenSession, new_aggregator: fn() -> Aggregator) -> Self {
        Self {
            session,
            new_aggregator,
            aggregator: new_aggregator(),
            time: None,
            filtered_before: 0,
        }
    }

    /// The session, for its notices and its progress.
    pub fn session(&mut self) -> &mut OpenSession {
        &mut self.session
    }

    /// Counts the next batch, and returns whether more will come.
    pub fn pump(&mut self) -> Result<bool, Error> {
        self.pump_past(&mut ())
    }

    fn pump_past(&mut self, observer: &mut impl Observer) -> Result<bool, Error> {
        self.session.pump(|&Item { event }, symbolizer| {
            if let Event::Sample(sample) = event
                && let Some(time) = sample.time
            {
                cover(&mut self.time, time);
            }
            self.aggregator.add(event, symbolizer);
            observer.observe(event, symbolizer);
            Ok(())
        })
    }

    /// Takes what has been counted since the last rotation. Each sample is in exactly one profile.
    pub fn rotate(&mut self) -> Profile {
        let aggregator = std::mem::replace(&mut self.aggregator, (self.new_aggregator)());
        let mut profile = aggregator.into_profile(self.session.symbolizer());
        profile.time = self.time.take();
        profile.filtered = self.session.counts().filtered - self.filtered_before;
        self.filtered_before += profile.filtered;
        profile
    }

    /// Ends the session. The samples that the kernel filtered all count toward this last profile.
    pub fn finish(self) -> Result<Profiled, Error> {
        self.end().map(Profiled::of)
    }

    fn end(self) -> Result<Loaded, Error> {
        let finished = self.session.finish()?;
        let mut profile = self.aggregator.into_profile(&finished.symbolizer);
        profile.time = self.time;
        profile.filtered = finished.counts.filtered - self.filtered_before;
        Ok(Loaded {
            profile,
            finished,
            has_stores: false,
            is_weighted: false,
        })
    }

    /// Runs the session to its end. `listener` gets all of its notices.
    pub(crate) fn run(
        mut self,
        observer: &mut impl Observer,
        listener: &impl Listener,
    ) -> Result<Loaded, Error> {
        let tell = |notices: Vec<Notice>| notices.into_iter().for_each(|it| listener.tell(it));
        while self.pump_past(observer)? {
            observer.end_batch(&self.session);
            listener.read_bytes(self.session.bytes_read());
            tell(self.session.take_notices());
        }
        let mut loaded = self.end()?;
        tell(std::mem::take(&mut loaded.finished.notices));
        Ok(loaded)
    }
}

impl Session {
    /// Runs the session to its end, and adds up its branches and samples, with their call stacks.
    /// This reads stores as well as recordings.
    pub fn profile(self) -> Result<Profiled, Error> {
        let notices = Mutex::default();
        let mut profiled = Profiled::of(self.load(Aggregator::with_stacks, &mut (), &notices)?);
        profiled.notices = notices.into_inner().unwrap_or_default();
        Ok(profiled)
    }

    /// Makes one profile of a capture, or of recordings and stores.
    pub(crate) fn load<O: Observer>(
        self,
        new_aggregator: fn() -> Aggregator,
        observer: &mut O,
        listener: &impl Listener,
    ) -> Result<Loaded, Error> {
        let session = self.bulk(!O::NEEDS_KINDS);
        #[cfg(feature = "store")]
        let session = match super::stores::Stores::take_from(session)? {
            (Some(stores), rest) => {
                let profiler = Profiler::new(rest.open()?, new_aggregator);
                let mut loaded = profiler.run(observer, listener)?;
                let added = stores.add_to(&mut loaded, observer, listener);
                return added
                    .map(|()| loaded)
                    .map_err(Error::wrapping(Error::Store));
            }
            (None, session) => session,
        };
        Profiler::new(session.open()?, new_aggregator).run(observer, listener)
    }

    /// Like [`Self::profile`], on a thread of its own, so that it blocks no async task. Dropping the
    /// future stops the session.
    pub async fn profile_async(self) -> Result<Profiled, Error> {
        let _stop_on_drop = StopOnDrop(self.stop_handle());
        let (send, result) = oneshot::channel();
        let thread = std::thread::Builder::new().spawn(move || drop(send.send(self.profile())));
        thread.map_err(|error| Error::Thread(error.into()))?;
        result.await.map_err(|error| Error::Thread(error.into()))?
    }
}

struct StopOnDrop(StopHandle);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}
