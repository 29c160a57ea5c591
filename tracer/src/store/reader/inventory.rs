//! Lists the files that a query may need, by their names alone.

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::NaiveDate;

use super::{Query, walk};
use crate::model::Quantity;
use crate::store::Store;
use crate::store::format::layout::{EXTENSION, Table};

/// How the names end that Hadoop and Athena put beside their tables' files.
const MARKERS: [&str; 4] = ["_$folder$", ".crc", ".metadata", "-manifest.csv"];

/// Files that count all together or not at all: an agent's window, or one file from an engine.
pub(super) struct Part<'a> {
    pub store: &'a Store,
    /// The day that their folder is named after.
    pub date: Option<NaiveDate>,
    /// Each file's table and path. A window's own row comes first.
    pub files: Vec<(Table, String)>,
}

/// `progress` hears about how many parts have been found so far.
pub(super) fn parts<'a>(
    store: &'a Store,
    query: &Query,
    notices: &mut Vec<String>,
    progress: impl Fn(usize),
) -> Result<Vec<Part<'a>>> {
    let (mut parts, mut windows, mut strangers) = (Vec::new(), BTreeMap::new(), Vec::new());
    let files = walk::files(store, query, |found| progress(found / Table::ALL.len()))?;
    // `windows` is the last table by name, and a window's own row must come first.
    for file in files.into_iter().rev() {
        let empty = || Part {
            store,
            date: file.date,
            files: Vec::new(),
        };
        let name = file.path.rsplit('/').next().unwrap_or_default();
        let part = if file.window.is_some() {
            let below_table = file.path[file.table.name().len()..].to_owned();
            windows.entry(below_table).or_insert_with(empty)
        } else if MARKERS.iter().any(|it| name.ends_with(it)) {
            continue;
        } else if !name.contains('.') || name.to_ascii_lowercase().ends_with(EXTENSION) {
            // Athena, Hive and Trino give their files no extension.
            parts.push_mut(empty())
        } else {
            strangers.push(file.path);
            continue;
        };
        part.files.push((file.table, file.path));
    }
    if let Some(first) = strangers.last() {
        notices.push(format!(
            "passed over {} with another extension than {EXTENSION}, such as {store}/{first}",
            Quantity(strangers.len() as u64, "file")
        ));
    }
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
