//! Lists the files that a query may need, by their names alone.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use chrono::NaiveDate;

use super::Query;
use crate::model::Quantity;
use crate::store::Store;
use crate::store::format::layout::{self, EXTENSION, Table, WindowName};

/// How deep below its table a file can lie. Engines make a level for each partition column.
const MAX_DEPTH: usize = 4;

/// Files that count all together or not at all: an agent's window, or one file from an engine.
pub struct Part<'a> {
    pub store: &'a Store,
    /// The day that their folder is named after.
    pub date: Option<NaiveDate>,
    /// Each file's table and path. A window's own row comes first.
    pub files: Vec<(Table, String)>,
}

struct File {
    date: Option<NaiveDate>,
    path: String,
}

pub fn parts<'a>(
    store: &'a Store,
    query: &Query,
    notices: &mut Vec<String>,
) -> Result<Vec<Part<'a>>> {
    let (mut parts, mut windows, mut is_store) = (Vec::new(), BTreeMap::new(), false);
    // The rows of windows are listed first. An agent writes them last, so their other files exist.
    for table in Table::ALL.into_iter().rev() {
        let mut files = Vec::new();
        is_store |= walk(store, table.name(), None, query, &mut files)?;
        for File { date, path } in files {
            let below_table = path[table.name().len()..].to_owned();
            let empty = || Part {
                store,
                date,
                files: Vec::new(),
            };
            let part = match path.rsplit('/').next().and_then(WindowName::parse) {
                Some(name) if !query.may_select(&name) => continue,
                Some(_) => windows.entry(below_table).or_insert_with(empty),
                None => parts.push_mut(empty()),
            };
            part.files.push((table, path));
        }
    }
    ensure!(is_store, "{store} holds no windows yet, or is not a store");
    let (whole, partial): (Vec<_>, Vec<_>) =
        (windows.into_values()).partition(|it| it.files.len() == Table::ALL.len());
    if let Some(first) = partial.first() {
        notices.push(format!(
            "passed over {} being written or not whole, such as {store}/{}",
            Quantity(partial.len() as u64, "window").with_verb("that is", "that are"),
            first.files[0].1
        ));
    }
    parts.extend(whole);
    Ok(parts)
}

/// Returns whether the folder has anything in it.
fn walk(
    store: &Store,
    folder: &str,
    date: Option<NaiveDate>,
    query: &Query,
    files: &mut Vec<File>,
) -> Result<bool> {
    let listing = store.list(folder)?;
    for name in listing.files.iter().filter(|it| it.ends_with(EXTENSION)) {
        let path = format!("{folder}/{name}");
        files.push(File { date, path });
    }
    for name in &listing.folders {
        let path = format!("{folder}/{name}");
        ensure!(
            path.matches('/').count() <= MAX_DEPTH,
            "{store}/{path} is past the limit of {MAX_DEPTH} levels of folders"
        );
        let date = layout::date_of(name).or(date);
        if date.is_none_or(|date| query.may_select_day(date)) {
            walk(store, &path, date, query, files)?;
        }
    }
    Ok(!listing.files.is_empty() || !listing.folders.is_empty())
}
