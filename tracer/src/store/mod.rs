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
//! use tracer::binary::Search;
//! use tracer::process::Symbolizer;
//! use tracer::store::{Query, Store};
//!
//! let mut query = Query::default();
//! query.since = Some(SystemTime::now() - Duration::from_secs(24 * 3600));
//! query.conditions.push(("version".into(), "1.4".into()));
//! let counts = Store::read(&[Store::open("profiles".as_ref())?], &query, |_, _| {})?;
//!
//! let mut symbolizer = Symbolizer::new(Search::default());
//! let stored = counts.to_profile(&mut symbolizer)?;
//! println!("{} branches", stored.profile.totals.branches.count);
//! # anyhow::Ok(())
//! ```

mod agent;
mod format;
mod location;
mod reader;

pub use agent::{Agent, AgentOptions, AgentTotals};
pub use location::Store;
pub use reader::{Query, StoredCounts, StoredProfile};
