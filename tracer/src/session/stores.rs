//! Stores as the source of a profile.

use anyhow::{Context, Result, ensure};

use super::{Filter, Listener, Loaded, Observer, Session, Source};
use crate::process::Symbolizer;
use crate::profile::Profile;
use crate::refine::FilterTarget;
use crate::store::{Query, Store, StoredProfile};
use crate::{Error, Notice};

/// The stores among a session's inputs, and what is wanted of them.
pub(super) struct Stores {
    stores: Vec<Store>,
    filter: Filter,
}

impl Stores {
    /// Opens the stores among the session's inputs, if there are any, and leaves it the recordings.
    pub(super) fn take_from(mut session: Session) -> Result<(Option<Self>, Session), Error> {
        let Source::Recordings(paths) = &mut session.source else {
            return Ok((None, session));
        };
        let stores = paths.extract_if(.., |path| Store::is_at(path));
        let stores: Vec<_> = stores
            .map(|path| Store::open(&path))
            .collect::<Result<_, _>>()?;
        if stores.is_empty() {
            return Ok((None, session));
        }
        // A session of no recordings would say of each name in the filter that it matched nothing.
        let filter = match paths.is_empty() {
            true => std::mem::take(&mut session.filter),
            false => session.filter.clone(),
        };
        Ok((Some(Self { stores, filter }), session))
    }

    /// Adds their counts to those of the recordings.
    pub(super) fn add_to(
        &self,
        loaded: &mut Loaded,
        observer: &mut impl Observer,
        listener: &impl Listener,
    ) -> Result<()> {
        let Loaded {
            profile, finished, ..
        } = loaded;
        let stored = self.read(&mut finished.symbolizer, listener)?;
        observer.observe_store(&stored, &finished.symbolizer);
        finished.trust_counts.merge(&stored.trust_counts);
        finished.counts.add_profile(&stored.profile);
        if profile.totals.samples() == 0 {
            let filtered = profile.filtered + stored.profile.filtered;
            *profile = stored.profile;
            profile.filtered = filtered;
        } else {
            profile.merge(stored.profile);
            profile.move_to(&mut finished.symbolizer);
        }
        (loaded.has_stores, loaded.is_weighted) = (true, stored.is_weighted);
        Ok(())
    }

    fn read(&self, symbolizer: &mut Symbolizer, listener: &impl Listener) -> Result<StoredProfile> {
        let Self { stores, filter } = self;
        let query = query(filter).with_context(|| format!("{} is a store", stores[0]))?;
        let counts = Store::read(stores, &query, |done, all| listener.read_parts(done, all))?;
        for text in counts.notices() {
            listener.tell(Notice::Store(text.clone()));
        }
        let mut stored = counts.to_profile(symbolizer)?;
        let profile = &mut stored.profile;
        let had_branches = !profile.edges.is_empty();
        for text in profile.narrow(&filter.branches, filter.target, symbolizer)? {
            listener.tell(Notice::UnmatchedName(text));
        }
        let is_empty = match filter.target {
            FilterTarget::Samples => profile.hits.is_empty(),
            FilterTarget::Branches if had_branches => profile.edges.is_empty(),
            _ => profile.edges.is_empty() && profile.hits.is_empty(),
        };
        ensure!(
            !is_empty || filter.branches.is_empty(),
            "the profile is empty: the filters left nothing"
        );
        Ok(stored)
    }
}

/// The rows that `filter` selects. It is an error if it asks about what a store does not hold.
fn query(filter: &Filter) -> Result<Query> {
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
