//! Loads the stores among a command's inputs.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::notice;
use super::progress::Progress;
use crate::process::Symbolizer;
use crate::profile::Profile;
use crate::session::Filter;
use crate::store::{Query, Repeats, Store, StoredProfile};

/// Divides inputs into stores and recordings.
pub fn split(inputs: &[PathBuf]) -> Result<(Vec<Store>, Vec<PathBuf>)> {
    let (stores, recordings): (Vec<_>, Vec<_>) = inputs.iter().partition(|it| Store::is_at(it));
    let stores = stores.into_iter().map(|name| Store::open(name));
    Ok((
        stores.collect::<Result<_>>()?,
        recordings.into_iter().cloned().collect(),
    ))
}

/// Refuses any store among the inputs, for an answer that needs what a store has added up.
pub fn refuse(inputs: &[PathBuf], needs: &str) -> Result<()> {
    match split(inputs)?.0.first() {
        Some(store) => bail!(
            "{store} is a store, which holds only sums, and this needs {needs}: record with \
             `tracer run -o FILE`"
        ),
        None => Ok(()),
    }
}

/// The rows that `filter` selects. It is an error if it asks about what a store does not hold.
pub fn query(filter: &Filter) -> Result<Query> {
    ensure!(
        filter.pids.is_empty() && filter.tids.is_empty() && filter.cpus.is_none(),
        "it keeps no process IDs, thread IDs or CPUs: select with --comm or --where"
    );
    ensure!(
        filter.time.is_none(),
        "--time goes by the clock of one recording: select with --since and --until"
    );
    ensure!(!filter.needs_call_stack_mode, "-j stack is a way to record");
    Profile::check_narrowing(&filter.branches, filter.target)?;
    let mut query = Query::default();
    (query.since, query.until) = (filter.since, filter.until);
    query.events.clone_from(&filter.events);
    query.conditions.clone_from(&filter.conditions);
    let comm = filter.comm.clone();
    query.conditions.extend(comm.map(|it| ("comm".into(), it)));
    Ok(query)
}

/// Returns the profile, and how many samples the filter of branches and names took out of it.
pub fn load(
    stores: &[Store],
    filter: &Filter,
    repeats: Repeats,
    symbolizer: &mut Symbolizer,
) -> Result<(StoredProfile, u64)> {
    let query = query(filter).with_context(|| format!("{} is a store", stores[0]))?;
    let progress = Progress::of_files()?;
    let counts = Store::read(stores, &query, |done, all| {
        progress.advance_within(done, all)
    })?;
    drop(progress);
    counts.notices().iter().for_each(notice);
    let mut stored = counts.to_profile(symbolizer, repeats)?;
    let profile = &mut stored.profile;
    let had_branches = !profile.edges.is_empty();
    let narrowed = profile.narrow(&filter.branches, filter.target, symbolizer)?;
    narrowed.unmatched_names.iter().for_each(notice);
    let is_empty = match filter.target {
        crate::refine::FilterTarget::Samples => profile.hits.is_empty(),
        crate::refine::FilterTarget::Branches if had_branches => profile.edges.is_empty(),
        _ => profile.edges.is_empty() && profile.hits.is_empty(),
    };
    ensure!(
        !is_empty || filter.branches.is_empty(),
        "the profile is empty: the filters left nothing"
    );
    Ok((stored, narrowed.filtered))
}
