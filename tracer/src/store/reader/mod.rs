//! Adds up the selected rows of stores, and makes a profile of them.
//!
//! ```text
//! inventory -> overlap -> rows (a thread for each core) -> sums -> profile
//! ```
//!
//! Memory grows with the distinct branches, and not with the hosts or the windows.

mod binaries;
mod cells;
mod generated;
mod inventory;
mod merges;
mod names;
mod overlap;
mod profile;
mod query;
mod rows;
mod selector;
mod sums;
mod walk;
mod weights;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use anyhow::{Result, anyhow, bail};

use super::Store;
use crate::model::Quantity;
use inventory::Part;
use names::{Names, SharedNames};
use overlap::Contents;
pub(crate) use profile::StoredProfile;
pub(crate) use query::Query;
use rows::{Failure, RowReader};
use sums::Sums;

/// Each thread has sums of its own, so more would cost memory.
const MAX_THREADS: usize = 8;
/// The user is told of this many damaged files by name.
const MAX_NAMED: usize = 5;

/// What the selected rows of some stores add up to.
pub(crate) struct StoredCounts {
    stores: Vec<Store>,
    sums: Sums,
    names: Names,
    notices: Vec<String>,
}

impl Store {
    /// Reads what `query` selects, and counts a window once though several stores have it. A damaged
    /// file is passed over with the rest of its window, and gets a [notice](StoredCounts::notices).
    /// `progress` hears how many parts are done, of how many. While the stores are listed, none is
    /// done and the second number grows.
    pub(crate) fn read(
        stores: &[Self],
        query: &Query,
        progress: impl Fn(usize, usize) + Sync,
    ) -> Result<StoredCounts> {
        let mut notices = Vec::new();
        let contents = Contents::list(stores, query, &mut notices, |found| progress(0, found))?;
        let parts = &contents.parts;
        let (names, next) = (SharedNames::default(), AtomicUsize::new(0));
        let work = || {
            let (mut reader, mut damaged) = (RowReader::new(query, &names, &contents), Vec::new());
            while let index = next.fetch_add(1, Relaxed)
                && let Some(part) = parts.get(index)
            {
                match reader.add(part) {
                    Ok(()) => progress(index, parts.len()),
                    Err(Failure::Damaged(why)) => damaged.push(why),
                    Err(Failure::Fatal(error)) => {
                        next.store(parts.len(), Relaxed);
                        return Err(error);
                    }
                }
            }
            Ok((reader.sums, damaged))
        };
        let (mut sums, mut damaged) = (Sums::default(), Vec::new());
        thread::scope(|scope| {
            let start = |_| thread::Builder::new().spawn_scoped(scope, work);
            let threads: Result<Vec<_>, _> = (0..thread_count(parts)).map(start).collect();
            threads?.into_iter().try_for_each(|thread| {
                let (more, failures) =
                    thread.join().map_err(|_| anyhow!("a thread panicked"))??;
                damaged.extend(failures);
                sums.merge(more)
            })
        })?;
        damaged.sort();
        if let more @ 1.. = damaged.len().saturating_sub(MAX_NAMED) {
            damaged.truncate(MAX_NAMED);
            let more = Quantity(more as u64, "more window or file");
            damaged.push(format!("passed over {more}"));
        }
        notices.extend(damaged);
        let names = names.into_inner();
        if sums.is_empty() {
            let why = query.explain_no_match(stores, &sums, &names);
            notices.push(format!("the profile is empty: {why}"));
            bail!(notices.join("; "));
        }
        if let dropped @ 1.. = sums.windows.dropped {
            let dropped = Quantity(dropped, "window").with_verb("is", "are");
            notices.push(format!(
                "{dropped} missing, because an agent's spool or disk was full"
            ));
        }
        Ok(StoredCounts {
            stores: stores.into(),
            sums,
            names,
            notices,
        })
    }
}

impl StoredCounts {
    /// What the user should know of files that are missing or damaged. Untrusted.
    pub(crate) fn notices(&self) -> &[String] {
        &self.notices
    }
}

/// Threads that read a bucket mostly wait, so they need no cores.
fn thread_count(parts: &[Part]) -> usize {
    let wanted = match parts.iter().all(|part| part.store.folder().is_some()) {
        true => thread::available_parallelism().map_or(1, usize::from),
        false => MAX_THREADS,
    };
    wanted.min(MAX_THREADS).min(parts.len())
}
