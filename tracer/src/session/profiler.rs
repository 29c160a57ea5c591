//! The sink that adds a session up into owned profiles.

use std::ops::RangeInclusive;

use tokio::sync::oneshot;

use super::{Counts, OpenSession, Session, StopHandle};
use crate::capture::Outcome;
use crate::model::{Event, Timestamp};
use crate::profile::{Aggregator, OwnedProfile, cover};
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
///         println!("{} samples", profiler.rotate().totals().samples());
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
    pub profile: OwnedProfile,
    /// What became of the samples of the whole session.
    pub counts: Counts,
    /// How the capture ended, if the session was live.
    pub capture: Option<Outcome>,
    /// What the user has not been told yet.
    pub notices: Vec<Notice>,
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
        self.session.pump(|item, symbolizer| {
            if let Event::Sample(sample) = item.event
                && let Some(time) = sample.time
            {
                cover(&mut self.time, time);
            }
            self.aggregator.add(item.event, symbolizer);
            Ok(())
        })
    }

    /// Takes what has been counted since the last rotation. Each sample is in exactly one profile.
    pub fn rotate(&mut self) -> OwnedProfile {
        let aggregator = std::mem::replace(&mut self.aggregator, (self.new_aggregator)());
        let symbolizer = self.session.symbolizer();
        // The aggregator keeps its binaries loaded, so it must live until they are taken over.
        let mut profile = OwnedProfile::new(aggregator.profile(symbolizer), symbolizer);
        profile.time = self.time.take();
        profile.lost_records = profile.totals().lost_sideband;
        profile.filtered = self.session.counts().filtered - self.filtered_before;
        self.filtered_before += profile.filtered;
        profile
    }

    /// Ends the session. The samples that the kernel filtered all count toward this last profile.
    pub fn finish(mut self) -> Result<Profiled, Error> {
        let mut profile = self.rotate();
        let finished = self.session.finish()?;
        profile.filtered += finished.counts.filtered - self.filtered_before;
        Ok(Profiled {
            profile,
            counts: finished.counts,
            capture: finished.capture,
            notices: finished.notices,
        })
    }
}

impl Session {
    /// Runs the session to its end, and adds up its branches and samples, with their call stacks.
    pub fn profile(self) -> Result<Profiled, Error> {
        let mut profiler = Profiler::new(self.bulk(true).open()?, Aggregator::with_stacks);
        while profiler.pump()? {}
        profiler.finish()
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
