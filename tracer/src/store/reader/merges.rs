//! Tells which of the files in a merged store count.
//!
//! A merge adds files named `merge-ID-N.parquet`, and at its end the file
//! `merges/NUMBER-ID-PARENT-0.parquet`. The merges that count are the one with the highest number
//! and ID, its parent, and so on. So one that failed adds nothing, and of two that ran at once only
//! one does.
//!
//! Sums under other file names always count. They say only how many windows they have, so the first merge
//! beside them takes those to be the earliest of their day and labels that had ended when the sums were written.

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use crate::store::Store;

const MERGES: &str = "merges";
/// The table with a row for each window that was merged.
const LEDGER: &str = "ledger";

/// The IDs of the merges that count in one store.
pub(super) struct Merges(HashSet<String>);

impl Merges {
    /// This must come before the store's files are listed, or a merge could end in between.
    pub(super) fn of(store: &Store) -> Result<Self> {
        store.find_keys()?;
        let names = store.list(MERGES)?.files;
        let finished = names.iter().filter_map(|name| {
            let mut fields = name.split('-');
            let number: u64 = fields.next()?.parse().ok()?;
            Some((number, fields.next()?, fields.next()?))
        });
        let mut parents = HashMap::from_iter(finished.clone().map(|it| (it.1, it.2)));
        let (mut ids, mut next) = (HashSet::default(), finished.max().map(|it| it.1));
        while let Some((id, parent)) = next.and_then(|id| parents.remove_entry(id)) {
            ids.insert(id.to_owned());
            next = Some(parent);
        }
        Ok(Self(ids))
    }

    /// Any file counts that no merge has named.
    pub(super) fn counts(&self, path: &str) -> bool {
        merge_of(path).is_none_or(|id| self.0.contains(id))
    }

    /// The paths of the ledger's files for one day's folder, such as `date=2026-01-31`.
    pub(super) fn ledger(&self, store: &Store, day: &str) -> Result<Vec<String>> {
        if self.0.is_empty() {
            return Ok(Vec::new());
        }
        let names = store.list(&format!("{LEDGER}/{day}"))?.files;
        let paths = names.iter().map(|name| format!("{LEDGER}/{day}/{name}"));
        Ok(paths.filter(|path| self.counts(path)).collect())
    }
}

/// The ID of the merge that wrote a file.
pub(super) fn merge_of(path: &str) -> Option<&str> {
    const ID_LEN: usize = 32;
    let name = path.rsplit('/').next()?.strip_prefix("merge-")?;
    let (id, number) = name.split_once('-')?;
    let is_numbered = number.split('.').next()?.parse::<u64>().is_ok();
    (id.len() == ID_LEN && is_numbered).then_some(id)
}
