//! Adds a binary to a store and removes it again, while agents on other hosts do the same.
//!
//! Whoever needs a binary first writes a hold on it, and only then looks whether it is there.
//! Whoever removes one first sets it aside, and only then looks for holds. So either the first
//! finds the binary gone and stores it anew, or the second finds the hold and puts the binary back.

use std::fmt;

use anyhow::Result;

use super::lease::{Clocks, Entry, Lease};
use crate::store::Store;
use crate::store::format::layout::{self, EscapedHost, SET_ASIDE};

/// A binary without this file was stored by an agent that wrote no holds, so any window may need it.
const REMOVABLE: &str = "removable";
const FOR_EVER: &str = "for-ever";

/// Keeps a binary in the store. It displays as the name of its file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Hold {
    Until(Lease),
    ForEver,
}

impl Hold {
    pub(super) fn parse(file_name: &str) -> Self {
        Lease::parse(file_name).map_or(Self::ForEver, Self::Until)
    }

    pub(super) fn on_leaving_spool(&self, now: &Clocks) -> Self {
        match self {
            Self::Until(lease) => Self::Until(lease.clone().on_leaving_spool(now)),
            Self::ForEver => Self::ForEver,
        }
    }

    pub(super) fn path(&self, id: &str) -> String {
        format!("{}/{self}", layout::holds_on(id))
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Until(lease) => lease.fmt(f),
            Self::ForEver => f.write_str(FOR_EVER),
        }
    }
}

/// Writes the holds, and then has `create` make those of the named files that the store lacks.
pub(super) fn add_binary(
    store: &Store,
    id: &str,
    holds: &[Hold],
    names: &[&str],
    mut create: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    for hold in holds {
        if let Hold::Until(lease) = hold {
            store.put(&lease.path_of(&Entry::Binary(id)), &[])?;
        }
        store.put(&hold.path(id), &[])?;
    }
    let present = match store.list(&layout::binary_folder(id)) {
        // A bucket's keys may allow only writing.
        Err(_) if store.folder().is_none() => None,
        listed => Some(listed?.files),
    };
    let is_new = |files: &Vec<String>| files.iter().all(|it| it.contains(SET_ASIDE));
    let expires = holds.iter().any(|it| *it != Hold::ForEver);
    if expires && !names.is_empty() && present.as_ref().is_some_and(is_new) {
        store.put(&layout::binary_path(id, REMOVABLE), &[])?;
    }
    let is_missing = |name: &&&str| !present.iter().flatten().any(|it| it == *name);
    let mut missing = names.iter().filter(is_missing);
    missing.try_for_each(|name| create(name))
}

/// Ends a lease's hold, and removes the binary if that was the last. It can be called again after
/// a failure, but not by two agents of one host at once.
pub(super) fn release(store: &Store, id: &str, lease: &Lease) -> Result<()> {
    let (folder, holds) = (layout::binary_folder(id), layout::holds_on(id));
    store.remove(&Hold::Until(lease.clone()).path(id))?;
    settle(store, id, &lease.host)?;
    if store.has_files(&holds)? {
        return Ok(());
    }
    let mut names = store.list(&folder)?.files;
    // Another host may have set the mark aside.
    if names.iter().any(|it| it.starts_with(REMOVABLE)) {
        // The mark goes last, so that a removal which breaks off is taken up again.
        names.sort_by_key(|it| it == REMOVABLE);
        for name in names.iter().filter(|it| !it.contains(SET_ASIDE)) {
            let path = layout::binary_path(id, name);
            store.rename(&path, &format!("{path}{SET_ASIDE}{}", lease.host))?;
        }
        settle(store, id, &lease.host)?;
    }
    store.prune(&folder);
    store.prune(&holds);
    Ok(())
}

/// Puts back what the host has set aside if the binary has a hold, and otherwise removes it.
fn settle(store: &Store, id: &str, host: &EscapedHost) -> Result<()> {
    let present = store.list(&layout::binary_folder(id))?.files;
    let suffix = format!("{SET_ASIDE}{host}");
    for name in present.iter().filter_map(|it| it.strip_suffix(&suffix)) {
        let path = layout::binary_path(id, name);
        let aside = format!("{path}{suffix}");
        let is_stored_anew = present.iter().any(|it| it == name);
        // Without its mark, a file that has come since could never be removed.
        let marks_others = name == REMOVABLE && !present.iter().all(|it| it.contains(SET_ASIDE));
        if !is_stored_anew && (marks_others || store.has_files(&layout::holds_on(id))?) {
            // Another host may have removed the mark while this file was aside.
            store.put(&layout::binary_path(id, REMOVABLE), &[])?;
            store.rename(&aside, &path)?;
        } else {
            store.remove(&aside)?;
        }
    }
    Ok(())
}
