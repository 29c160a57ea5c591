//! Says when a window or a binary may be removed, on a clock that nobody can set.
//!
//! The time of day can jump, so leases go by the host's uptime. A lease has a folder in the store,
//! with an empty file for each thing that it covers:
//!
//! ```text
//! leases/HOST/BOOT-FROM-DUE/window-HOST-20260131T120000.000000Z
//! leases/HOST/BOOT-FROM-DUE/binary-ID
//! holds/build_id=ID/HOST@BOOT-FROM-DUE
//! ```

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};
use std::{fmt, fs};

use anyhow::{Context, Result};
use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::store::format::layout::{self, EscapedHost, WindowName};

/// The things that are written within one step share a lease. This many steps make up the age.
const STEPS_PER_AGE: u64 = 24;
/// This many bytes of a boot's ID tell a host's boots apart.
const BOOT_ID_LEN: usize = 16;

/// What a host's clocks show, in seconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Clocks {
    pub boot: String,
    pub uptime: u64,
    pub since_1970: u64,
}

impl Clocks {
    pub(super) fn read() -> Result<Self> {
        const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
        let id = fs::read_to_string(BOOT_ID).with_context(|| format!("cannot read {BOOT_ID}"))?;
        let digits = id.chars().filter(char::is_ascii_hexdigit);
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Ok(Self {
            boot: digits.take(BOOT_ID_LEN).collect(),
            uptime: Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME)?).as_secs(),
            since_1970: since_1970.as_secs(),
        })
    }
}

/// How long an agent's files are to be kept.
#[derive(Clone)]
pub(super) struct Terms {
    pub host: EscapedHost,
    pub keep: Duration,
    /// How long a window lasts.
    pub window: Duration,
}

impl Terms {
    pub(super) fn step(&self) -> Duration {
        Duration::from_secs(step_for(self.keep.as_secs()))
    }

    /// The lease of a window that closes now.
    pub(super) fn for_window(&self, now: &Clocks) -> Lease {
        self.lease(now, self.keep)
    }

    /// The lease of the binaries of a window that opens now. It outlasts that window's lease
    /// by a step, so that a merge which has read the window has time to hold the binary itself.
    pub(super) fn for_binary(&self, now: &Clocks) -> Lease {
        let margin = self.window + 2 * self.step();
        self.lease(now, self.keep.saturating_add(margin))
    }

    fn lease(&self, now: &Clocks, length: Duration) -> Lease {
        let length = length.as_secs_f64().ceil() as u64;
        Lease::new(&self.host, now, self.step().as_secs(), length)
    }
}

fn step_for(seconds: u64) -> u64 {
    (seconds / STEPS_PER_AGE).max(1)
}

/// Leases sort by their ends. One displays as `HOST@BOOT-FROM-DUE`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lease {
    /// The uptime at which it ends.
    due: u64,
    /// An uptime that its boot has reached.
    from: u64,
    boot: String,
    pub host: EscapedHost,
}

impl Lease {
    fn new(host: &EscapedHost, now: &Clocks, step: u64, length: u64) -> Self {
        let from = now.uptime - now.uptime % step;
        Self {
            due: (from + step).saturating_add(length),
            from,
            boot: now.boot.clone(),
            host: host.clone(),
        }
    }

    /// The lease under which something leaves the spool. One that may be about to end starts anew,
    /// since another agent could remove it halfway, and what came after that would stay for ever.
    pub(super) fn on_leaving_spool(self, now: &Clocks) -> Self {
        let length = self.due.saturating_sub(self.from);
        match self.boot == now.boot && now.uptime <= self.from + length / 2 {
            true => self,
            false => Self::new(&self.host, now, step_for(length), length),
        }
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (host, rest) = text.split_once('@')?;
        let (boot, times) = rest.split_once('-')?;
        let (from, due) = times.split_once('-')?;
        Some(Self {
            due: due.parse().ok()?,
            from: from.parse().ok()?,
            boot: boot.into(),
            host: EscapedHost::from_file_name(host),
        })
    }

    pub(super) fn folder(&self) -> String {
        let leases = layout::leases_of(&self.host);
        format!("{leases}/{}-{}-{}", self.boot, self.from, self.due)
    }

    pub(super) fn path_of(&self, entry: &Entry) -> String {
        match entry {
            Entry::Window(name) => format!("{}/window-{name}", self.folder()),
            Entry::Binary(id) => format!("{}/binary-{id}", self.folder()),
        }
    }
}

impl fmt::Display for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}-{}-{}", self.host, self.boot, self.from, self.due)
    }
}

/// One thing that a lease covers.
pub(super) enum Entry<'a> {
    Window(WindowName),
    /// A binary's ID.
    Binary(&'a str),
}

impl<'a> Entry<'a> {
    pub(super) fn parse(file_name: &'a str) -> Option<Self> {
        match file_name.split_once('-')? {
            ("window", name) => WindowName::from_stem(name).map(Self::Window),
            ("binary", id) if !id.is_empty() && !id.starts_with('.') => Some(Self::Binary(id)),
            _ => None,
        }
    }
}

/// For each boot of a host, the least that its uptime would show now if it had gone on.
///
/// The time for which the host was off is not counted, since only the time of day could tell it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Uptimes {
    as_of: Clocks,
    of_boots: BTreeMap<String, u64>,
}

impl Uptimes {
    /// Moves on to `now`, and forgets the boots that have no leases.
    pub(super) fn advanced(&self, now: &Clocks, leases: &[Lease]) -> Self {
        let uptime_passed = match self.as_of.boot == now.boot {
            true => now.uptime.saturating_sub(self.as_of.uptime),
            false => now.uptime,
        };
        // Two machines with one name look like a host that reboots all the time.
        let passed = uptime_passed.min(now.since_1970.saturating_sub(self.as_of.since_1970));
        let mut of_boots = BTreeMap::new();
        for lease in leases {
            let known = self.of_boots.get(&lease.boot);
            let known = known.map_or(0, |it| it.saturating_add(passed));
            let uptime = of_boots.entry(lease.boot.clone()).or_insert(known);
            *uptime = lease.from.max(*uptime);
        }
        of_boots.insert(now.boot.clone(), now.uptime);
        Self {
            as_of: now.clone(),
            of_boots,
        }
    }

    pub(super) fn has_ended(&self, lease: &Lease) -> bool {
        (self.of_boots.get(&lease.boot)).is_some_and(|&uptime| uptime >= lease.due)
    }
}
