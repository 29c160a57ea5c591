//! Profiles as Parquet files, in a folder or a bucket. `docs/store.md` has the format.
//!
//! ```text
//! session -> Agent -> window -> folder                      Store::read -> StoredCounts -> Profile
//!                           \-> spool -> bucket             (or a GROUP BY, whose result is a store)
//! ```
//!
//! This program counts the branches that one version took in the last day:
//!
//! ```no_run
//! use std::time::{Duration, SystemTime};
//!
//! use tracer::session::{Filter, Session};
//!
//! let mut filter = Filter::default();
//! filter.since = Some(SystemTime::now() - Duration::from_secs(24 * 3600));
//! filter.conditions.push(("version".into(), "1.4".into()));
//! let profile = Session::recordings(["profiles"], filter).profile()?.profile;
//! println!("{} branches", profile.totals.branches.count);
//! # Ok::<_, tracer::Error>(())
//! ```

mod agent;
mod format;
mod location;
mod reader;

pub use agent::{Agent, AgentOptions, AgentTotals};
pub use location::Store;
pub(crate) use reader::{Query, StoredProfile};
