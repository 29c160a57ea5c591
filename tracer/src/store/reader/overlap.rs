//! Sees to it that nothing counts twice.
//!
//! A window can be there more than once: in a store that is named twice, in a copy of the store,
//! and in a merge. And a row can hold samples of a thread that another agent's window has too.

use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result};
use chrono::NaiveDate;
use foldhash::{HashMap, HashSet};

use super::Query;
use super::inventory::{self, Part};
use super::merges::{self, Merges};
use super::names::SharedNames;
use super::selector::{self, Selector};
use super::sums::Sums;
use crate::store::Store;
use crate::store::format::decode::{Kind, Rows};
use crate::store::format::layout::{Table, WindowName};

/// For each window of a day that was merged, whether the query selects it.
type Ledger = HashMap<Arc<str>, bool>;

/// The parts of some stores that a query may need, each of them once.
pub(super) struct Contents<'a> {
    pub parts: Vec<Part<'a>>,
    query: &'a Query,
    stores: Vec<(&'a Store, Merges)>,
    ledgers: Mutex<HashMap<NaiveDate, Ledger>>,
    /// The indexes of the parts that are windows. Few stores need it.
    windows: OnceLock<HashMap<WindowName, usize>>,
}

impl<'a> Contents<'a> {
    /// `progress` hears about how many parts have been found so far.
    pub(super) fn list(
        stores: &'a [Store],
        query: &'a Query,
        notices: &mut Vec<String>,
        progress: impl Fn(usize),
    ) -> Result<Self> {
        let mut contents = Self {
            parts: Vec::new(),
            query,
            stores: Vec::new(),
            ledgers: Mutex::default(),
            windows: OnceLock::new(),
        };
        let (mut places, mut parts) = (HashSet::default(), Vec::new());
        for store in stores.iter().filter(|it| places.insert(place_of(it))) {
            let merges = Merges::of(store)?;
            let progress = |found| progress(parts.len() + found);
            let listed = inventory::parts(store, query, notices, progress)?.into_iter();
            parts.extend(listed.filter(|part| merges.counts(&part.files[0].1)));
            contents.stores.push((store, merges));
        }
        if contents.stores.len() > 1 {
            parts = contents.without_repeats(parts, notices)?;
        }
        Ok(Self { parts, ..contents })
    }

    fn without_repeats(
        &self,
        parts: Vec<Part<'a>>,
        notices: &mut Vec<String>,
    ) -> Result<Vec<Part<'a>>> {
        let (mut kept, mut paths, mut unknown) = (Vec::new(), HashSet::default(), None);
        for part in parts {
            let path = &part.files[0].1;
            let is_repeat = match window_of(&part) {
                Some(name) => !paths.insert(path.clone()) || self.in_ledger(&name)?.is_some(),
                None if merges::merge_of(path).is_some() => !paths.insert(path.clone()),
                None => {
                    unknown = Some(part.store);
                    false
                }
            };
            kept.extend((!is_repeat).then_some(part));
        }
        notices.extend(unknown.map(|store| {
            format!("{store} has sums that name no windows, so they may overlap with another store")
        }));
        Ok(kept)
    }

    /// Whether the window of this name is among what is added up.
    pub(super) fn counts(&self, window: &str) -> Result<bool> {
        let Some(name) = WindowName::from_stem(window) else {
            return Ok(false);
        };
        let windows = self.windows.get_or_init(|| {
            let parts = self.parts.iter().enumerate();
            HashMap::from_iter(parts.filter_map(|(index, it)| Some((window_of(it)?, index))))
        });
        let Some(part) = windows.get(&name).map(|&index| &self.parts[index]) else {
            return Ok(self.in_ledger(&name)? == Some(true));
        };
        // A window whose row cannot be read is passed over, or ends the reading, in its own turn.
        let mut is_selected = false;
        let note = |_: Option<&Arc<str>>, selected| is_selected |= selected;
        let _ = self.select_windows(part.store, &part.files[0].1, part.date, note);
        Ok(is_selected)
    }

    /// `None` if no merge has the window, and otherwise whether the query selects it there.
    fn in_ledger(&self, window: &WindowName) -> Result<Option<bool>> {
        let date = window.start.date_naive();
        let mut ledgers = self.ledgers.lock().unwrap_or_else(PoisonError::into_inner);
        let ledger = match ledgers.entry(date) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unread) => unread.insert(self.read_ledger(date)?),
        };
        Ok(ledger.get(&*window.to_string()).copied())
    }

    fn read_ledger(&self, date: NaiveDate) -> Result<Ledger> {
        let mut ledger = Ledger::default();
        for (store, merges) in &self.stores {
            for path in merges.ledger(store, &format!("date={date}"))? {
                let note = |name: Option<&Arc<str>>, is_selected| {
                    ledger.extend(name.map(|name| (name.clone(), is_selected)));
                };
                let read = self.select_windows(store, &path, Some(date), note);
                read.with_context(|| format!("cannot read {store}/{path}"))?;
            }
        }
        Ok(ledger)
    }

    /// Tells `note` of each row in a file of windows: its `name`, and whether the query selects it.
    fn select_windows(
        &self,
        store: &Store,
        path: &str,
        date: Option<NaiveDate>,
        mut note: impl FnMut(Option<&Arc<str>>, bool),
    ) -> Result<()> {
        let (rows, names) = (Rows::open(store.get(path)?)?, SharedNames::default());
        let mut selector = Selector::new(self.query, &names, None, &rows, Table::Windows, date)?;
        let columns = [&selector::COLUMNS[..], &[("name", Kind::Text)]].concat();
        let mut unused = Sums::default();
        rows.for_each(&columns, |cells, texts| {
            let (shared, own) = cells.split_first_chunk().context("a column is missing")?;
            let sampling = selector.select(shared, texts, &mut unused)?;
            note(texts.get(own[0]), sampling.is_some());
            Ok(())
        })
    }
}

fn window_of(part: &Part) -> Option<WindowName> {
    WindowName::parse(part.files[0].1.rsplit('/').next()?)
}

/// Is the same for every spelling of one store.
fn place_of(store: &Store) -> PathBuf {
    let real = store.folder().and_then(|it| it.canonicalize().ok());
    real.unwrap_or_else(|| store.to_string().into())
}
