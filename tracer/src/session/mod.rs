//! Leads the events of a capture or of recordings through selection and refining to a sink.
//!
//! ```text
//! capture or recordings -> select samples -> name, classify, unwind -> filter branches -> sink
//! ```
//!
//! A [`Session`] describes the work, and can be sent to another thread. [`Session::profile`] does
//! all of it in one call. To see each event, [open](Session::open) the session and pump it:
//!
//! ```no_run
//! use tracer::model::Event;
//! use tracer::session::{Filter, Session};
//!
//! let mut session = Session::recordings(["app.data"], Filter::default()).open()?;
//! while session.pump(|item, _symbolizer| {
//!     if let Event::Sample(sample) = &item.event {
//!         println!("{} branches", sample.branches.len());
//!     }
//!     Ok::<_, tracer::Error>(())
//! })? {}
//! eprintln!("{}", session.finish()?.counts);
//! # Ok::<_, tracer::Error>(())
//! ```

mod counts;
mod filter;
mod finished;
mod live;
mod observer;
mod open;
mod profiler;
mod recordings;
#[cfg(feature = "store")]
mod stores;
mod time_selection;

use std::path::PathBuf;
use std::process::Command;

pub use counts::Counts;
pub use filter::Filter;
pub use finished::Finished;
pub(crate) use finished::Loaded;
pub use live::plan;
pub(crate) use observer::{Listener, Observer};
pub use open::{Item, OpenSession};
pub use profiler::{Profiled, Profiler};
pub use time_selection::{BadTime, TimeSelection};

use crate::Error;
use crate::binary::Search;
use crate::capture::Options;
use crate::capture::StopHandle;
use crate::pmu::Plan;

/// A source of samples, and what to do with them. Nothing happens until it is opened.
#[derive(Debug)]
pub struct Session {
    source: Source,
    filter: Filter,
    search: Search,
    limit: Option<u64>,
    is_bulk: bool,
    stop: StopHandle,
}

#[derive(Debug)]
enum Source {
    Live(Box<live::Settings>),
    Recordings(Vec<PathBuf>),
}

impl Session {
    /// A capture by the given [`plan`]. It starts `command`, if there is one, and ends with it.
    pub fn live(plan: Plan, options: Options, command: Option<Command>) -> Self {
        // The kernel selects the tasks, and applies all of the filter that it can.
        let filter = Filter::of_branches(plan.software.clone());
        let settings = live::Settings {
            plan,
            options,
            command,
        };
        Self::new(Source::Live(Box::new(settings)), filter)
    }

    /// Recordings, one after another. The path `-` stands for standard input.
    ///
    /// For [`Self::profile`], a path can also name a store: a folder, or `s3://BUCKET/PREFIX`. A store
    /// holds only sums, so such a session cannot be [opened](Self::open).
    pub fn recordings(paths: impl IntoIterator<Item: Into<PathBuf>>, filter: Filter) -> Self {
        let paths = paths.into_iter().map(Into::into).collect();
        Self::new(Source::Recordings(paths), filter)
    }

    fn new(source: Source, filter: Filter) -> Self {
        Self {
            source,
            filter,
            search: Search::default(),
            limit: None,
            is_bulk: false,
            stop: StopHandle::default(),
        }
    }

    /// Sets where to look for binaries, besides their recorded paths.
    pub fn search(self, search: Search) -> Self {
        Self { search, ..self }
    }

    /// Ends the session once the sink has had this many samples.
    pub fn limit(self, samples: Option<u64>) -> Self {
        Self {
            limit: samples,
            ..self
        }
    }

    /// Says that the sink only counts or stores events, which allows two savings. Branches are left
    /// unclassified unless the filter needs their kinds, and a pipe is read ahead in batches.
    pub fn bulk(self, is_bulk: bool) -> Self {
        Self { is_bulk, ..self }
    }

    /// A handle that ends this session from any thread, before or after it is opened.
    pub fn stop_handle(&self) -> StopHandle {
        self.stop.clone()
    }

    /// Does all the set-up that can fail, but starts no command. The result stays on this thread.
    pub fn open(self) -> Result<OpenSession, Error> {
        OpenSession::new(self)
    }
}
