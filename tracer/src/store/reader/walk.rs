//! Finds the files of a store's tables, with many requests under way at once.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use anyhow::{Result, anyhow, ensure};
use chrono::NaiveDate;

use super::Query;
use crate::http::MAX_CONNECTIONS;
use crate::store::Store;
use crate::store::format::layout::{self, Table, WindowName};
use crate::store::location::{Listing, Stretch};

/// How deep below its table a file can lie. Engines make a level for each partition column.
const MAX_DEPTH: usize = 4;
/// When hosts are selected, this many names show whether a large folder is the agents'.
const GLANCE: usize = 100;

pub(super) struct File {
    pub table: Table,
    /// The day that its folder is named after.
    pub date: Option<NaiveDate>,
    pub path: String,
    /// `None` unless an agent wrote it.
    pub window: Option<WindowName>,
}

struct Task {
    table: Table,
    date: Option<NaiveDate>,
    stretch: Stretch,
}

/// The files that `query` may need, in order. `progress` hears how many have been found so far.
pub(super) fn files(store: &Store, query: &Query, progress: impl Fn(usize)) -> Result<Vec<File>> {
    let hosts = query.host_prefixes();
    let start = |table, date, folder: &str| {
        let mut stretch = Stretch::whole(folder);
        stretch.page_len = hosts.as_ref().and(Some(GLANCE));
        Task {
            table,
            date,
            stretch,
        }
    };
    let mut tasks = Vec::from_iter(Table::ALL.map(|table| start(table, None, table.name())));
    let (mut files, mut is_store) = (Vec::new(), false);
    store.find_keys()?;
    while !tasks.is_empty() {
        let round = Vec::from_iter(tasks.drain(..tasks.len().min(4 * MAX_CONNECTIONS)));
        let mut rests = Vec::new();
        for (task, (listing, rest)) in round.iter().zip(list_side_by_side(store, &round)?) {
            let (table, date, folder) = (task.table, task.date, &task.stretch.folder);
            is_store |= !listing.files.is_empty() || !listing.folders.is_empty();
            let found = Vec::from_iter(listing.files.iter().map(|name| File {
                table,
                date,
                path: format!("{folder}/{name}"),
                window: WindowName::parse(name),
            }));
            let is_agents = !found.is_empty()
                && listing.folders.is_empty()
                && found.iter().all(|it| it.window.is_some());
            if let Some(hosts) = &hosts
                && is_agents
                && rest.is_some()
                && task.stretch.page_len.is_some()
            {
                let stretches = hosts.iter().map(|it| Stretch::starting(folder, it.clone()));
                tasks.extend(stretches.map(|stretch| Task { stretch, ..*task }));
                continue;
            }
            let is_wanted =
                |file: &File| file.window.as_ref().is_none_or(|it| query.may_select(it));
            files.extend(found.into_iter().filter(is_wanted));
            for name in &listing.folders {
                let path = format!("{folder}/{name}");
                ensure!(
                    path.matches('/').count() <= MAX_DEPTH,
                    "{store}/{path} is past the limit of {MAX_DEPTH} levels of folders"
                );
                let date = layout::date_of(name).or(date);
                if date.is_none_or(|date| query.may_select_day(date)) {
                    tasks.push(start(table, date, &path));
                }
            }
            rests.extend(rest.map(|rest| (task, rest)));
        }
        // Cuts cost requests, so they are made only while connections would be idle.
        let has_room = tasks.len() + rests.len() < MAX_CONNECTIONS;
        for (task, rest) in rests {
            let pieces = if has_room { rest.split() } else { vec![rest] };
            tasks.extend(pieces.into_iter().map(|stretch| Task { stretch, ..*task }));
        }
        progress(files.len());
    }
    ensure!(is_store, "{store} holds no windows yet, or is not a store");
    // The prefix of the host `a` also finds the host `a-b`.
    files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    files.dedup_by(|a, b| a.path == b.path);
    Ok(files)
}

/// One page for each task, in their order.
fn list_side_by_side(store: &Store, tasks: &[Task]) -> Result<Vec<(Listing, Option<Stretch>)>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut pages = Vec::new();
        while let index = next.fetch_add(1, Relaxed)
            && let Some(task) = tasks.get(index)
        {
            let page = store.list_page(&task.stretch);
            pages.push((
                index,
                page.inspect_err(|_| next.store(tasks.len(), Relaxed))?,
            ));
        }
        anyhow::Ok(pages)
    };
    let connections = store
        .folder()
        .map_or(MAX_CONNECTIONS, |_| 1)
        .min(tasks.len());
    let mut pages = thread::scope(|scope| {
        // Fewer threads than wanted only make the listing slower.
        let start = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let others = Vec::from_iter((1..connections).map_while(start));
        let mut pages = work()?;
        for thread in others {
            pages.extend(thread.join().map_err(|_| anyhow!("a thread panicked"))??);
        }
        anyhow::Ok(pages)
    })?;
    pages.sort_unstable_by_key(|it| it.0);
    Ok(pages.into_iter().map(|it| it.1).collect())
}
