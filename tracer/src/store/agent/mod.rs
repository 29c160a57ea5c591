//! Adds a capture up in windows of time, and has each one written to a store.
//!
//! ```text
//! Agent -+- windows -> encoder -> keeper -+-> the store's folder
//!        '- binaries -----------> copier -'   or a spool -> sender -> the bucket
//! ```
//!
//! The four on the right are threads, so a slow disk or bucket never holds the capture up.

mod cgroups;
mod claims;
mod copier;
mod destination;
mod encoder;
mod functions;
mod holds;
mod keeper;
mod lease;
mod retention;
mod room;
mod sender;
#[cfg(test)]
mod simulation;
mod spool;
mod tables;
mod window;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::Store;
use super::format::layout::EscapedHost;
use super::location::{Folder, Location};
use crate::Error;
use crate::model::Event;
use crate::pmu::{Cpu, Plan};
use crate::process::Symbolizer;
use claims::Claims;
use copier::Copier;
use destination::Destination;
use encoder::{Encoder, Job};
use holds::Hold;
use keeper::Keeper;
use lease::{Clocks, Terms};
use retention::Retention;
use sender::Sender;
use spool::Spool;
use tables::Origin;
use window::Window;
use worker::Shared;

/// The folder, in a store's own or beside the spools, in which the agents of each host have locks.
const LOCKS: &str = "locks";
/// The file of a host's [`Claims`], among its locks.
const CLAIMS: &str = "claims";

/// How an [`Agent`] labels and keeps its windows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AgentOptions {
    /// This machine's name in the store.
    pub host: String,
    /// What every window is labelled with, such as a version.
    pub labels: BTreeMap<String, String>,
    /// How long a window lasts, up to [`Self::MAX_WINDOW`].
    pub window: Duration,
    /// The windows of this agent are removed after this long, with the binaries that only they need.
    pub keep: Option<Duration>,
    /// Whether the sampled binaries are stored.
    pub stores_binaries: bool,
    /// Whether those that not every user of this machine can read are stored too, and not only their
    /// names.
    pub stores_private_binaries: bool,
    /// The most bytes that binaries may take of a store in a folder.
    pub binaries_size: u64,
    /// The CPUs that are captured, unless all are.
    pub cpus: Option<BTreeSet<Cpu>>,
    /// The folder in which files wait for a bucket. A store in a folder needs none.
    pub spool: Option<PathBuf>,
    /// The most bytes that may wait there.
    pub spool_size: u64,
    /// The user and the group whose permissions files are made with, if not this process's.
    pub owner: Option<(u32, u32)>,
}

impl AgentOptions {
    /// The longest window. Readers rely on it to pass over old files by their names alone.
    pub const MAX_WINDOW: Duration = Duration::from_secs(24 * 3600);

    /// Windows of five minutes that are kept for ever, with their binaries.
    pub fn new(host: String) -> Self {
        Self {
            host,
            labels: BTreeMap::new(),
            window: Duration::from_secs(300),
            keep: None,
            stores_binaries: true,
            stores_private_binaries: false,
            binaries_size: 10 << 30,
            cpus: None,
            spool: None,
            spool_size: 1 << 30,
            owner: None,
        }
    }
}

/// What became of an agent's windows.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct AgentTotals {
    /// Those that reached the store, including any that an earlier agent left in the spool.
    pub stored: u64,
    /// Those that still wait in the spool.
    pub waiting: u64,
    /// Those that were given up, because the spool was full or the folder could not be written.
    pub dropped: u64,
}

/// The sink that writes a capture to a store. Give it every event, and [tick](Self::tick) it often.
pub struct Agent {
    origin: Origin,
    window: Window,
    length: Duration,
    opened: Instant,
    terms: Option<Terms>,
    /// The hold that the open window takes on its binaries.
    hold: Hold,
    claims: Option<Claims>,
    shared: Arc<Shared>,
    notices: Receiver<String>,
    encoder: Encoder,
    copier: Option<Copier>,
    sender: Option<Sender>,
}

impl Agent {
    /// Fails if the folder or the spool cannot be written. A bucket need not be up.
    pub fn start(
        store: &Store,
        options: AgentOptions,
        plan: &Plan,
    ) -> std::result::Result<Self, Error> {
        Self::set_up(store, options, plan).map_err(Error::wrapping(Error::Store))
    }

    fn set_up(store: &Store, options: AgentOptions, plan: &Plan) -> Result<Self> {
        ensure!(
            options.window <= AgentOptions::MAX_WINDOW,
            "a window can last a day at most"
        );
        let host = EscapedHost::new(&options.host)?;
        let (tell, notices) = mpsc::channel();
        let shared = Arc::new(Shared::new(tell, options.owner));
        let terms = options.keep.map(|keep| Terms {
            host: host.clone(),
            keep,
            window: options.window,
        });
        let (destination, locks) = open(store, &options, &shared)?;
        let locks = Folder::new(&locks.join(host.to_string()));
        let retention = |terms| Retention::new(store.clone(), terms, locks.clone());
        let mut retention = terms.as_ref().map(retention);
        let sender = match &destination {
            Destination::Folder(_) => None,
            Destination::Spool(spool) => {
                Some(Sender::start(store, spool, retention.take(), &shared)?)
            }
        };
        let waker = || sender.as_ref().map(Sender::waker);
        let room = destination.room(options.binaries_size);
        let private = options.stores_private_binaries;
        let copier = || Copier::start(destination.clone(), private, room, waker(), &shared);
        let claims = (shared.as_owner(move || locks.open_lock(CLAIMS)))
            .and_then(|file| Claims::new(file, host.clone(), &view(plan, &options)));
        if let Err(error) = &claims {
            let effect = "a thread that another agent samples too will count twice";
            shared.tell(format!("{error:#}; {effect}"));
        }
        let mut agent = Self {
            origin: Origin::new(&options, host, plan)?,
            window: Window::new(SystemTime::now()),
            length: options.window,
            opened: Instant::now(),
            terms,
            hold: Hold::ForEver,
            claims: claims.ok(),
            copier: options.stores_binaries.then(copier).transpose()?,
            encoder: Encoder::start(
                Keeper::start(destination, waker(), retention, &shared)?,
                &shared,
            )?,
            sender,
            shared,
            notices,
        };
        agent.open_window()?;
        Ok(agent)
    }

    /// Counts the event that `symbolizer` has just observed.
    pub fn add(&mut self, event: &Event, symbolizer: &Symbolizer) {
        let counted_in = self.claims.as_mut().and_then(|it| it.observe(event));
        self.window.add(event, counted_in, symbolizer, |binary| {
            if let Some(copier) = &self.copier {
                copier.offer(binary, self.hold.clone());
            }
        });
    }

    /// Closes the window if its time is up. It is closed early if it grows large, which bounds
    /// memory and loses nothing.
    pub fn tick(&mut self, symbolizer: &Symbolizer) -> std::result::Result<(), Error> {
        if self.opened.elapsed() >= self.length || self.window.is_full() {
            self.close_window(symbolizer)
                .map_err(Error::wrapping(Error::Store))?;
        }
        Ok(())
    }

    /// Returns the window that was open.
    fn open_window(&mut self) -> Result<Window> {
        let now = SystemTime::now();
        self.opened = Instant::now();
        self.claims.iter_mut().for_each(|it| it.open_window(now));
        if let Some(terms) = &self.terms {
            self.hold = Hold::Until(terms.for_binary(&Clocks::read()?));
        }
        Ok(std::mem::replace(&mut self.window, Window::new(now)))
    }

    fn close_window(&mut self, symbolizer: &Symbolizer) -> Result<()> {
        // The time of day may have jumped since the start.
        let end = self.window.start + self.opened.elapsed();
        let window = self.open_window()?;
        let dropped = self.shared.unreported_drops.swap(0, Relaxed);
        let (window, names) = self.origin.close(window, end, dropped, symbolizer);
        let lease = |terms: &Terms| anyhow::Ok(terms.for_window(&Clocks::read()?));
        self.encoder.encode(Job {
            window,
            names,
            search: symbolizer.search().clone(),
            lease: self.terms.as_ref().map(lease).transpose()?,
        })
    }

    /// What the user has not been told yet. Untrusted.
    pub fn take_notices(&self) -> Vec<String> {
        self.notices.try_iter().collect()
    }

    /// Writes the open window. It waits for a bucket only while that makes progress.
    pub fn finish(
        self,
        symbolizer: &Symbolizer,
    ) -> std::result::Result<(AgentTotals, Vec<String>), Error> {
        self.wind_up(symbolizer)
            .map_err(Error::wrapping(Error::Store))
    }

    fn wind_up(mut self, symbolizer: &Symbolizer) -> Result<(AgentTotals, Vec<String>)> {
        self.claims = None;
        self.close_window(symbolizer)?;
        self.encoder.finish();
        self.copier.into_iter().for_each(Copier::finish);
        let totals = AgentTotals {
            waiting: self.sender.map_or(Ok(0), Sender::finish)?,
            stored: self.shared.stored.load(Relaxed),
            dropped: self.shared.dropped.load(Relaxed),
        };
        Ok((totals, self.notices.try_iter().collect()))
    }
}

/// Returns where the agent writes, and the folder for the locks of the store's agents.
fn open(
    store: &Store,
    options: &AgentOptions,
    shared: &Arc<Shared>,
) -> Result<(Destination, PathBuf)> {
    match &store.0 {
        Location::Folder(folder) => {
            let (locks, folder) = (folder.root().join(LOCKS), folder.clone());
            Ok((
                shared.as_owner(move || Destination::folder(&folder))?,
                locks,
            ))
        }
        Location::Bucket(bucket) => {
            let (folder, name) = (options.spool.as_deref(), bucket.local_name());
            let folder = folder.context("a bucket needs a folder for its spool")?;
            let spool = Spool::open(folder, &name, options.spool_size, shared)?;
            Ok((Destination::Spool(spool), folder.join(LOCKS).join(name)))
        }
    }
}

/// What decides which moments of a thread are sampled, whatever the rate.
fn view(plan: &Plan, options: &AgentOptions) -> String {
    let (event, branches) = (&plan.info.name, plan.recorded.branch_sample_type);
    format!(
        "{event} {branches:?} {:?} {:?}",
        plan.software, options.cpus
    )
}
